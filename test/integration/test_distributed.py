"""Two gloo processes on loopback, with bten enabled, against aten in one process."""

import copy

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close

import bten
from harness.call_paths import calls_to_bten
from harness.processes import on_processes

PROCESSES = 2
STEPS, OVERFLOWING_STEP = 5, 2


class _Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.head = nn.Parameter(torch.randn(16, 8)), nn.Linear(8, 1)

    def forward(self, ids, weights):
        with torch.autocast("cpu", torch.float16):
            scores = self.head(self.table[ids].masked_fill(ids.unsqueeze(-1) == 0, 0))
        return (scores.float().square() * weights).mean()


def _train(model, scaler, batches):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    scales = []
    for batch in batches:
        optimizer.zero_grad()
        scaler.scale(model(*batch)).backward()
        scaler.step(optimizer)
        scaler.update()
        scales.append(scaler.get_scale())
    return scales, nn.utils.parameters_to_vector(model.parameters()).detach()


def _check_data_parallel(rank):
    """Only the last process overflows, and both have to skip that step."""
    ids, weights = torch.randint(16, (STEPS, PROCESSES, 32)), torch.ones(STEPS, PROCESSES, 32, 1)
    weights[OVERFLOWING_STEP, -1] = 1e30
    model, settings = _Model(), {"device": "cpu", "init_scale": 64.0, "growth_interval": 2}
    _, want = _train(
        copy.deepcopy(model), torch.amp.GradScaler(**settings), zip(ids, weights, strict=True)
    )
    with bten.enabled():
        scales, got = _train(
            DistributedDataParallel(model),
            bten.GradScaler(**settings),
            zip(ids[:, rank], weights[:, rank], strict=True),
        )
    assert scales == [64, 128, 64, 64, 128]
    assert_close(got, want, rtol=0, atol=1e-3)
    everyones = [torch.empty_like(got) for _ in range(PROCESSES)]
    dist.all_gather(everyones, got)
    assert torch.equal(*everyones)


def _lookup(table, ids, mask):
    rows = table.index_select(0, ids).masked_fill(mask, 0)
    return rows, (rows * rows).sum()


def _check_dtensor():
    mesh = init_device_mesh("cpu", (PROCESSES,))
    operands = (
        torch.randn(16, 8).requires_grad_(),
        torch.randint(16, (40,)),
        torch.rand(40, 8) < 0.3,
    )
    want = _lookup(*operands)
    want[1].backward()
    with bten.enabled():
        table, ids, mask = (
            distribute_tensor(operand, mesh, [placement])
            for operand, placement in zip(operands, (Shard(1), Replicate(), Shard(1)), strict=True)
        )
        got = _lookup(table, ids, mask)
        got[1].backward()
        assert_close([t.full_tensor() for t in (*got, table.grad)], [*want, operands[0].grad])

        # aten's mean of these overflows, so this shows whose kernel the shard met.
        huge = torch.full((4 * PROCESSES,), 2.0**126)
        assert distribute_tensor(huge, mesh, [Shard(0)]).mean().to_local() == 2.0**126
    assert huge[:4].mean().isinf()


def _check_both(rank):
    assert calls_to_bten(lambda: _check_data_parallel(rank))
    _check_dtensor()


def test_data_parallel_and_dtensor(tmp_path):
    on_processes(PROCESSES, _check_both, tmp_path)
