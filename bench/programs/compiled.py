"""Programs that set the "bten" backend beside plain Inductor, or beside the eager drop-in."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch_geometric import nn as gnn

import bten

from .data import edge_ends, popular_ids
from .graphs import CLASSES, FEATURES, HIDDEN, SMALL, undirected_graph
from .program import Program, Side, Step, compiled, training


def masks_and_scatters(backend: str) -> Step:
    """Fill in missing readings, then total the valid ones by sensor and by hour."""
    count, sensors, hours = 2_000_000, 10_000, 24 * 7
    readings, estimates = torch.randn(2, count)
    missing, sensor = torch.rand(count) < 0.3, popular_ids(sensors, count)
    hour = torch.randint(hours, (count,))

    @torch.compile(backend=backend, fullgraph=True)
    def step() -> list[Tensor]:
        filled = readings.masked_scatter(missing, estimates)
        is_outlier = filled.abs() > 2
        energy = filled.masked_fill(is_outlier, 0).square()
        by_sensor = torch.zeros(sensors).index_add(0, sensor, energy)
        by_hour = torch.zeros(hours).scatter_add(0, hour, energy)
        return [by_sensor, by_hour, filled[is_outlier]]

    return step


class _MessagePassing(nn.Module):
    """A graph convolution over learned node embeddings."""

    def __init__(self, nodes: int, width: int, classes: int) -> None:
        super().__init__()
        self.embedding, self.head = nn.Embedding(nodes, width), nn.Linear(width, classes)

    def forward(self, source: Tensor, target: Tensor, weight: Tensor) -> Tensor:
        messages = self.embedding(source) * weight
        pooled = torch.zeros_like(self.embedding.weight).index_add(0, target, messages)
        logits: Tensor = self.head(pooled.relu())
        return logits


def _classification(model: nn.Module, backend: str | None, labels: Tensor, *inputs: Tensor) -> Step:
    forward = torch.compile(model, backend=backend, fullgraph=True) if backend else model
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    return training(model, optimizer, lambda: cross_entropy(forward(*inputs), labels))


def message_passing(backend: str) -> Step:
    nodes, edges, classes = 35_000, 500_000, 40
    ends = edge_ends(nodes, edges)
    model, labels = _MessagePassing(nodes, 64, classes), torch.randint(classes, (nodes,))
    return _classification(model, backend, labels, *ends, torch.rand(edges, 1))


def dense(backend: str) -> Step:
    batch, width = 1024, 256
    model = nn.Sequential(
        nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
    )
    labels = torch.randint(width, (batch,))
    return _classification(model, backend, labels, torch.randn(batch, width))


def _node_classification(network: Any, backend: str | None) -> Step:
    """There is no dropout, for which Inductor would draw other numbers than eager does."""
    x, edge_index = undirected_graph(*SMALL)
    model, labels = network(FEATURES, HIDDEN, 2, CLASSES), torch.randint(CLASSES, (len(x),))
    return _classification(model, backend, labels, x, edge_index)


def compiled_gcn(backend: str | None) -> Step:
    return _node_classification(gnn.GCN, backend)


def compiled_sage(backend: str | None) -> Step:
    return _node_classification(gnn.GraphSAGE, backend)


def _over_drop_in(build: Callable[[str | None], Step], target: float) -> Program:
    sides = Side(lambda: build(None), [bten.enable]), Side(lambda: build("bten"), [bten.enable])
    return Program(build.__name__, "train 2 layers, over the eager drop-in", *sides, target, 1e-4)


PROGRAMS = (
    compiled(masks_and_scatters, "clean and total 2M readings", 1.5),
    compiled(message_passing, "train 1 layer, 500k edges", 1),
    compiled(dense, "train a feed-forward block", 1),
    _over_drop_in(compiled_gcn, 1.5),
    _over_drop_in(compiled_sage, 1.3),
)
