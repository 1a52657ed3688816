"""Programs that write in place, compiled beside eager: by the backend, and by plain Inductor."""

import pytest
import torch

from harness.compiling import compile_afresh, entry_points  # noqa: F401
from harness.one_library import loops_in_one_library
from harness.releases import IS_OLD_TORCH
from harness.write_programs import function_of, operands, program

_IN_ONE_GRAPH = 12


class _Programs(torch.nn.Module):
    """Each on tensors of its own. One graph for many spares most of the time to compile."""

    def __init__(self, functions):
        super().__init__()
        self.functions = functions

    def forward(self, arguments):
        return [run(*own) for run, own in zip(self.functions, arguments, strict=True)]


def _operands(seeds, mode):
    memories, arguments = zip(*(operands(seed, mode == "aliased") for seed in seeds), strict=True)
    for _, _, y, *_ in arguments:
        y.requires_grad_(mode == "training")
    return memories, arguments


def _observe(memory, arguments, kept, before):
    x, other, y, *_ = arguments
    values = [memory, other, y, *kept]
    seen = [value.detach().clone() for value in values]
    # A later update must reach the results that are views of `x`, and no others.
    if not torch.equal(x, before):
        x.detach().add_(100)
    return seen + [value.detach().clone() for value in values] + [y.grad] * (y.grad is not None)


def _outcomes(run, seeds, mode):
    memories, arguments = _operands(seeds, mode)
    before = [own[0].clone() for own in arguments]
    results = run(arguments)
    pairs = zip(arguments, results, strict=True)
    differentiable = [t for own, kept in pairs for t in (*own[:2], *kept) if t.requires_grad]
    if differentiable:
        sum((t * t.detach().flip(0)).sum() for t in differentiable).backward()
    return list(map(_observe, memories, arguments, results, before))


def _runs_eagerly(function, seed, mode):
    """Autograd and the checks for overlap refuse some programs."""
    try:
        _outcomes(_Programs([function]), [seed], mode)
    except RuntimeError:
        if mode not in ("training", "aliased"):
            raise
        return False
    return True


def _wrong(programs, entry_point, mode):
    """Those of `programs`, a mapping from seeds to lines, that compile to another result."""
    backend, call = entry_point
    if IS_OLD_TORCH and backend == "bten":  # which cannot compile its own index_fill of a view
        programs = {
            seed: lines for seed, lines in programs.items() if "index_fill" not in str(lines)
        }
    functions = {seed: function_of(lines, call) for seed, lines in programs.items()}
    seeds = [seed for seed, function in functions.items() if _runs_eagerly(function, seed, mode)]
    assert seeds
    module = traced = _Programs([functions[seed] for seed in seeds])
    if mode == "exported":
        exported = torch.export.export(module, (_operands(seeds, mode)[1],))
        traced = exported.run_decompositions({}).module()
    torch.compiler.reset()
    compiled = torch.compile(traced, backend=backend, fullgraph=True, dynamic=mode == "dynamic")
    with loops_in_one_library():
        outcomes = _outcomes(compiled, seeds, mode)
    return {
        seed: programs[seed]
        for seed, got, want in zip(seeds, outcomes, _outcomes(module, seeds, mode), strict=True)
        if len(got) != len(want) or not all(map(torch.equal, got, want))
    }


_MODES = ["static", "dynamic", "training", "exported", "aliased"]
_QUICK = {"static": 8, "exported": 2}  # how many programs run without --full


@entry_points
@pytest.mark.parametrize(
    "mode", [m if m in _QUICK else pytest.param(m, marks=pytest.mark.full) for m in _MODES]
)
def test_random_programs_agree_with_eager(entry_point, mode, full):
    first, count = 1000 * _MODES.index(mode), 36 if full else _QUICK[mode]
    for start in range(first, first + count, _IN_ONE_GRAPH):
        seeds = range(start, min(start + _IN_ONE_GRAPH, first + count))
        # Export returns copies for views, and torch cannot rebuild some views of aliased inputs.
        returns_views = mode not in ("exported", "aliased")
        programs = {seed: program(seed, returns_views) for seed in seeds}
        assert _wrong(programs, entry_point, mode) == {}


_SCATTER = "call.scatter_add_(x, 0, pair[:, None].expand(2, 4), y)"
# One program for each way in which Inductor goes wrong if left alone.
_KNOWN_TRAPS = [
    # A write-back fused with a read of other elements.
    [_SCATTER, "x.add_(x.flip(0))"],
    ["call.masked_scatter_(x, mask, y)", "x.copy_(x.roll(1, 0))"],
    ["call.index_add_(x, 0, order, y)", "torch._foreach_add_([x], [x.flip(1)])"],
    # A store that computes its own values from the destination.
    [_SCATTER, "x.t().copy_(x.flip(0))"],
    [_SCATTER, "x[1:] = x.roll(2, 0)[1:]"],
    [_SCATTER, "x[order] = x.flip(0).t()"],
    # A copy taken for no work, which kept the value from a write.
    [_SCATTER, "kept.append(x.clone())"],
    ["kept.append(call.index_add(x, 0, order, y))", "x.fill_(3)"],
    ["call.index_add_(x, 0, order, x.clone())"],
    [_SCATTER, "x[1:] = x[:-1].clone()"],
    ["t = x[1:] * 1", _SCATTER, "kept.append(t)"],
    ["t = x.clone()", _SCATTER, "other.copy_(t)"],
    # A deferred read, and the pieces of a `cat`.
    ["t = x.flip(0)", _SCATTER, "kept.append(t + x)"],
    [
        "a = y.cumsum(0) * 2",
        "t = torch.cat([a, y])",
        "call.index_add_(t, 0, order, y)",
        "kept += [t, a + 1]",
    ],
    # The seeds of these two give an `x` that starts inside its storage.
    ["call.index_add_(x[1:], 0, pair, y[:2])"],
    ["t = x.clone()", "call.index_add_(t[1:].t(), 0, pair, y[:2, :3])", "kept.append(t)"],
]


@entry_points
def test_known_traps(entry_point):
    seeds = [*range(0, 5 * (len(_KNOWN_TRAPS) - 2), 5), 1, 6]
    assert _wrong(dict(zip(seeds, _KNOWN_TRAPS, strict=True)), entry_point, "static") == {}


def test_write_to_a_view_of_another_dtype():
    def run(z, rows):
        torch.ops.bten.index_fill_(z.imag, 0, rows, 0)

    ours, theirs = (torch.arange(6.0) * (1 + 2j) for _ in range(2))
    with loops_in_one_library():
        torch.compile(run, fullgraph=True)(ours, torch.tensor([1, 4]))
    theirs.imag[[1, 4]] = 0
    assert torch.equal(ours, theirs)


def test_write_inside_a_branch():
    def run(x, rows):
        def updated(x):
            return torch.ops.bten.index_add(x + 1, 0, rows, x[:2])

        x.add_(torch.cond(rows[0] > 0, updated, lambda x: x * 2, (x,)).flip(0))

    ours, theirs = (torch.arange(8.0).view(4, 2) for _ in range(2))
    with loops_in_one_library():
        torch.compile(run, fullgraph=True)(ours, torch.tensor([1, 0]))
    theirs.add_((theirs + 1).index_add(0, torch.tensor([1, 0]), theirs[:2]).flip(0))
    assert torch.equal(ours, theirs)


def test_a_graph_whose_only_bten_call_is_a_view():
    def run(x, index, mask):
        x.index_put_((index,), x[0].clone().expand(5, 5), True)
        x.t().masked_fill_(mask, 2.0)
        return torch.ops.bten.reshape(x.t(), [-1])

    rest = torch.tensor([1, 0, 4, 2, 3]), torch.zeros(5, 5, dtype=torch.bool)
    ours, theirs = (torch.arange(25.0).view(5, 5) + 1 for _ in range(2))
    assert torch.equal(torch.compile(run, fullgraph=True)(ours, *rest), run(theirs, *rest))
    assert torch.equal(ours, theirs)
