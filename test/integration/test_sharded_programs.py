"""Programs on DTensors: under FSDP2, the drop-in and torch.compile."""

import copy

import pytest
import torch
from torch import nn
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, init_device_mesh
from torch.testing import assert_close

import bten
from harness.case import naming
from harness.processes import on_processes
from harness.sharding import COLUMNS, ROWS, WHOLE, compare, graph, place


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


def _with_atens_operators(table, ids):
    rows = (
        nn.functional.embedding(ids, table).redistribute(placements=[ROWS])
        if isinstance(table, DTensor)
        else table[ids]
    )
    return torch.cat([rows.exp().clamp(max=2), rows * rows], 1).amax(0) + rows.mean()


def _check_drop_in(mesh):
    x, src, *_ = graph()
    for of_table in (WHOLE, ROWS, COLUMNS):

        def enabled(table, ids):
            with bten.enabled():
                return _with_atens_operators(table, ids)

        compare(mesh, _with_atens_operators, (x, of_table), (src, WHOLE), on_parts=enabled)


def _layer(x, src, dst, weight):
    messages = bten.gather_reduce(bten.exp(x), src, dst, 8, weight, "mean")
    return bten.sub(bten.add_(bten.mul(messages, 2), 1), bten.amax(x, [0]))


def _looked_up(table, ids):
    return bten.mean(bten.exp(bten.index_select(bten.mul(table, 2), 0, ids)), [0])


def _added_to_rows(x, ids, steps):
    """Only the backward graph looks up sharded rows."""
    return bten.mul(
        bten.index_add(x, 0, ids, steps),
        steps[:9].redistribute(placements=[ROWS]) if isinstance(x, DTensor) else steps[:9],
    )


def _check_compiled(mesh, backend="aot_eager"):
    def check(function, *operands, **options):
        torch.compiler.reset()
        with naming(function.__name__, options):
            compiled = torch.compile(function, backend=backend, **options)
            compare(mesh, function, *operands, on_parts=compiled)

    x, src, dst, weight = graph()
    for of_x, of_edges in ((COLUMNS, WHOLE), (WHOLE, ROWS)):
        check(_layer, (x, of_x), *((each, of_edges) for each in (src, dst, weight)), fullgraph=True)
    check(_looked_up, (x, ROWS), (src, WHOLE))
    check(_looked_up, (x, COLUMNS), (src, WHOLE), fullgraph=True, dynamic=True)
    check(_added_to_rows, (x, WHOLE), (src, WHOLE), (x[src], WHOLE), fullgraph=True)

    torch.compiler.reset()
    with pytest.raises(RuntimeError, match="sharded by rows cannot be traced"):
        torch.compile(_looked_up, backend=backend, fullgraph=True)(
            place(mesh, x, ROWS), place(mesh, src, WHOLE)
        )


def _run_programs(rank):
    mesh = init_device_mesh("cpu", (2,))
    _check_fully_sharded(mesh, rank)
    _check_drop_in(mesh)
    _check_compiled(mesh)


def test_on_two_processes(tmp_path):
    on_processes(2, _run_programs, tmp_path)
