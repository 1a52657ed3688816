"""`torch.ops.bten` on DTensors gives what it does on whole tensors, and moves only what it must."""

from functools import partial
from itertools import product

import pytest
import torch
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import Partial, Shard, init_device_mesh
from torch.distributed.tensor.debug import CommDebugMode
from torch.testing import assert_close

import bten
from bten._check.call import PADDLE_PREFIX
from harness import child
from harness.case import naming
from harness.comparison.derivatives import direction
from harness.every_call import DIRECT, typical_calls, with_tensors
from harness.processes import on_processes
from harness.sharding import COLUMNS, ROWS, WHOLE, compare, graph, pending, place

_CALLS = [call for call in typical_calls() if not call.op.startswith(PADDLE_PREFIX)]
_BY_TORCHS_RULES = ("reshape", "flatten", "matmul")


def _check_every_operator(mesh):
    """Each tensor in turn is sharded along each dimension."""
    for call in _CALLS:
        tensors, want = call.tensors, DIRECT.run(call)
        choices = [{i: Shard(dim)} for i, each in enumerate(tensors) for dim in range(each.dim())]
        for sharded in [{}] if call.name in _BY_TORCHS_RULES else choices:
            placed = [place(mesh, each, sharded.get(i, WHOLE)) for i, each in enumerate(tensors)]
            with naming(call.op, sharded):
                got = DIRECT.run(with_tensors(call, placed))
                assert_close(got.full_tensor(), want, equal_nan=True)


def _result_and_gradients(call, convert, convert_slope):
    call = call.map(lambda each: convert(each).requires_grad_(each.is_floating_point()))
    result, leaves = DIRECT.run(call), [each for each in call.tensors if each.requires_grad]
    if not result.requires_grad:
        return [result]
    slope = convert_slope(direction(result, 0))
    return [result, *torch.autograd.grad(result, leaves, slope, materialize_grads=True)]


def _check_every_gradient(mesh):
    """All tensors are sharded along their first dimension."""

    def by_rows(tensor):
        return place(mesh, tensor, ROWS if tensor.dim() else WHOLE)

    def whole(tensor):
        return place(mesh, tensor, WHOLE)

    for call in _CALLS:
        convert = whole if call.name in _BY_TORCHS_RULES else by_rows
        with naming(call.op):
            # That of `put` flattens the slope, which DTensor refuses if its parts are uneven.
            got = _result_and_gradients(call, convert, whole if call.name == "put" else convert)
            want = _result_and_gradients(call, torch.clone, torch.clone)
            assert_close([each.full_tensor() for each in got], want, equal_nan=True)


def _check_elementwise_and_reductions(mesh):
    x, row = torch.randn(7, 6).double(), torch.randn(6).double()
    for placement, dims, reduce in product(
        (ROWS, COLUMNS), ([0], [1], [0, 1]), (bten.sum, bten.mean, bten.amax)
    ):
        compare(
            mesh,
            lambda x, row, reduce=reduce, dims=dims: reduce(bten.exp(bten.mul(x, row)), dims),
            (x, placement),
            (row, WHOLE),
        )

    sharded, whole = place(mesh, x, ROWS), place(mesh, row, WHOLE)
    with CommDebugMode() as messages:
        results = [
            bten.where(bten.gt(sharded, 0), sharded, whole),
            bten.add_(sharded, whole),
            bten.amin(sharded, [1]),
            bten.sum(sharded),
        ]
    assert messages.get_total_counts() == 0
    assert [each.placements[0] for each in results] == [ROWS, ROWS, ROWS, Partial()]
    assert_close(bten.add_(results[-1], 1).full_tensor(), (x + row).sum() + 1)

    for at in range(4):
        values = torch.ones(4).index_fill(0, torch.tensor(at), torch.nan)
        assert bten.amax(place(mesh, values, ROWS)).full_tensor().isnan()
    halves = torch.tensor([60_000, 60_000, -60_000, -59_968]).half()
    assert bten.sum(place(mesh, halves, ROWS)).full_tensor() == 32
    assert bten.amax(place(mesh, torch.tensor([-3.0]), ROWS)).full_tensor() == -3

    with pytest.raises(RuntimeError, match="broadcast"):  # although the parts would fit
        bten.add(place(mesh, torch.ones(6), ROWS), place(mesh, torch.ones(3), WHOLE))
    out = place(mesh, torch.empty_like(x), COLUMNS)
    assert_close(bten.add(sharded, sharded, out=out).full_tensor(), 2 * (x + row))
    with pytest.raises(RuntimeError, match="out must be"):
        bten.add(sharded, sharded, out=place(mesh, torch.empty(0).double(), WHOLE))
    with pytest.raises(RuntimeError, match="plain tensor"):
        bten.add(sharded, x)


def _check_lookups(mesh):
    offsets = torch.tensor([0, 3, 3, 8])
    for rows, placement in product((11, 1), (WHOLE, ROWS)):
        table, ids = torch.randn(rows, 4).double(), torch.randint(rows, (12,))
        lookups = [
            lambda table, ids, _: bten.index_select(table, 0, ids),
            lambda table, ids, _, rows=rows: bten.index(table, [ids.view(4, 3) - rows]),
            *(
                lambda table, ids, offsets, mode=mode, padding=padding: bten.embedding_bag(
                    table, ids, offsets, mode=mode, padding_idx=padding
                )[0]
                for mode, padding in product((0, 1), (None, rows - 1))
            ),
        ]
        for look_up in lookups:
            found, gradient = compare(
                mesh, look_up, (table, ROWS), (ids, placement), (offsets, WHOLE)
            )
            assert (found.placements[0], gradient.placements[0]) == (Partial(), ROWS)

    table, ids, steps = torch.randn(11, 4), torch.randint(11, (12,)), torch.randn(12, 4)
    table[ids[0]] = -0.0
    placed = [place(mesh, *each) for each in ((table, ROWS), (ids, WHOLE), (steps, WHOLE))]
    assert torch.equal(
        bten.index_select(placed[0], 0, placed[1]).full_tensor().view(torch.int32),
        table[ids].view(torch.int32),
    )
    with CommDebugMode() as messages:
        bten.index_select(placed[0], 0, placed[1])
        bten.index_add_(placed[0], 0, *placed[1:], alpha=-0.5)
    assert messages.get_total_counts() == 0
    assert_close(placed[0].full_tensor(), table.index_add(0, ids, steps, alpha=-0.5))
    for bad in (11, -1):
        with pytest.raises(IndexError, match=f"index {bad} "):
            bten.index_select(placed[0], 0, place(mesh, torch.tensor([0, bad]), WHOLE))


def _check_bags(mesh):
    table, scales = torch.randn(11, 4).double(), torch.randn(12).double()
    ids, offsets = (
        torch.randint(11, (12,)).index_fill(0, torch.tensor(1), 9),
        torch.tensor([0, 3, 3, 8]),
    )
    for options, placement in product(
        (
            {"padding_idx": -2},
            {"include_last_offset": True},
            {"scale_grad_by_freq": True},
            {"mode": 1, "padding_idx": 9, "include_last_offset": True},
            {"mode": 2, "padding_idx": 9},
        ),
        (WHOLE, ROWS),
    ):

        def bags(table, ids, offsets, scales=None, options=options):
            return bten.embedding_bag(table, ids, offsets, per_sample_weights=scales, **options)[0]

        weighted = [] if "mode" in options else [(scales, placement)]
        with naming(options):
            compare(
                mesh,
                bags,
                (table, ROWS),
                (ids.int(), placement),
                (offsets.int(), placement),
                *weighted,
            )


def _check_empty_parts(mesh):
    one, none = torch.randn(1, 3).double(), torch.empty(0, 3).double()
    for of_one, of_none in product((WHOLE, ROWS), repeat=2):
        compare(mesh, bten.add, (none, of_none), (one, of_one))
    for reduce in (bten.sum, bten.mean, bten.amax):
        compare(mesh, lambda x, reduce=reduce: reduce(x, [0]), (one, ROWS))
    first = torch.tensor([0])
    compare(mesh, lambda x, i: bten.index_select(x, 0, i), (one[0, 0], WHOLE), (first, ROWS))
    compare(mesh, lambda x, i: bten.index_select(x, 0, i), (one, ROWS), (first[:0], ROWS))
    for reduce, of_x in product(("sum", "mean", "amin"), (WHOLE, ROWS, COLUMNS)):
        layer = partial(bten.gather_reduce, size=3, reduce=reduce)
        compare(mesh, layer, (one[:, :1], of_x), (first, ROWS), (first + 1, ROWS))


def _check_pending_operands(mesh):
    parts = torch.rand(2, 5).double()
    wholes = {
        "sum": parts.sum(0),
        "avg": parts.mean(0),
        "max": parts.amax(0),
        "min": parts.amin(0),
        "product": parts.prod(0),
    }
    for reduce, whole in wholes.items():
        for function in (bten.exp, bten.amin, bten.sum, bten.neg_, lambda x: bten.add_(x, 1)):
            with naming(reduce, function):
                got = function(pending(mesh, parts, reduce))
                assert_close(got.full_tensor(), function(whole.clone()))
    for parts in (torch.tensor([2**60, 2]), torch.tensor([2.0**-149, 0])):
        with naming(parts):
            assert bten.mul_(pending(mesh, parts), 3).full_tensor() == parts.sum() * 3
    with naming("an odd total"):
        assert bten.add_(pending(mesh, torch.tensor([1, 1])), 1).full_tensor() == 3

    gradient = place(mesh, torch.tensor([8, torch.inf]), ROWS)
    found, inverse = pending(mesh, torch.zeros(2)), pending(mesh, torch.tensor([0.25, 0.25]))
    with naming("unscale"):
        bten._amp_foreach_non_finite_check_and_unscale_([gradient], found, inverse)
        assert (gradient.full_tensor()[0], found.full_tensor()) == (4, 1)


def _check_narrow_floats(mesh):
    """Each process's own sum would overflow float16, or lose the answer in rounding."""
    ids, zeros = torch.arange(4), torch.zeros(4, dtype=torch.int64)
    functions = [
        lambda x, ids, zeros: bten.sum(x, [0]),
        lambda x, ids, zeros: bten.mean(bten.mul(x.float(), 4), [0], dtype=x.dtype),
        lambda x, ids, zeros: bten.dot(x.view(4), bten.add(zeros, 1).to(x.dtype)),
        lambda x, ids, zeros: bten.gather_dot(x.t(), zeros, bten.add(zeros, 1).view(1, 4), zeros),
        lambda x, ids, zeros: bten.gather_reduce(x, ids, zeros, 2),
        lambda x, ids, zeros: bten.gather_reduce(x, ids, zeros, 2, reduce="mean"),
        lambda x, ids, zeros: bten.embedding_bag(x, ids, zeros)[0],
        lambda x, ids, zeros: bten.embedding_bag(x, ids, zeros, mode=1)[0],
    ]
    for (case, function), dtype, (of_x, of_ids) in product(
        enumerate(functions), (torch.float16, torch.bfloat16), ((ROWS, WHOLE), (WHOLE, ROWS))
    ):
        x = torch.tensor([[60_000], [59_000], [-60_000], [-58_000]], dtype=dtype)
        with naming(case, dtype, of_x):
            got = function(
                place(mesh, x, of_x), place(mesh, ids, of_ids), place(mesh, zeros, of_ids)
            )
            assert_close(got.full_tensor(), function(x, ids, zeros), rtol=0, atol=0)

    edges = place(mesh, torch.zeros(70_000, dtype=torch.int64), ROWS)
    with naming("more edges than float16 can count"):
        mean = bten.gather_reduce(
            place(mesh, torch.ones(1).half(), WHOLE), edges, edges, 1, reduce="mean"
        )
        assert mean.full_tensor() == 1


def _check_errors_reach_everyone(mesh):
    """Only the last process has the bad value, or only the first has any of a column."""
    good, bad = (place(mesh, torch.tensor([0, last]), ROWS) for last in (1, 5))
    x, column = place(mesh, torch.ones(2, 3), WHOLE), place(mesh, torch.ones(2, 1), COLUMNS)
    for case, call in enumerate(
        [
            lambda: bten.index_select(x, 0, bad),
            lambda: bten.index_select(column, 0, bad.redistribute(placements=[WHOLE])),
            lambda: bten.index_add(column, 0, bad, column),
            lambda: bten.gather_reduce(x, bad, good, 2),
            lambda: bten.gather_reduce(x, good, bad, 2, reduce="mean"),
            lambda: bten.gather_dot(x, good, x, bad),
            lambda: bten.div(bad, good, rounding_mode="floor"),
        ]
    ):
        with naming(case), pytest.raises((IndexError, RuntimeError), match=r"bten::|ZeroDivision"):
            call()
        assert bten.sum(bad).full_tensor() == 5


def _check_message_passing(mesh):
    x, src, dst, weight = graph()
    layouts = {"features": (COLUMNS, WHOLE), "edges": (WHOLE, ROWS), "nodes": (ROWS, WHOLE)}
    for reduce, (of_x, of_edges) in product(("sum", "mean", "amax"), layouts.values()):

        def layer(x, src, dst, weight, reduce=reduce):
            return bten.gather_reduce(x, src, dst, 8, weight, reduce)

        compare(mesh, layer, (x, of_x), *((each, of_edges) for each in (src, dst, weight)))

    # Sharded edges take one message, in which the processes agree that no index is bad.
    edges = place(mesh, torch.stack([src, dst]), WHOLE)
    bten.index_select(place(mesh, x[:7], ROWS), 0, edges[1])  # which must leave no trace
    for of_x, (src, dst), want, count in (
        (COLUMNS, edges, COLUMNS, 0),
        (ROWS, edges, Partial(), 0),
        (WHOLE, edges.redistribute(placements=[COLUMNS]), Partial(), 1),
    ):
        with naming(of_x), CommDebugMode() as messages:
            assert bten.gather_reduce(place(mesh, x, of_x), src, dst, 7).placements == (want,)
        assert messages.get_total_counts() == count


def _on_a_line(rank):
    mesh = init_device_mesh("cpu", (2,))
    _check_elementwise_and_reductions(mesh)
    _check_lookups(mesh)
    _check_message_passing(mesh)
    _check_bags(mesh)
    _check_empty_parts(mesh)
    _check_pending_operands(mesh)
    _check_narrow_floats(mesh)
    _check_errors_reach_everyone(mesh)
    _check_every_operator(mesh)
    _check_every_gradient(mesh)
    for shape in ((1, 2), (2, 1)):
        _check_two_dimensions(init_device_mesh("cpu", shape))
    _check_part_of_the_world(rank)


def _check_part_of_the_world(rank):
    mesh, (x, src, *_) = DeviceMesh("cpu", [1]), graph()
    rows = bten.index_select(place(mesh, x, ROWS), 0, place(mesh, src, WHOLE))
    best = bten.amax(bten.add_(rows, 1), [0])
    assert best.shape == (6,)
    if rank == 1:
        assert_close(best.full_tensor(), x[src].amax(0) + 1)


def _on_a_square(_):
    _check_two_dimensions(init_device_mesh("cpu", (2, 2)))


def _check_two_dimensions(mesh):
    x, src, dst, weight = graph()
    edges = [(each, ROWS, WHOLE) for each in (src, dst, weight)]
    compare(
        mesh,
        lambda x, src, dst, weight: bten.gather_reduce(x, src, dst, 8, weight),
        (x, WHOLE, COLUMNS),
        *edges,
    )
    for placements in ((ROWS, ROWS), (ROWS, COLUMNS), (WHOLE, ROWS)):
        compare(
            mesh, lambda x, ids: bten.index_select(x, 0, ids), (x, *placements), (src, ROWS, WHOLE)
        )
        compare(mesh, lambda x: bten.add(bten.amax(x, [0]), bten.mean(x, [0])), (x, *placements))


def test_on_two_processes(tmp_path):
    on_processes(2, _on_a_line, tmp_path)


def test_on_a_mesh_of_two_by_two(tmp_path):
    on_processes(4, _on_a_square, tmp_path)


@pytest.mark.parametrize(
    "imports", ["bten, torch.distributed.tensor", "torch.distributed.tensor, bten"]
)
def test_the_rules_come_with_dtensor(imports):
    child.output_of("-c", f"import {imports}, sys; assert 'bten._sharding' in sys.modules")
