"""Graph learning with torch_geometric."""

import warnings
from itertools import cycle
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch_geometric import nn as gnn
from torch_geometric import utils

from .data import edge_ends
from .program import Step, drop_in, training

FEATURES, HIDDEN, CLASSES = 128, 64, 40
LARGE = 170_000, 2_300_000  # nodes and edges, to take parts of
SMALL = 35_000, 500_000  # to train on whole


def undirected_graph(nodes: int, edges: int) -> tuple[Tensor, Tensor]:
    """Node features, and the sorted edges of an undirected graph with hubs."""
    pairs = torch.stack(edge_ends(nodes, edges // 2))
    return torch.randn(nodes, FEATURES), utils.to_undirected(pairs, num_nodes=nodes)


def subgraph() -> Step:
    x, edge_index = undirected_graph(*LARGE)
    edge_attr = torch.randn(edge_index.size(1), 8)
    is_training = torch.rand(len(x)) < 0.5
    return lambda: utils.subgraph(is_training, edge_index, edge_attr, relabel_nodes=True)


def k_hop() -> Step:
    x, edge_index = undirected_graph(*LARGE)
    seeds = torch.randperm(len(x))[:256]

    def step() -> list[Tensor]:
        nodes, edges, seed_positions, _ = utils.k_hop_subgraph(
            seeds, 2, edge_index, relabel_nodes=True, num_nodes=len(x)
        )
        return [x[nodes], edges, seed_positions]

    return step


def link_prediction() -> Step:
    x, edge_index = undirected_graph(*SMALL)
    model = gnn.GAE(gnn.GCN(FEATURES, HIDDEN, num_layers=2, cached=True))
    links = edge_index[:, edge_index[0] < edge_index[1]]

    def loss() -> Tensor:
        non_links = torch.randint_like(links, len(x))
        value: Tensor = model.recon_loss(model.encode(x, edge_index), links, non_links)
        return value

    return training(model, torch.optim.Adam(model.parameters(), lr=0.01), loss)


def _node_classification(
    model: Any, size: tuple[int, int] = SMALL, as_matrix: bool = False
) -> Step:
    x, edge_index = undirected_graph(*size)
    if as_matrix:  # the graph is undirected, so this is its own transpose
        warnings.filterwarnings("ignore", "Sparse")  # that they are in beta, and unchecked
        edge_index = utils.to_torch_csr_tensor(edge_index, size=len(x))
    labels, is_training = torch.randint(CLASSES, (len(x),)), torch.rand(len(x)) < 0.5
    return training(
        model,
        torch.optim.Adam(model.parameters(), lr=0.01),
        lambda: cross_entropy(model(x, edge_index)[is_training], labels[is_training]),
    )


def gcn(as_matrix: bool = False) -> Step:
    return _node_classification(
        gnn.GCN(FEATURES, HIDDEN, 2, CLASSES, dropout=0.5), SMALL, as_matrix
    )


def graphsage(as_matrix: bool = False) -> Step:
    return _node_classification(
        gnn.GraphSAGE(FEATURES, HIDDEN, 2, CLASSES, dropout=0.5), SMALL, as_matrix
    )


def graphsage_max(as_matrix: bool = False) -> Step:
    model = gnn.GraphSAGE(FEATURES, HIDDEN, 2, CLASSES, dropout=0.5, aggr="max")
    return _node_classification(model, SMALL, as_matrix)


def gat() -> Step:
    first, last = gnn.GATConv(FEATURES, HIDDEN // 4, heads=4), gnn.GATConv(HIDDEN, CLASSES)
    layers = [(first, "x, edges -> x"), torch.nn.ELU(), torch.nn.Dropout(), (last, "x, edges -> x")]
    return _node_classification(gnn.Sequential("x, edges", layers))


def _mini_batch(graphs: int, nodes: int, edges: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Features, edges, each node's graph and each graph's label. The sizes are those of a graph."""
    first_nodes = torch.arange(graphs).repeat_interleave(edges // 2) * nodes
    pairs = first_nodes + torch.randint(nodes, (2, len(first_nodes)))
    return (
        torch.randn(graphs * nodes, HIDDEN),
        utils.to_undirected(pairs, num_nodes=graphs * nodes),
        torch.arange(graphs).repeat_interleave(nodes),
        torch.randint(CLASSES, (graphs,)),
    )


def gin() -> Step:
    batches = cycle([_mini_batch(graphs=128, nodes=40, edges=400) for _ in range(8)])
    model = torch.nn.ModuleList([gnn.GIN(HIDDEN, HIDDEN, 3), torch.nn.Linear(HIDDEN, CLASSES)])

    def loss() -> Tensor:
        x, edge_index, graph_of, labels = next(batches)
        # As from a loader, the edges are in new memory, so nothing about them is remembered.
        nodes = model[0](x, edge_index.clone())
        return cross_entropy(model[1](gnn.global_add_pool(nodes, graph_of.clone())), labels)

    return training(model, torch.optim.Adam(model.parameters(), lr=0.001), loss)


def gcn_of_20_edges_a_node() -> Step:
    return _node_classification(
        gnn.GCN(FEATURES, HIDDEN, 2, CLASSES, dropout=0.5), (25_000, 500_000)
    )


PROGRAMS = (
    drop_in(subgraph, "half the nodes of 2.3M edges", 3),
    drop_in(k_hop, "2 hops from 256 nodes, 2.3M edges", 3),
    drop_in(link_prediction, "train a graph autoencoder, 500k edges", 1.5),
    drop_in(gcn, "train 2 layers, 500k edges", 1.5),
    drop_in(graphsage, "train 2 layers, 500k edges", 1.5),
)
