"""Time sums of embedding bags beside aten and FBGEMM's table-batched embeddings.

    pip install --no-deps --target build/peer fbgemm-gpu-cpu
    python -m bench.programs.bags build/peer

Each side has a process of its own, in which malloc keeps freed memory. A training step is a lookup
and a sparse SGD update, which FBGEMM fuses. Exits 1 if results disagree.
"""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

import bten

from .apart import before_forking, keeping_memory, race
from .data import popular_ids
from .printing import print_rows
from .program import Side, Step, worst_error

_ROWS, _BAGS, _IDS_EACH, _RATE, _TOLERANCE = 500_000, 4096, 40, 1e-3, 1e-4


def _draw(width: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The table, the ids, their offsets with the last, and a gradient."""
    ids, offsets = popular_ids(_ROWS, _BAGS * _IDS_EACH), torch.arange(_BAGS + 1) * _IDS_EACH
    return torch.randn(_ROWS, width), ids, offsets, torch.randn(_BAGS, width)


def _step(look_up: Callable[[], Tensor], learn: Callable[[Tensor], object] | None) -> Step:
    def step() -> list[Tensor]:
        with torch.set_grad_enabled(learn is not None):
            sums = look_up()
        if learn:
            learn(sums)
        return [sums]

    step()  # so that the results which are compared follow an update
    return step


def _by_torch(width: int, trains: bool) -> Step:
    table, ids, offsets, gradient = _draw(width)
    bags = torch.nn.EmbeddingBag(
        _ROWS, width, mode="sum", sparse=True, include_last_offset=True, _weight=table
    )
    bags.requires_grad_(trains)
    optimizer = torch.optim.SGD(bags.parameters(), _RATE)

    def learn(sums: Tensor) -> None:
        optimizer.zero_grad()
        torch.autograd.backward(sums, gradient)
        optimizer.step()

    return _step(partial(bags, ids, offsets), learn if trains else None)


def _by_fbgemm(width: int, trains: bool) -> Step:
    table, ids, offsets, gradient = _draw(width)
    fbgemm = import_module("fbgemm_gpu.split_table_batched_embeddings_ops_training")
    place = fbgemm.EmbeddingLocation.HOST, fbgemm.ComputeDevice.CPU
    bags = fbgemm.SplitTableBatchedEmbeddingBagsCodegen(
        [(_ROWS, width, *place)], learning_rate=_RATE
    )
    bags.split_embedding_weights()[0].copy_(table)
    learn = partial(torch.autograd.backward, grad_tensors=gradient)
    return _step(partial(bags, ids, offsets), learn if trains else None)


def _row(width: int, trains: bool, threads: int, budget: float) -> dict[str, Any]:
    by_torch, by_fbgemm = (partial(each, width, trains) for each in (_by_torch, _by_fbgemm))
    sides = Side(by_torch, [bten.enable]), Side(by_torch), Side(by_fbgemm)
    ours, aten, fbgemm = race(map(keeping_memory, sides), threads, budget)
    return {
        "work": "training" if trains else "lookup",
        "width": width,
        "agrees": all(
            worst_error(ours.results, each.results) <= _TOLERANCE for each in (aten, fbgemm)
        ),
        "ms": ours.seconds * 1e3,
        "over_aten": ours.speedup_over(aten),
        "over_fbgemm": ours.speedup_over(fbgemm),
    }


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("location", help="the directory that holds fbgemm_gpu")
    parser.add_argument("--seconds", type=float, default=2, help="of timing for each row")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    options = parser.parse_args()
    sys.path.insert(0, options.location)

    threads = torch.get_num_threads()
    before_forking()
    rows = [
        _row(width, trains, threads, options.seconds)
        for trains in (False, True)
        for width in (16, 64, 128)
    ]
    print_rows(threads, options.json, results=rows)
    return int(not all(row["agrees"] for row in rows))


if __name__ == "__main__":
    sys.exit(main())
