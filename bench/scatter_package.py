"""Compare bten.torch_scatter with the real torch_scatter: values, gradients and speed.

    FORCE_ONLY_CPU=1 pip install --no-build-isolation --no-deps --target build/peer torch_scatter
    python bench/scatter_package.py build/peer

Prints a Markdown table, and exits 1 if the two disagree.
"""

import argparse
import itertools
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from bten import torch_scatter as ours

NAMES = [name for name in ours.__all__ if name not in ("scatter", "segment_coo", "segment_csr")]
TIMED = [name for name in NAMES if "add" not in name and "min" not in name]


def _operands(name: str, src: Tensor, index: Tensor, dim: int, groups: int) -> dict[str, Any]:
    """`index` has `dim + 1` dimensions."""
    if name.startswith("scatter"):
        return {"src": src, "index": index, "dim": dim, "dim_size": groups}
    index = index.sort().values
    if name.startswith("gather"):
        src = src.narrow(dim, 0, groups).clone()
    if name.endswith("coo"):
        return {"src": src, "index": index}
    boundaries = torch.arange(groups + 1).repeat(*index.shape[:-1], 1)
    return {"src": src, "indptr": torch.searchsorted(index, boundaries)}


def _results(package: ModuleType, name: str, operands: dict[str, Any], train: bool) -> list[Tensor]:
    """What the function returns and, in training, the gradient of `src`."""
    src = operands["src"].detach().requires_grad_(train)
    results: list[Tensor] = tree_leaves(getattr(package, name)(**operands | {"src": src}))
    if train:
        results += torch.autograd.grad(results[0], src, results[0].detach())
    return results


def _small_calls() -> Iterator[tuple[str, dict[str, Any], bool]]:
    """With ties, empty groups, batches and `out`."""
    shapes = ((40,), 0), ((40, 3), 0), ((40, 16), 0), ((2, 40), 1), ((2, 40, 9), 1)
    dtypes = torch.float64, torch.float32, torch.int64
    for name, (shape, dim), dtype in itertools.product(NAMES, shapes, dtypes):
        is_composite = name.endswith(("softmax", "logsumexp", "std"))
        if is_composite and not dtype.is_floating_point:
            continue
        src = (torch.randint(-3, 3, shape) * 2 + 1).to(dtype)
        operands = _operands(name, src, torch.randint(8, shape[: dim + 1]) * 2, dim, 16)
        # The real gradient of a deviation of 0 is NaN.
        yield name, operands, dtype.is_floating_point and name != "scatter_std"
        if name == "scatter_logsumexp":  # the real one spoils what `out` holds for an empty group
            operands = operands | {"index": torch.arange(40) % 16}
        if not name.endswith("softmax"):
            like = _results(ours, name, operands, False)[0]
            yield name, operands | {"out": torch.full_like(like, 2)}, False


def _disagreement(real: ModuleType, name: str, operands: dict[str, Any], train: bool) -> str | None:
    def results(package: ModuleType) -> list[Tensor]:
        copies = {key: x.clone() if isinstance(x, Tensor) else x for key, x in operands.items()}
        # Where `out` wins, the real segment_max_coo gives another segment's position.
        has_stale_positions = "out" in operands and name.endswith("coo")
        return _results(package, name, copies, train)[: 1 if has_stale_positions else None]

    try:
        torch.testing.assert_close(results(ours), results(real), rtol=1e-4, atol=1e-4)
    except AssertionError as error:
        shapes = {key: list(x.shape) for key, x in operands.items() if isinstance(x, Tensor)}
        return f"{name} of {shapes}: {error}"
    return None


def _race(calls: list[Callable[[], object]], seconds: float) -> list[float]:
    """The median milliseconds of each, taken in turns after one round of warming up."""

    def timed(call: Callable[[], object]) -> float:
        started = time.perf_counter()
        call()
        return (time.perf_counter() - started) * 1e3

    rounds: list[list[float]] = []
    deadline = time.perf_counter() + seconds
    while len(rounds) < 4 or time.perf_counter() < deadline:
        rounds.append(list(map(timed, calls)))
    return list(map(statistics.median, zip(*rounds[1:], strict=True)))


def _print_times(real: ModuleType, rows: int, seconds: float) -> None:
    groups = rows // 10
    index, vector, table = torch.randint(groups, (rows,)), torch.randn(rows), torch.randn(rows, 32)
    print("| Function | Vector | Rows of 32 | Rows of 32, with backward |\n|---|--:|--:|--:|")
    for name in TIMED:
        cells = []
        for src, train in ((vector, False), (table, False), (table, True)):
            operands = _operands(name, src, index, 0, groups)
            theirs, mine = _race(
                [partial(_results, package, name, operands, train) for package in (real, ours)],
                seconds,
            )
            cells.append(f"{theirs:.1f} / {mine:.1f} = {theirs / mine:.1f}x")
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("location", help="the directory that holds the real torch_scatter")
    parser.add_argument("--rows", type=int, default=200_000, help="to time; 0 only compares")
    parser.add_argument("--seconds", type=float, default=0.2, help="of timing for each cell")
    options = parser.parse_args()
    sys.path.insert(0, options.location)
    real = import_module("torch_scatter")

    torch.manual_seed(0)
    verdicts = [_disagreement(real, *call) for call in _small_calls()]
    for verdict in filter(None, verdicts):
        print(verdict, file=sys.stderr)
    print(f"{verdicts.count(None)} of {len(verdicts)} calls agree with {real.__version__}.\n")
    if options.rows:
        _print_times(real, options.rows, options.seconds)
    return int(any(verdicts))


if __name__ == "__main__":
    sys.exit(main())
