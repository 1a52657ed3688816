"""torch.compile(backend="bten") on programs written with aten's operators.

Each generated C++ kernel takes seconds to compile, so most programs here need none.
"""

import pytest
import torch
from torch._dynamo import config as dynamo_config
from torch._dynamo.utils import counters
from torch.nn.functional import embedding
from torch.testing import assert_close

from bten._inductor import swaps
from harness.compiling import compile_afresh, empty_caches  # noqa: F401
from harness.operands import Operands
from harness.profiling import bten_operators_called

aten = torch.ops.aten


def _compiled(program, **options):
    return torch.compile(program, backend="bten", fullgraph=True, **options)


def _operands(rows=7, columns=5, count=9):
    m = Operands(torch.float32, tame=True)
    x, y = (m.finite(n, columns).clone() for n in (rows, count))
    return x, y, torch.arange(count) * 2 % (rows - 1), m.mask(rows, columns).clone()


def _scatters(x, y, index, mask):
    spread = index.unsqueeze(1).expand_as(y)
    return (
        x.index_add(0, index, y, alpha=2),
        x.index_put([index], y, accumulate=True),
        x.scatter_add(0, spread, y),
        x.scatter_reduce(0, spread, y, "sum"),
        x.masked_scatter(mask, y),
        embedding(index, x, padding_idx=2),
    )


def _selections(x, y, index, mask):
    both = x[mask] * (x + 1)[mask]  # needs the two sizes to be known as equal
    # aten's derivative of masked_select would fix the sizes.
    return both, x.detach().masked_select(mask), mask.nonzero() + 1


@pytest.mark.parametrize(
    ("program", "forward", "backward"),
    [
        (
            _scatters,
            {"index_add", "index_put", "scatter_add", "masked_scatter"},
            {"index_put", "_masked_select_padded"},
        ),
        (_selections, {"index", "masked_select", "nonzero"}, {"index_put"}),
    ],
)
@dynamo_config.patch(capture_dynamic_output_shape_ops=True, error_on_recompile=True)
def test_swaps_forward_and_backward_for_any_size(program, forward, backward):
    def results(run, sizes):
        x, y, index, mask = _operands(*sizes)
        outputs = run(x.requires_grad_(), y.requires_grad_(), index, mask)
        loss = sum(output.square().sum() for output in outputs)
        return outputs, bten_operators_called(loss.backward), x.grad, y.grad

    compiled = _compiled(program, dynamic=True)
    for sizes in ((7, 5, 9), (11, 6, 14)):
        outputs, called_backward, *gradients = results(compiled, sizes)
        wanted_outputs, _, *wanted_gradients = results(program, sizes)
        assert_close((outputs, gradients), (wanted_outputs, wanted_gradients))
        assert called_backward == backward
    x, y, *rest = _operands()
    operands = x.requires_grad_(), y.requires_grad_(), *rest
    assert bten_operators_called(lambda: compiled(*operands)) == forward


def test_leaves_alone_what_inductor_fuses():
    def program(x, y, index, mask):
        filled = x.clone()
        filled[mask] = 2.0
        return (
            filled,
            x.masked_fill(mask, 0).exp().sum(),
            x[index] + y,
            x.index_put([index[:3]], y[:3]),
        )

    compiled, operands = _compiled(program), _operands()
    assert_close(compiled(*operands), program(*operands))
    assert bten_operators_called(lambda: compiled(*operands)) == set()


def test_swaps_the_other_reductions():
    def program(x, y, index, mask):
        spread = index.unsqueeze(1).expand_as(y)
        return (
            x.scatter_reduce(0, spread, y, "amax"),
            x.scatter_reduce(0, spread, y, "sum", include_self=False),
            x.index_reduce(0, index, y, "mean"),
        )

    compiled, operands = _compiled(program), _operands()
    assert_close(compiled(*operands), program(*operands))
    assert bten_operators_called(lambda: compiled(*operands)) == {"scatter_reduce", "index_reduce"}


def test_leaves_other_devices_to_inductor():
    x, y, index, mask = (operand.to("meta") for operand in _operands())
    table = swaps.with_swaps({aten.index_add.default: lambda *_: "Inductor's"})
    assert table[aten.index_add.default](x, 0, index, y) == "Inductor's"
    assert table[aten.masked_scatter.default](x, mask, y) is NotImplemented


def test_inductor_still_compiles_what_is_left_to_it(monkeypatch):
    """As for a graph on a GPU. Inductor has no lowering for masked_select, and calls aten's."""

    def program(x, y, index, mask):
        return x.masked_select(mask), x.masked_scatter(mask, y), x[mask]

    monkeypatch.setattr(swaps, "_is_on_cpu", lambda _: False)
    compiled, operands = _compiled(program), _operands()
    assert_close(compiled(*operands), program(*operands))
    assert bten_operators_called(lambda: compiled(*operands)) == set()


def test_overwrites_only_what_it_may():
    def program(x, y, index, mask):
        read_later, own_source, broadcast, expanded, sliced, transposed = (x + n for n in range(6))
        before = sliced * 2
        sliced[:, 1:].index_add_(0, index, y[:, 1:])
        x.t().index_add_(1, index, y.t())
        return (
            read_later.index_add(0, index, y) * read_later,
            own_source.index_put([index[:3]], own_source[1:4], accumulate=True),
            broadcast[0].masked_scatter(mask, y),
            expanded[0].expand_as(x).index_add(0, index, y),
            transposed.t().masked_scatter(mask.t(), y).view(-1),
            sliced + before,
        )

    ours, theirs = _operands(), _operands()
    assert_close(_compiled(program)(*ours), program(*theirs))
    assert_close(ours, theirs)


@pytest.mark.parametrize("bad", [-1, 7])
@pytest.mark.parametrize(
    "program",
    [
        lambda x, index, y: x.index_add(0, index, y),
        lambda x, index, y: x.scatter_add_(0, index.unsqueeze(1), y),
    ],
    ids=["index_add", "scatter_add_"],
)
def test_refuses_the_indices_that_aten_refuses(program, bad):
    x, y, index, _ = _operands()
    index[-1] = bad
    with pytest.raises((IndexError, RuntimeError)):
        program(x.clone(), index, y)
    with pytest.raises((IndexError, RuntimeError), match=f"index {bad} is out of"):
        _compiled(program)(x, index, y)


def test_does_not_share_cache_entries_with_inductor():
    def program(x, y, index, mask):
        return x.masked_scatter(mask, y)

    def called(backend):
        torch.compiler.reset()
        compiled = torch.compile(program, backend=backend)
        compiled(*_operands())
        return bten_operators_called(lambda: compiled(*_operands()))

    counters.clear()
    with empty_caches():
        assert [called(name) for name in ("inductor", "bten") * 2] == [
            set(),
            {"masked_scatter"},
        ] * 2
    assert counters["aot_autograd"]["autograd_cache_hit"] == 2


def test_takes_inductors_modes_and_options():
    def program(x, y, index, mask):
        return x.masked_scatter(mask, y)

    seen = []
    options = {
        "post-grad-custom-post-pass": lambda graph: seen.extend(n.target for n in graph.nodes)
    }
    _compiled(program, options=options)(*_operands())
    assert torch.ops.bten.masked_scatter.default in seen
    with pytest.raises(RuntimeError, match="Unrecognized mode=quick"):
        _compiled(program, mode="quick")(*_operands())
