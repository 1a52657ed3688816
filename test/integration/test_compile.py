"""The Python functions under torch.compile with Inductor, and under torch.export.

Each compilation takes seconds, so a few programs hold every operator between them.
"""

import pytest
import torch
from torch._dynamo import config as dynamo_config
from torch.export import Dim
from torch.testing import assert_close

import bten
from harness.compiling import compile_afresh  # noqa: F401
from harness.operands import Operands


def _indexing(x, y, index, mask):
    picked = bten.index(x, [index])
    rows, columns = index.remainder(x.size(0)), index.remainder(x.size(1))
    spread = rows[:, None].expand_as(picked)
    return (
        bten.index(x, [None, columns]),
        bten.index_put(x, [index], picked, accumulate=True),
        bten.index_put(x, [mask], y[0, 0]),
        bten.index_fill(x, 0, index, 2.0),
        bten.index_fill(x, 0, index, y[0, 1]),
        bten.index_copy(y, 0, index, picked),
        bten.put(x, index, bten.take(y, index)),
        bten.flip(x, [0, 1]),
        bten.masked_fill(x, mask, 3.0),
        bten.masked_fill(x, mask[:, :1], y[1, 1]),
        bten.masked_scatter(x, mask, y),
        bten.index_select(x, 0, rows),
        bten.index_add(y, 0, rows, picked, alpha=2),
        bten.gather(x, 0, spread),
        bten.scatter_add(y, 0, spread, picked),
    )


def _choosing(x, y, index, mask):
    rows = index.remainder(2)
    picked = bten.index_select(y, 0, index)
    spread = rows[:, None].expand_as(picked)
    return (
        *(f(x, 1) for f in (bten.amax, bten.amin)),
        *(part for f in (bten.max, bten.min) for part in (f(x), *f(y, 0, keepdim=True))),
        *(bten.where(mask, *pair) for pair in ((x, y[0]), (x, 2), (0.5, y), (1, 2))),
        *(bten.scatter(x, 0, spread, source) for source in (picked, 2.0)),
        bten.scatter_reduce(x, 0, spread, picked, "amax", include_self=False),
        bten.index_reduce(x, 0, rows, picked, "mean"),
    )


def _ordering(x, y, index, mask):
    comparisons = (bten.eq, bten.ne, bten.lt, bten.le, bten.gt, bten.ge)
    ordered, block = bten.sort(y, 1).values, [2, 3]
    values, scale = bten.quantize(x, torch.int8, block)
    return (
        *(f(x, other) for f in comparisons for other in (y[0], 0.7)),
        *(f(x, y) for f in (bten.maximum, bten.minimum, bten.clamp_min, bten.clamp_max)),
        *(f(x) for f in (bten.abs, bten.neg, bten.argmax, bten.argmin, bten.argsort)),
        *(bten.clamp(x, *bounds) for bounds in ((0.5, 0.9), (y[0], y[1]))),
        *(bten.all(mask, 0), bten.any(mask), *bten.topk(x, 2, 0), ordered),
        *(bten.searchsorted(ordered, x), bten.bucketize(x, ordered[0], right=True)),
        *(bten.cumsum(x, 1), bten.repeat_interleave(x, 2, 0)),
        bten.repeat_interleave(x, index[:1] * 0 + 2, 1, output_size=2 * x.size(1)),
        bten.dequantize(values, scale * y[0, 0], block, torch.float32),
    )


def _numerics(x, y, index, mask):
    maths = (bten.exp, bten.log, bten.log1p, bten.tan)
    fast = (bten.fast_exp, bten.fast_log, bten.fast_log1p, bten.fast_tan)
    return (
        *(f(x) for f in (*maths, *fast, bten.isnan, bten.isinf, bten.isfinite, bten.sum)),
        *(f(x, other) for f in (bten.add, bten.sub, bten.mul, bten.div) for other in (y[0], 1.5)),
        bten.div(x, y, rounding_mode="floor"),
        bten.cast(x, torch.float64),
        bten.conj_physical(x),
        bten.sum(mask, 0),
        bten.mean(x, [1], keepdim=True),
        bten.dot(x[0], y[1]),
        bten.matmul(x, y.t()),
        bten.cat([x, y], 1),
        bten.reshape(x.t(), [-1]),
        bten.flatten(x),
        bten.full([x.size(0), 2], 1.5),
        bten.full_like(index, 4),
        bten.empty([x.size(1)]).zero_(),
        bten.empty_like(x).zero_(),
    )


def _writing(x, y, index, mask):
    """Writes to its arguments, to views of them, and to `out`."""
    bten.index_put_(x, [index], y[0], accumulate=True)
    bten.index_fill_(x[:, 1:], 0, index[:1], 0.5)
    bten.index_copy_(x, 0, index, bten.index(y, [index]))
    bten.put_(x.t(), index, bten.take(y, index))
    bten.masked_fill_(x[0], mask[0], 0.25)
    bten.masked_scatter_(x, mask, y)
    spread = index[:, None].expand(-1, x.size(1))
    bten.scatter_(x, 0, spread, y)
    bten.scatter_reduce_(x, 0, spread, y, "prod")
    bten.index_reduce_(x, 0, index, bten.index(y, [index]), "amax")
    for write in (bten.exp_, bten.log_, bten.log1p_, bten.tan_):
        write(x[1])
    bten.cumsum_(bten.abs_(bten.neg_(bten.clamp_(x[2], 0.5, 2))), 0)
    bten.gt_(bten.clamp_min_(y[2], x[3]), 0.7)
    for write in (bten.add_, bten.mul_, bten.sub_, bten.div_):
        write(write(y, 2.5), x)
    scale, flag, tracker = torch.full((1,), 4.0), torch.zeros(1), torch.zeros(1, dtype=torch.int32)
    bten._amp_foreach_non_finite_check_and_unscale_([x, y], flag, scale)
    bten._amp_update_scale_(scale, tracker, flag, 2.0, 0.5, 2)
    return (
        bten.add(x, y, alpha=2, out=torch.empty_like(x)),
        bten.mul(x, 3, out=torch.empty_like(x)),
        bten.log1p(x, out=torch.empty_like(x)),
        bten.where(mask, x, 1.5, out=torch.empty_like(x)),
        *bten._amp_update_scale(scale, tracker, flag, 2.0, 0.5, 2),
        tracker,
    )


def _data_dependent(x, y, index, mask):
    chosen = bten.masked_select(x, mask)
    return (
        bten.sum(bten.mul(chosen, chosen)),
        bten.index(y, [mask[:, 0]]),
        chosen,
        bten.nonzero(mask),
        *bten.where(mask),
        *bten.unique(x, return_inverse=True, return_counts=True),
        bten.unique(mask, dim=1),
        bten.unique_consecutive(mask),
        bten.bincount(index, bten.take(x, index)),
        bten.repeat_interleave(index),
    )


def _operands(rows, columns, count, differentiable):
    m = Operands(torch.float32, tame=True)
    x, y = (m.finite(rows, columns).clone().requires_grad_(differentiable) for _ in range(2))
    return x, y, m.distinct(rows, count), m.mask(rows, columns).clone()


def _outcome(program, operands):
    outputs = program(*operands)
    differentiable = [output for output in outputs if output.requires_grad]
    torch.autograd.backward(differentiable, [torch.ones_like(output) for output in differentiable])
    return {"outputs": outputs, "inputs": operands, "gradients": [t.grad for t in operands]}


def _assert_same_at_two_sizes(compiled, program):
    for sizes in ((7, 5, 4), (11, 9, 6)):
        got, want = (
            _outcome(run, _operands(*sizes, differentiable=program is not _writing))
            for run in (compiled, program)
        )
        assert_close(got, want)


every_program = pytest.mark.parametrize(
    "program", [_indexing, _choosing, _ordering, _numerics, _writing, _data_dependent]
)


@every_program
@pytest.mark.filterwarnings("error:Using `self`")
@dynamo_config.patch(capture_dynamic_output_shape_ops=True, error_on_recompile=True)
def test_one_graph_serves_two_sizes(program):
    compiled = torch.compile(program, fullgraph=True, dynamic=True)
    _assert_same_at_two_sizes(compiled, program)


class _Module(torch.nn.Module):
    def __init__(self, program):
        super().__init__()
        self.program = program

    def forward(self, x, y, index, mask):
        return self.program(x, y, index, mask)


def _bten_calls(exported):
    return [node.target for node in exported.graph.nodes if str(node.target).startswith("bten.")]


@every_program
def test_export_survives_save_and_load(program, tmp_path):
    operands = _operands(7, 5, 4, differentiable=False)
    shapes = [[Dim.DYNAMIC] * operand.dim() for operand in operands]
    exported = torch.export.export(_Module(program), operands, dynamic_shapes=shapes)
    torch.export.save(exported, tmp_path / "program.pt2")
    loaded = torch.export.load(tmp_path / "program.pt2")
    assert _bten_calls(loaded) == _bten_calls(exported) != []
    _assert_same_at_two_sizes(loaded.module(), program)
