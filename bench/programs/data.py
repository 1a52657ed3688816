"""Synthetic data with the skew of real data."""

import torch
from torch import Tensor


def popular_ids(population: int, *shape: int) -> Tensor:
    """Ids of which a scattered tenth of the population draws about half."""
    ranks = (torch.rand(shape) ** 3 * population).long().clamp(max=population - 1)
    return torch.randperm(population)[ranks]


def edge_ends(nodes: int, edges: int) -> tuple[Tensor, Tensor]:
    """Sources and targets, in no order. Some of the targets are hubs."""
    return torch.randint(nodes, (edges,)), popular_ids(nodes, edges)
