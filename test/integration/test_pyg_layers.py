"""torch_geometric's own layers, with bten.pyg on and off."""

import inspect

import pytest
import torch
from torch.nn import Linear
from torch_geometric import EdgeIndex, utils
from torch_geometric import nn as gnn
from torch_geometric.nn import conv

import bten
from harness.graph_layers import (
    EDGES,
    NODES,
    WIDTH,
    assert_same_on_and_off,
    features,
    fused,
    graph,
    results_of,
    runs_fused,
    seeded_and_unfused,  # noqa: F401
)
from harness.profiling import largest_allocation

_LAYERS = sorted(
    {
        cls.__name__
        for cls in vars(conv).values()
        if inspect.isclass(cls) and issubclass(cls, torch.nn.Module)
    }
    - {"MessagePassing"}
)
# By the package that each lacks here.
_CANNOT_RUN = {
    **dict.fromkeys(("CuGraphGATConv", "CuGraphRGCNConv", "CuGraphSAGEConv"), "pylibcugraphops"),
    **dict.fromkeys(("DynamicEdgeConv", "GravNetConv", "XConv", "SplineConv"), "pyg-lib"),
    "FusedGATConv": "dgNN",
    "PANConv": "torch-sparse",
}
_RELATION = ("node", "to", "node")

# What a layer takes, by the name of the parameter.
_SETTINGS = {
    **dict.fromkeys(("in_channels", "out_channels", "channels", "hidden_channels"), lambda: WIDTH),
    **dict.fromkeys(("K", "num_layers", "kernel_size", "filter_size", "k", "dim"), lambda: 2),
    **dict.fromkeys(("num_relations", "num_node_types", "num_edge_types"), lambda: 3),
    **dict.fromkeys(("edge_type_emb_dim", "edge_attr_emb_dim", "edge_dim"), lambda: WIDTH),
    **dict.fromkeys(("space_dimensions", "propagate_dimensions"), lambda: 3),
    **dict.fromkeys(("nn", "mlp_g"), lambda: Linear(WIDTH, WIDTH)),
    "mlp_h": lambda: Linear(WIDTH, 3),
    "mlp_f": lambda: Linear(WIDTH + 3, WIDTH),
    "alpha": lambda: 0.1,
    "first_aggr": lambda: True,
    "conv": lambda: conv.SAGEConv(WIDTH, WIDTH),
    "convs": lambda: {_RELATION: conv.SAGEConv(WIDTH, WIDTH)},
    "metadata": lambda: (["node"], [_RELATION]),
    "aggregators": lambda: ["sum", "mean", "max", "min", "std"],
    "scalers": lambda: ["identity", "amplification"],
    "deg": lambda: torch.arange(10),
}
_INPUTS = {
    **dict.fromkeys(("x", "x_0"), features),
    **dict.fromkeys(("edge_index", "hyperedge_index", "pos_edge_index", "neg_edge_index"), graph),
    **dict.fromkeys(("pos", "normal"), lambda: features(NODES, 3)),
    "x_dict": lambda: {"node": features()},
    "edge_index_dict": lambda: {_RELATION: graph()},
    "node_type": lambda: torch.randint(3, (NODES,)),
    "edge_type": lambda: torch.randint(3, (EDGES,)),
    "edge_attr": lambda: features(EDGES, WIDTH),
    "edge_weight": lambda: torch.rand(EDGES, dtype=torch.float64).add(0.5).requires_grad_(),
}
_OWN_SETTINGS = {
    "CGConv": {"dim": WIDTH},
    "EdgeConv": {"nn": lambda: Linear(2 * WIDTH, WIDTH)},
    "FusedGATConv": {"in_channels": WIDTH, "out_channels": WIDTH, "add_self_loops": False},
    "FAConv": {"normalize": False},
    "GeneralConv": {"in_edge_channels": WIDTH},
    "GMMConv": {"dim": WIDTH},
    "NNConv": {"nn": lambda: Linear(WIDTH, WIDTH * WIDTH)},
    **{
        name: {"edge_dim": WIDTH, "heads": 2}
        for name in ("GATConv", "GATv2Conv", "TransformerConv", "RGATConv")
    },
    **{name: {"edge_dim": WIDTH} for name in ("PNAConv", "ResGatedGraphConv")},
}
_OWN_INPUTS = {
    "DNAConv": lambda: (features(NODES, 3, WIDTH), graph()),
    "HeteroConv": lambda: (_INPUTS["x_dict"](), _INPUTS["edge_index_dict"]()),
    "MeshCNNConv": lambda: (
        features(),
        torch.stack([torch.arange(NODES).repeat_interleave(4), torch.randint(NODES, (4 * NODES,))]),
    ),
    "SuperGATConv": lambda: (features(), graph(), graph()),
    "WLConv": lambda: (torch.randint(3, (NODES,)), graph()),
}


def _layer(name):
    cls = getattr(conv, name)
    settings = {
        each.name: _SETTINGS[each.name]
        for each in inspect.signature(cls).parameters.values()
        if each.default is each.empty and each.kind is each.POSITIONAL_OR_KEYWORD
    } | _OWN_SETTINGS.get(name, {})
    return cls(**{key: v() if callable(v) else v for key, v in settings.items()}).double()


def _inputs(name, layer):
    """As many of `forward`'s arguments as there are makers for."""
    if name in _OWN_INPUTS:
        return _OWN_INPUTS[name]()
    inputs = []
    for parameter in inspect.signature(layer.forward).parameters:
        if parameter not in _INPUTS:
            break
        inputs.append(_INPUTS[parameter]())
    return inputs


@pytest.mark.parametrize("name", [name for name in _LAYERS if name not in _CANNOT_RUN])
def test_every_layer_gives_the_same_outputs_and_gradients(name):
    layer = _layer(name)
    assert_same_on_and_off(layer, *_inputs(name, layer))


@pytest.mark.parametrize(("name", "package"), _CANNOT_RUN.items())
def test_the_layers_left_out_lack_a_package(name, package):
    with pytest.raises(ImportError, match=package):
        layer = _layer(name)
        layer(*_inputs(name, layer))


_FUSED = {
    "GCN": lambda width: conv.GCNConv(width, width),
    "SAGE mean": lambda width: conv.SAGEConv(width, width),
    "SAGE max": lambda width: conv.SAGEConv(width, width, aggr="max"),
    "SAGE min": lambda width: conv.SAGEConv(width, width, aggr="min"),
    "GIN": lambda width: conv.GINConv(Linear(width, width)),
    "GraphConv": lambda width: conv.GraphConv(width, width),
    "GAT": lambda width: conv.GATConv(width, width // 2, heads=2, dropout=0.5),
    "LGConv": lambda width: conv.LGConv(),
    "APPNP": lambda width: conv.APPNP(K=3, alpha=0.1, dropout=0.5),
    "SGConv": lambda width: conv.SGConv(width, width, K=2),
    "ChebConv": lambda width: conv.ChebConv(width, width, K=3),
    "ARMAConv": lambda width: conv.ARMAConv(width, width),
}


def _holds_edge_rows(function, *inputs):
    """For 64 float64 features on `graph()`, forward or backward."""
    return largest_allocation(lambda: results_of(function, *inputs)) >= EDGES * 64 * 8 // 2


@pytest.mark.parametrize("name", _FUSED)
def test_a_fused_layer_allocates_no_row_for_each_edge(name):
    x, edges = features(NODES, 64), graph()
    layer = _FUSED[name](64).double().requires_grad_(False)  # a weight's gradient is as large
    assert _holds_edge_rows(layer, x, edges)
    with fused():
        assert not _holds_edge_rows(layer, x, edges)


def test_light_gcn_and_the_decoder_allocate_no_row_for_each_edge():
    edges = graph()
    programs = [
        (gnn.LightGCN(NODES, 64, num_layers=2).double(), edges),
        (gnn.InnerProductDecoder(), features(NODES, 64), edges),
    ]
    for program in programs:
        assert_same_on_and_off(*program)
        assert _holds_edge_rows(*program)
        with fused():
            assert not _holds_edge_rows(*program)


@pytest.mark.parametrize("name", _FUSED)
def test_a_fused_layer_with_the_drop_in_and_without(name):
    layer, x, edges = _FUSED[name](WIDTH).double(), features(), graph()
    want = results_of(layer, x, edges)
    with fused():
        alone = results_of(layer, x, edges)
        with bten.enabled():
            together = results_of(layer, x, edges)
    torch.testing.assert_close([alone, together], [want, want])


@pytest.mark.parametrize("name", ["SAGE mean", "SAGE max", "GIN", "GraphConv", "GAT"])
@pytest.mark.parametrize(("sources", "targets"), [(NODES, 5), (5, NODES)])
def test_bipartite_graphs(name, sources, targets):
    layer, edges = _FUSED[name](WIDTH).double(), graph(sources, targets)
    pair = features(sources, WIDTH), features(targets, WIDTH)
    assert_same_on_and_off(layer, pair, edges)
    assert runs_fused(layer, pair, edges)
    assert_same_on_and_off(lambda x: layer((x, None), edges, size=(sources, targets)), pair[0])


@pytest.mark.parametrize("cls", [conv.GCNConv, conv.SAGEConv, conv.GATConv])
def test_flow_from_target_to_source(cls):
    program = cls(WIDTH, WIDTH, flow="target_to_source").double(), features(), graph()
    assert_same_on_and_off(*program)
    assert runs_fused(*program)


_FORMS = {
    "strided": lambda edges: edges.t().contiguous().t(),
    "empty": lambda edges: edges[:, :0],
    "one edge": lambda edges: edges[:, :1],
    "EdgeIndex": lambda edges: EdgeIndex(edges, sparse_size=(NODES, NODES)),
    "sorted": lambda edges: EdgeIndex(edges, sparse_size=(NODES, NODES)).sort_by("col")[0],
    "sparse": lambda edges: utils.to_torch_csr_tensor(edges, size=NODES).double(),
}


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("form", _FORMS)
@pytest.mark.parametrize("name", ["GCN", "SAGE mean", "GAT"])
def test_every_form_of_graph(name, form):
    assert_same_on_and_off(_FUSED[name](WIDTH).double(), features(), _FORMS[form](graph()))


@pytest.mark.parametrize("name", ["GCN", "SAGE mean", "SAGE max", "GAT"])
def test_int32_edges_give_what_int64_edges_do(name):
    """aten is no reference here: its gradient of a scatter by an expanded int32 index is wrong."""
    layer, x, edges = _FUSED[name](WIDTH).double(), features(), graph()
    want = results_of(layer, x, edges)
    with fused():
        torch.testing.assert_close(results_of(layer, x, edges.int()), want)


def test_a_batch_of_features_on_one_graph():
    program = conv.GCNConv(WIDTH, WIDTH).double(), features(3, NODES, WIDTH), graph()
    assert_same_on_and_off(*program)
    assert runs_fused(*program)


def test_decomposed_layers():
    program = conv.GCNConv(WIDTH, WIDTH, decomposed_layers=2).double(), features(), graph()
    assert_same_on_and_off(*program)
    assert runs_fused(*program)


@pytest.mark.parametrize("name", ["GCN", "SAGE max", "GAT"])
def test_second_derivatives(name):
    layer, edges = _FUSED[name](WIDTH).double(), graph()

    def gradient(x):
        return torch.autograd.grad(layer(x, edges).square().sum(), x, create_graph=True)

    assert_same_on_and_off(gradient, features())


@pytest.mark.filterwarnings("ignore:There is a performance drop")
@pytest.mark.parametrize("name", ["GCN", "SAGE mean", "GAT"])
def test_vmap(name):
    layer, edges = _FUSED[name](WIDTH).double().eval(), graph()
    assert_same_on_and_off(torch.vmap(lambda x: layer(x, edges)), features(3, NODES, WIDTH))


@pytest.mark.parametrize("name", ["GCN", "SAGE mean", "GAT"])
def test_autocast_keeps_its_dtypes(name):
    layer, x, edges = _FUSED[name](WIDTH), torch.randn(NODES, WIDTH), graph()
    with torch.autocast("cpu", torch.bfloat16), torch.no_grad():
        assert_same_on_and_off(layer, x, edges, atol=0.05, rtol=0.05)


def test_a_model_made_heterogeneous():
    model = gnn.to_hetero(gnn.GraphSAGE(WIDTH, WIDTH, 2), _SETTINGS["metadata"]()).double()
    program = model, _INPUTS["x_dict"](), _INPUTS["edge_index_dict"]()
    assert_same_on_and_off(*program)
    assert runs_fused(*program)
