"""Programs that spend their time sorting, comparing and choosing."""

import torch
from torch import Tensor
from torch_geometric import utils

from .data import edge_ends, popular_ids
from .program import Step, drop_in


def undirected() -> Step:
    """Add the reversed edges, merge duplicates, and drop self loops and nodes of low degree."""
    nodes, edges = 200_000, 1_000_000
    pairs = torch.stack(edge_ends(nodes, edges))

    def step() -> list[Tensor]:
        edge_index, _ = utils.remove_self_loops(utils.to_undirected(pairs, num_nodes=nodes))
        is_kept = utils.degree(edge_index[0], nodes) >= 6
        return [utils.subgraph(is_kept, edge_index, relabel_nodes=True)[0]]

    return step


def voxel_pooling() -> Step:
    """The mean point of each occupied voxel, with no grid in memory."""
    points = torch.randn(1_000_000, 3) * torch.tensor([25.0, 25.0, 1.5])

    def step() -> list[Tensor]:
        cells = ((points - points.amin(0)) / 0.4).long()
        sizes = cells.amax(0) + 1
        ids = (cells[:, 0] * sizes[1] + cells[:, 1]) * sizes[2] + cells[:, 2]
        occupied, voxel, counts = torch.unique(ids, return_inverse=True, return_counts=True)
        sums = points.new_zeros(len(occupied), 3).index_add_(0, voxel, points)
        return [occupied, sums / counts.unsqueeze(1)]

    return step


def box_suppression() -> Step:
    """Drop each of the best boxes that overlaps a better one."""
    corners = torch.rand(20_000, 2) * 600
    boxes = torch.cat([corners, corners + torch.rand(20_000, 2) * 100 + 5], 1)
    scores = torch.randperm(20_000).float()

    def step() -> list[Tensor]:
        order = scores.topk(1500).indices
        best = boxes[order]
        areas = (best[:, 2] - best[:, 0]) * (best[:, 3] - best[:, 1])
        low = torch.maximum(best[:, None, :2], best[:, :2])
        high = torch.minimum(best[:, None, 2:], best[:, 2:])
        sides = (high - low).clamp(min=0)
        shared = sides[..., 0] * sides[..., 1]
        overlaps = (shared / (areas[:, None] + areas - shared)).triu(1)
        return [order[overlaps.amax(0) <= 0.5]]

    return step


def block_quantisation() -> Step:
    """A weight to float8 with a scale for each tile of 128 by 128, and back."""
    weight = torch.randn(4096, 4096, dtype=torch.bfloat16)
    largest = torch.finfo(torch.float8_e4m3fn).max

    def step() -> list[Tensor]:
        tiles = weight.view(32, 128, 32, 128)
        scale = tiles.abs().amax((1, 3), keepdim=True).float().clamp(min=1e-12) / largest
        quantised = (tiles / scale).clamp(-largest, largest).to(torch.float8_e4m3fn)
        return [quantised.view(torch.uint8), (quantised.float() * scale).to(weight.dtype)]

    return step


def top_20() -> Step:
    """A recommender's recall: score every item for some users, except what they have seen."""
    users, items = torch.randn(1024, 32), torch.randn(20_000, 32)
    seen, held_out = popular_ids(len(items), len(users), 50), popular_ids(len(items), len(users), 5)

    def step() -> list[Tensor]:
        scores = (users @ items.t()).scatter_(1, seen, -torch.inf)
        values, best = scores.topk(20)
        return [values, (best.unsqueeze(2) == held_out.unsqueeze(1)).any(1).float().mean()]

    return step


PROGRAMS = (
    drop_in(undirected, "make 1M edges undirected, and filter them", 4),
    drop_in(voxel_pooling, "pool 1M points by their distinct voxels", 3),
    drop_in(box_suppression, "overlaps among the best 1,500 boxes", 2),
    drop_in(block_quantisation, "4096x4096 in tiles, and back", 2, tolerance=0),
    drop_in(top_20, "rank 20,000 items for 1,024 users", 1.4),
)
