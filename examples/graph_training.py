"""Trains a graph network to find the communities of a random graph, with fused message passing."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

import bten

NODES, EDGES, COMMUNITIES, FEATURES = 20_000, 400_000, 8, 32

torch.manual_seed(0)
community = torch.arange(NODES) % COMMUNITIES
# Most edges stay within a community, and a node's own features say little about it.
src = torch.randint(NODES, (EDGES,))
within = torch.randint(NODES // COMMUNITIES, (EDGES,)) * COMMUNITIES + community[src]
dst = torch.where(torch.rand(EDGES) < 0.7, within, torch.randint(NODES, (EDGES,)))
features = torch.randn(NODES, FEATURES) + 0.15 * torch.randn(COMMUNITIES, FEATURES)[community]
is_labelled = torch.rand(NODES) < 0.2

first, second = nn.Linear(FEATURES, 32), nn.Linear(32, COMMUNITIES)
optimizer = torch.optim.Adam([*first.parameters(), *second.parameters()], lr=0.05)


def mean_of_neighbours(x: Tensor) -> Tensor:
    return bten.gather_reduce(x, src, dst, size=NODES, reduce="mean")


for _ in range(20):
    optimizer.zero_grad()
    scores = mean_of_neighbours(second(mean_of_neighbours(first(features)).relu()))
    cross_entropy(scores[is_labelled], community[is_labelled]).backward()
    optimizer.step()

accuracy = (scores.argmax(1) == community)[~is_labelled].float().mean()
print(f"Accuracy on the unlabelled nodes: {accuracy:.2f}")
