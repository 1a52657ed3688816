"""Time gather_reduce and gather_dot on a repeated graph beside peers, and their growth with size.

Every side has a process of its own, in which malloc keeps freed memory. aten's formula is the
faster of its spellings, and the CSR matrices are built beforehand. SciPy has one thread. Exits
1 if results disagree.
"""

import argparse
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import scipy.sparse
import torch
from torch import Tensor

import bten

from .apart import Run, before_forking, faults_and_growth, keeping_memory, race
from .data import edge_ends
from .printing import print_rows
from .program import Side, Step, worst_error

_TOLERANCE = 1e-5
_WIDE = 32  # from this many features on, the higher targets hold
_GROWTH_FEATURES, _GROWTH_EDGES_PER_NODE = 32, 20


@dataclass(frozen=True)
class Size:
    nodes: int
    edges: int
    features: int

    def draw(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Features, sources, targets and weights."""
        ends = edge_ends(self.nodes, self.edges)
        return torch.randn(self.nodes, self.features), *ends, torch.rand(self.edges)


def _fused_sum(size: Size) -> Step:
    x, src, dst, weight = size.draw()
    return lambda: [bten.gather_reduce(x, src, dst, len(x), weight)]


def _sum_by_index_add(size: Size) -> Step:
    x, src, dst, weight = size.draw()
    return lambda: [
        torch.zeros_like(x).index_add_(0, dst, x.index_select(0, src) * weight[:, None])
    ]


def _sum_by_scatter_add(size: Size) -> Step:
    x, src, dst, weight = size.draw()
    index = dst[:, None].expand(-1, size.features)
    return lambda: [
        torch.zeros_like(x).scatter_add_(0, index, x.index_select(0, src) * weight[:, None])
    ]


def _sum_by_csr(index_type: torch.dtype, size: Size) -> Step:
    x, src, dst, weight = size.draw()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that sparse tensors are in beta
        pairs = torch.sparse_coo_tensor(torch.stack([dst, src]), weight, (len(x), len(x)))
        csr = pairs.to_sparse_csr()
        offsets, columns = csr.crow_indices().to(index_type), csr.col_indices().to(index_type)
        matrix = torch.sparse_csr_tensor(offsets, columns, csr.values(), csr.shape)
    return lambda: [matrix @ x]


def _sum_by_scipy(size: Size) -> Step:
    x, src, dst, weight = (each.numpy() for each in size.draw())
    matrix = scipy.sparse.csr_array(
        (weight, (dst.astype("int32"), src.astype("int32"))), (len(x), len(x))
    )
    return lambda: [torch.from_numpy(matrix @ x)]


def _fused_dots(size: Size) -> Step:
    x, src, dst, _ = size.draw()
    return lambda: [bten.gather_dot(x, src, x, dst)]


def _dots_by_formula(size: Size) -> Step:
    x, src, dst, _ = size.draw()
    return lambda: [(x.index_select(0, src) * x.index_select(0, dst)).sum(-1)]


def _row(size: Size, threads: int, budget: float) -> dict[str, Any]:
    def timed(*builds: Callable[[Size], Step]) -> list[Run]:
        return race([keeping_memory(Side(partial(each, size))) for each in builds], threads, budget)

    def fastest(runs: list[Run]) -> Run:
        return min(runs, key=lambda run: run.seconds)

    csr_sums = [partial(_sum_by_csr, index_type) for index_type in (torch.int32, torch.int64)]
    ours, *theirs = timed(
        _fused_sum, _sum_by_index_add, _sum_by_scatter_add, *csr_sums, _sum_by_scipy
    )
    our_dots, their_dots = timed(_fused_dots, _dots_by_formula)
    pairs = [*((ours, each) for each in theirs), (our_dots, their_dots)]
    return {
        "features": size.features,
        "agrees": all(worst_error(a.results, b.results) <= _TOLERANCE for a, b in pairs),
        "reduce_ms": ours.seconds * 1e3,
        "over_formula": ours.speedup_over(fastest(theirs[:2])),
        "over_csr": ours.speedup_over(fastest(theirs[2:4])),
        "over_scipy": ours.speedup_over(theirs[4]),
        "dot_ms": our_dots.seconds * 1e3,
        "dot_over_formula": our_dots.speedup_over(their_dots),
        "targets": (8, 10) if size.features >= _WIDE else (3, 4),  # over the two formulas
    }


def _layer(size: Size) -> Step:
    """Forward and backward, with learned weights, which takes both operators."""
    x, src, dst, weight = size.draw()
    learned = x.requires_grad_(), weight.requires_grad_()
    return lambda: torch.autograd.grad(bten.gather_reduce(x, src, dst, len(x), weight), learned, x)


def _growth(edges: int, threads: int, budget: float) -> dict[str, float]:
    build = partial(_layer, Size(edges // _GROWTH_EDGES_PER_NODE, edges, _GROWTH_FEATURES))
    seconds = race([keeping_memory(Side(build))], threads, budget)[0].seconds
    peak_bytes = faults_and_growth(Side(build), threads)[1] * 2**20
    return {
        "edges": edges,
        "ns_per_edge": seconds * 1e9 / edges,
        "bytes_per_edge": peak_bytes / edges,
    }


def main() -> int:
    parser = argparse.ArgumentParser(prog=f"python -m {__spec__.name}", description=__doc__)
    parser.add_argument("--nodes", type=int, default=50_000)
    parser.add_argument("--edges", type=int, default=1_000_000)
    parser.add_argument("--features", type=int, nargs="*", default=[1, 4, 8, 16, 32, 64, 128])
    parser.add_argument(
        "--growth", type=int, nargs="*", default=[200_000, 2_000_000, 20_000_000], metavar="EDGES"
    )
    parser.add_argument("--seconds", type=float, default=2, help="of timing for each race")
    parser.add_argument("--threads", type=int, default=2, help="default: 2")
    parser.add_argument("--json", action="store_true", help="print JSON instead of tables")
    options = parser.parse_args()

    before_forking()
    sizes = [Size(options.nodes, options.edges, features) for features in options.features]
    rows = [_row(size, options.threads, options.seconds) for size in sizes]
    growth = [_growth(edges, options.threads, options.seconds) for edges in options.growth]
    print_rows(options.threads, options.json, results=rows, growth=growth)
    return int(not all(row["agrees"] for row in rows))


if __name__ == "__main__":
    sys.exit(main())
