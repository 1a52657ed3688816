"""`torch.ops.bten` on DTensors gives what it does on whole tensors, and moves only what it must."""

import copy
from itertools import product

import pytest
import torch
from torch import nn
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import (
    DTensor,
    Partial,
    Replicate,
    Shard,
    distribute_tensor,
    init_device_mesh,
)
from torch.distributed.tensor.debug import CommDebugMode
from torch.testing import assert_close

import bten
from bten._check.call import PADDLE_PREFIX
from bten._dtypes import INEXACT
from harness import child
from harness.case import naming
from harness.every_call import DIRECT, typical_calls, with_tensors
from harness.processes import on_processes

WHOLE, ROWS, COLUMNS = Replicate(), Shard(0), Shard(1)


def _placed(mesh, tensor, *placements):
    placed = distribute_tensor(tensor.detach().clone(), mesh, placements, src_data_rank=None)
    return placed.requires_grad_(tensor.requires_grad)


def _check_every_operator(mesh):
    """Each tensor in turn is sharded along each dimension, and then all along their first."""
    for call in typical_calls():
        if call.op.startswith((PADDLE_PREFIX, "full_like")):  # which makes a plain tensor
            continue
        tensors, want = call.tensors, DIRECT.run(call)
        choices = [{i: Shard(dim)} for i, each in enumerate(tensors) for dim in range(each.dim())]
        choices.append({i: ROWS for i, each in enumerate(tensors) if each.dim()})
        for sharded in choices:
            if call.name.endswith(("reshape", "flatten", "matmul")):  # these are DTensor's own
                sharded = {}
            placed = [_placed(mesh, each, sharded.get(i, WHOLE)) for i, each in enumerate(tensors)]
            with naming(f"{call.op} {sharded}"):
                assert_close(
                    DIRECT.run(with_tensors(call, placed)).full_tensor(), want, equal_nan=True
                )


def _compare(mesh, function, *operands):
    """Each operand is a tensor and its placements. Returns the DTensors: result, then gradients."""
    plain = [tensor.clone().requires_grad_(tensor.dtype in INEXACT) for tensor, *_ in operands]
    placed = [
        _placed(mesh, tensor, *rest) for tensor, (_, *rest) in zip(plain, operands, strict=True)
    ]
    want, got = function(*plain), function(*placed)
    with naming([each.placements for each in placed]):
        assert_close(got.full_tensor(), want)
        for result in (want, got):
            bten.sum(bten.mul(result, result)).backward()
        gradients = [each.grad for each in placed if each.requires_grad]
        assert_close(
            [each.full_tensor() for each in gradients],
            [each.grad for each in plain if each.requires_grad],
        )
    return got, *gradients


def _check_elementwise_and_reductions(mesh):
    x, row = torch.randn(7, 6).double(), torch.randn(6).double()
    for placement, dims, reduce in product(
        (ROWS, COLUMNS), ([0], [1], [0, 1]), (bten.sum, bten.mean, bten.amax)
    ):
        _compare(
            mesh,
            lambda x, row, reduce=reduce, dims=dims: reduce(bten.exp(bten.mul(x, row)), dims),
            (x, placement),
            (row, WHOLE),
        )

    sharded, whole = _placed(mesh, x, ROWS), _placed(mesh, row, WHOLE)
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

    for place in range(4):
        values = torch.ones(4).index_fill(0, torch.tensor(place), torch.nan)
        assert bten.amax(_placed(mesh, values, ROWS)).full_tensor().isnan()
    halves = torch.tensor([60_000, 60_000, -60_000, -59_968]).half()
    assert bten.sum(_placed(mesh, halves, ROWS)).full_tensor() == 32
    assert bten.amax(_placed(mesh, torch.tensor([-3.0]), ROWS)).full_tensor() == -3

    with pytest.raises(RuntimeError, match="broadcast"):  # although the parts would fit
        bten.add(_placed(mesh, torch.ones(6), ROWS), _placed(mesh, torch.ones(3), WHOLE))
    out = _placed(mesh, torch.empty_like(x), COLUMNS)
    assert_close(bten.add(sharded, sharded, out=out).full_tensor(), 2 * (x + row))
    with pytest.raises(RuntimeError, match="out must be"):
        bten.add(sharded, sharded, out=_placed(mesh, torch.empty(0).double(), WHOLE))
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
            found, gradient = _compare(
                mesh, look_up, (table, ROWS), (ids, placement), (offsets, WHOLE)
            )
            assert (found.placements[0], gradient.placements[0]) == (Partial(), ROWS)

    table, ids, steps = torch.randn(11, 4), torch.randint(11, (12,)), torch.randn(12, 4)
    table[ids[0]] = -0.0
    placed = [_placed(mesh, *each) for each in ((table, ROWS), (ids, WHOLE), (steps, WHOLE))]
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
            bten.index_select(placed[0], 0, _placed(mesh, torch.tensor([0, bad]), WHOLE))


def _graph():
    return (
        torch.randn(9, 6).double(),
        torch.randint(9, (31,)),
        torch.randint(7, (31,)),
        torch.rand(31).double(),
    )


def _check_message_passing(mesh):
    x, src, dst, weight = _graph()
    layouts = {"features": (COLUMNS, WHOLE), "edges": (WHOLE, ROWS), "nodes": (ROWS, WHOLE)}
    for reduce, (of_x, of_edges) in product(("sum", "mean", "amax"), layouts.values()):

        def layer(x, src, dst, weight, reduce=reduce):
            return bten.gather_reduce(x, src, dst, 8, weight, reduce)

        _compare(mesh, layer, (x, of_x), *((each, of_edges) for each in (src, dst, weight)))

    for (of_x, of_edges), want in zip(
        layouts.values(), (COLUMNS, Partial(), Partial()), strict=True
    ):
        placed = _placed(mesh, x, of_x), _placed(mesh, src, of_edges), _placed(mesh, dst, of_edges)
        with CommDebugMode() as messages:
            assert bten.gather_reduce(*placed, 8).placements == (want,)
        assert messages.get_total_counts() == 0


class _GraphNetwork(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.layer = nn.Parameter(torch.randn(9, 6)), nn.Linear(6, 3)

    def forward(self, src, dst):
        messages = bten.gather_reduce(self.table, src, dst, 7, reduce="mean")
        return bten.mean(bten.exp(self.layer(messages)))


def _check_fully_sharded(mesh, rank):
    """One process overflows in one row of the second step, and both have to skip that step."""
    src, dst = torch.randint(7, (2, 4, 2, 20))
    alone = _GraphNetwork()
    model = fully_shard(copy.deepcopy(alone), mesh=mesh)
    optimizers = [torch.optim.SGD(each.parameters(), lr=0.1) for each in (model, alone)]
    scaler = bten.GradScaler(device="cpu", init_scale=64.0)
    for step in range(4):
        with bten.enabled():
            scaler.scale(model(src[step, rank], dst[step, rank])).backward()
            if (step, rank) == (1, 1):
                model.table.grad.to_local()[0] = torch.inf
            scaler.step(optimizers[0])
            scaler.update()
        if step != 1:
            (sum(map(alone, src[step], dst[step])) / 2).backward()
            optimizers[1].step()
        for each in optimizers:
            each.zero_grad()
    assert scaler.get_scale() == 32
    assert all(isinstance(each, DTensor) for each in model.parameters())
    assert_close([each.full_tensor() for each in model.parameters()], list(alone.parameters()))


def _on_a_line(rank):
    mesh = init_device_mesh("cpu", (2,))
    _check_elementwise_and_reductions(mesh)
    _check_lookups(mesh)
    _check_message_passing(mesh)
    _check_fully_sharded(mesh, rank)
    _check_every_operator(mesh)


def _on_a_square(_):
    mesh, (x, src, dst, weight) = init_device_mesh("cpu", (2, 2)), _graph()
    edges = [(each, ROWS, WHOLE) for each in (src, dst, weight)]
    _compare(
        mesh,
        lambda x, src, dst, weight: bten.gather_reduce(x, src, dst, 8, weight),
        (x, WHOLE, COLUMNS),
        *edges,
    )
    for placements in ((ROWS, ROWS), (ROWS, COLUMNS), (WHOLE, ROWS)):
        _compare(
            mesh, lambda x, ids: bten.index_select(x, 0, ids), (x, *placements), (src, ROWS, WHOLE)
        )
        _compare(
            mesh, lambda x: bten.add(bten.amax(x, [0]), bten.mean(x, [0])), (x[:8], *placements)
        )


def test_on_two_processes(tmp_path):
    on_processes(2, _on_a_line, tmp_path)


def test_on_a_mesh_of_two_by_two(tmp_path):
    on_processes(4, _on_a_square, tmp_path)


@pytest.mark.parametrize(
    "imports", ["bten, torch.distributed.tensor", "torch.distributed.tensor, bten"]
)
def test_the_rules_come_with_dtensor(imports):
    child.output_of("-c", f"import {imports}, sys; assert 'bten._sharding' in sys.modules")
