"""Programs for `torch.compile`, to set the "bten" backend beside plain Inductor."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from .data import popular_ids
from .program import Step, compiled, training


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


def _classification(model: nn.Module, backend: str, labels: Tensor, *inputs: Tensor) -> Step:
    forward = torch.compile(model, backend=backend)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    return training(model, optimizer, lambda: cross_entropy(forward(*inputs), labels))


def message_passing(backend: str) -> Step:
    """Inductor fuses this gather and scatter, so here the swap has a price."""
    nodes, edges, classes = 35_000, 500_000, 40
    ends = torch.randint(nodes, (edges,)), popular_ids(nodes, edges)
    model, labels = _MessagePassing(nodes, 64, classes), torch.randint(classes, (nodes,))
    return _classification(model, backend, labels, *ends, torch.rand(edges, 1))


def dense(backend: str) -> Step:
    batch, width = 1024, 256
    model = nn.Sequential(
        nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
    )
    labels = torch.randint(width, (batch,))
    return _classification(model, backend, labels, torch.randn(batch, width))


PROGRAMS = (
    compiled(masks_and_scatters, "clean and total 2M readings", 1.5),
    compiled(message_passing, "train 1 layer, 500k edges", 1),
    compiled(dense, "train a feed-forward block", 1),
)
