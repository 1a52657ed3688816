"""Turning bten.pyg on and off, its functions, the graphs that it remembers, and compilers."""

import gc
import json
import pickle
import sys
import weakref
from itertools import product

import pytest
import torch
import torch_geometric
from torch.testing import assert_close
from torch_geometric import nn as gnn
from torch_geometric import utils

import bten
from bten import __main__ as command_line
from bten.pyg import _repeated_graphs
from harness import child
from harness.graph_layers import (
    EDGES,
    NODES,
    WIDTH,
    assert_same_on_and_off,
    features,
    fused,
    fused_calls,
    graph,
    operators_of,
    results_of,
    seeded_and_unfused,  # noqa: F401
)
from harness.planting import planted
from harness.profiling import bten_operators_called


def _gcn():
    return gnn.GCNConv(WIDTH, WIDTH).double(), features(), graph()


def test_importing_bten_does_not_import_torch_geometric():
    script = "import sys, bten; bten.pyg.disable(); print('torch_geometric' in sys.modules)"
    assert child.output_of("-c", script) == "False\n"


def test_disable_gives_back_the_same_operators_and_code():
    program, code, names = _gcn(), utils.scatter.__code__, set(utils.scatter.__globals__)
    before = operators_of(*program)
    bten.pyg.enable()
    bten.pyg.enable()
    assert "bten::gather_reduce" in operators_of(*program)
    bten.pyg.disable()
    assert operators_of(*program) == before
    assert (utils.scatter.__code__, set(utils.scatter.__globals__)) == (code, names)


@pytest.mark.parametrize("version", ["2.5.3", "2.80.0", "3.0.0"])
def test_an_unknown_release_warns_and_runs_unfused(version, monkeypatch):
    program = _gcn()
    before = operators_of(*program)
    monkeypatch.setattr(torch_geometric, "__version__", version)
    with pytest.warns(RuntimeWarning, match=f"but not {version}, so its layers run unfused"):
        bten.pyg.enable()
    assert operators_of(*program) == before


def test_a_layer_is_pickled_without_bten():
    layer, x, edges = _gcn()
    with fused():
        want, saved = layer(x, edges), pickle.dumps(layer)
    assert b"bten" not in saved
    assert_close(pickle.loads(saved)(x, edges), want)


@pytest.mark.parametrize("reduce", ["sum", "add", "mean", "max", "min", "amax", "mul", "any"])
@pytest.mark.parametrize(("dim", "size"), [(0, None), (1, NODES), (-1, NODES + 3)])
def test_scatter(reduce, dim, size):
    sizes = [3, 3, 3]
    sizes[dim] = EDGES
    program = utils.scatter, features(*sizes), graph()[1], dim, size, reduce
    assert_same_on_and_off(*program)
    is_on_bten = any(name.startswith("bten::") for name in fused_calls(*program))
    assert is_on_bten == (reduce not in ("mul", "any"))


def test_scatter_of_integers():
    assert_same_on_and_off(utils.scatter, torch.arange(EDGES), graph()[1], 0, None, "mean")


@pytest.mark.parametrize("dim", [0, 1, -1])
def test_softmax_which_may_then_be_overwritten(dim):
    sizes = [3, 3, 3]
    sizes[dim] = EDGES
    index = graph()[1]
    program = lambda x: utils.softmax(x, index, dim=dim).mul_(2), features(*sizes)
    assert_same_on_and_off(*program)
    assert "bten::scatter_softmax" in fused_calls(*program)


def test_softmax_by_offsets():
    assert_same_on_and_off(utils.softmax, features(), None, torch.tensor([0, 4, 4, NODES]))


@pytest.mark.parametrize("dtype", [None, torch.float64, torch.int64])
def test_degree(dtype):
    assert_same_on_and_off(utils.degree, graph()[1], NODES, dtype)


@pytest.mark.parametrize("pool", [gnn.global_add_pool, gnn.global_mean_pool, gnn.global_max_pool])
def test_pooling(pool):
    program = pool, features(), torch.arange(NODES) // 4
    assert_same_on_and_off(*program)
    assert any(name.startswith("bten::") for name in fused_calls(*program))


@pytest.mark.parametrize("sigmoid", [True, False])
@pytest.mark.parametrize("first", [0, -1])
def test_the_decoder_with_any_index_that_it_took(sigmoid, first):
    edges = graph()
    edges[0, 0] = first

    def decode_and_overwrite(z):
        z = z.clone()
        return gnn.InnerProductDecoder()(z, edges, sigmoid), z.mul_(2)

    assert_same_on_and_off(decode_and_overwrite, features())


def test_a_float16_mean_of_80000_halves():
    halves = torch.full((80_000, 1), 0.5, dtype=torch.float16)
    zeros = torch.zeros(80_000, dtype=torch.long)
    edges = torch.stack([torch.arange(80_000), zeros])
    means = (
        lambda: utils.scatter(halves, zeros, reduce="mean"),
        lambda: gnn.global_mean_pool(halves, zeros),
        lambda: gnn.SimpleConv("mean")(halves, edges),
    )
    assert [mean()[0].item() == 0.5 for mean in means] == [False] * 3
    with fused():
        assert [mean()[0].item() for mean in means] == [0.5] * 3


_TAKE_INDICES = {
    "GCN": lambda x, edges: gnn.GCNConv(WIDTH, WIDTH).double()(x, edges),
    "SAGE": lambda x, edges: gnn.SAGEConv(WIDTH, WIDTH, aggr="max").double()(x, edges),
    "GAT": lambda x, edges: gnn.GATConv(WIDTH, WIDTH).double()(x, edges),
    "scatter": lambda x, edges: utils.scatter(features(2 * EDGES), edges.flatten(), 0, NODES),
    "softmax": lambda x, edges: utils.softmax(features(2 * EDGES), edges.flatten(), None, NODES),
    "decoder": lambda x, edges: gnn.InnerProductDecoder()(x, edges),
}


@pytest.mark.parametrize("name", _TAKE_INDICES)
@pytest.mark.parametrize(("end", "bad"), [(0, NODES), (1, NODES), (0, -NODES - 1), (1, -NODES - 1)])
def test_a_bad_index_raises_what_it_did(name, end, bad):
    x, edges = features(), graph()
    edges[end, 7] = bad
    with pytest.raises((IndexError, RuntimeError, ValueError)) as before:
        _TAKE_INDICES[name](x, edges)
    with fused(), pytest.raises(before.type) as after:
        _TAKE_INDICES[name](x, edges)
    assert str(after.value) == str(before.value)


@pytest.mark.parametrize("cls", [gnn.GCNConv, gnn.SAGEConv, gnn.GATConv])
def test_a_graph_rewritten_through_numpy(cls):
    layer, x, edges = cls(WIDTH, WIDTH).double(), features(), graph()
    rewritten = edges.clone()
    rewritten[:, -1] = torch.tensor([0, NODES - 1])
    want = results_of(layer, x, rewritten)
    with fused():
        results_of(layer, x, edges)
        edges.numpy()[:] = rewritten.numpy()
        assert_close(results_of(layer, x, edges), want)
        edges.numpy()[0, 3] = NODES
        with pytest.raises((IndexError, RuntimeError)):
            layer(x, edges)


def test_weights_rewritten_through_numpy():
    layer, x, edges = _gcn()
    weights = torch.ones(EDGES, dtype=torch.float64)
    want = layer(x, edges, weights * torch.arange(EDGES))
    with fused():
        layer(x, edges, weights)
        weights.numpy()[:] = range(EDGES)
        assert_close(layer(x, edges, weights), want)


def test_other_views_of_a_remembered_graph():
    layer, x, edges = _gcn()
    views = edges, edges[:, :50], edges[:, 50:100], edges[:, :100:2], edges.view(-1, 2).t(), edges
    assert_same_on_and_off(lambda x: [layer(x, view) for view in views], x)


def test_a_graph_is_normalised_once():
    layer, x, edges = _gcn()
    with fused():
        sums_degrees = [
            "index_add" in bten_operators_called(lambda: layer(x, edges)) for _ in range(2)
        ]
    assert sums_degrees == [True, False]


def test_what_is_kept_goes_with_the_graph_or_with_disable():
    layer, x, _ = _gcn()

    def normalised(edges):
        layer(x, edges)
        return weakref.ref(next(reversed(_repeated_graphs._entries.values())).edge_index)

    with fused():
        graphs = [graph() for _ in range(20)]
        kept = list(map(normalised, graphs))
        assert [each() is not None for each in kept] == [False] * 4 + [True] * 16
        del graphs[:-1]
        gc.collect()
        assert [each() is not None for each in kept] == [False] * 19 + [True]
    assert kept[-1]() is None


def test_training_after_inference_mode():
    program = layer, x, edges = _gcn()
    want = results_of(*program)
    with fused():
        with torch.inference_mode():
            layer(x, edges)
        assert_close(results_of(*program), want)


def test_attention_weights_are_the_callers_own():
    layer, x, edges = gnn.GATConv(WIDTH, WIDTH).double(), features(), graph()
    want = layer(x, edges)
    with fused():
        layer(x, edges, return_attention_weights=True)[1][0].zero_()
        assert_close(layer(x, edges), want)


def test_compiling_before_while_and_after_it_is_enabled():
    layer, x, edges = gnn.SAGEConv(WIDTH, WIDTH).double(), features(), graph()
    want = results_of(layer, x, edges)
    for switch in (bten.pyg.disable, bten.pyg.enable, bten.pyg.disable):
        switch()
        torch.compiler.reset()
        compiled = torch.compile(layer, backend="eager", fullgraph=True)
        assert_close(results_of(compiled, x, edges), want)


@pytest.mark.parametrize("cls", [gnn.GCNConv, pytest.param(gnn.GATConv, marks=pytest.mark.full)])
def test_compiling_a_layer_that_rewrites_its_graph(cls):
    layer, x, edges = cls(WIDTH, WIDTH).double(), features(), graph()
    want = results_of(layer, x, edges)
    torch.compiler.reset()
    with fused():
        assert_close(results_of(torch.compile(layer, backend="eager"), x, edges), want)


@pytest.mark.filterwarnings("ignore:.*torch.jit", "ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize(
    ("cls", "convert"),
    [*product([gnn.GCNConv, gnn.SAGEConv], ["script", "trace"]), (gnn.GATConv, "trace")],
)
def test_torchscript_gets_torch_geometrics_own_code(cls, convert):
    layer, x, edges = cls(WIDTH, WIDTH).double(), features(), graph()
    want = layer(x, edges)
    with fused():
        module = (
            torch.jit.script(layer) if convert == "script" else torch.jit.trace(layer, (x, edges))
        )
        assert_close(module(x, edges), want)
    assert "bten::" not in str(module.inlined_graph)


_TRAINS = """
import torch
from torch_geometric import nn

torch.manual_seed(0)
x, edges = torch.randn(50, 16, requires_grad=True), torch.randint(50, (2, 400))
z = nn.GATConv(16, 8, heads=2)(x, edges)
pooled = nn.global_mean_pool(z, torch.arange(50) // 10)
(nn.InnerProductDecoder()(z, edges).sum() + pooled.sum()).backward()
"""


@pytest.fixture
def command(monkeypatch, tmp_path):
    """Run the command line on a small training script, in this process."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "argv", [])
    (tmp_path / "train.py").write_text(_TRAINS)
    yield lambda line: command_line.main([*line.split(), "train.py"])
    bten.disable()


@pytest.mark.parametrize(("line", "is_fused"), [("run", False), ("run --pyg", True)])
def test_run(line, is_fused, command):
    statuses = []
    called = bten_operators_called(lambda: statuses.append(command(line)))
    assert (statuses, "gather_reduce" in called) == ([0], is_fused)


@pytest.mark.parametrize("name", ["run", "audit"])
def test_the_flag_says_that_torch_geometric_is_missing(name, command, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "torch_geometric", None)
    with pytest.raises(SystemExit, match="2"):
        command(f"{name} --pyg")
    assert "--pyg: bten.pyg needs torch_geometric (pip install" in capsys.readouterr().err


def test_the_audit_compares_the_fused_calls(command, tmp_path):
    assert command("audit --pyg --json report.json") == 0
    operators = json.loads((tmp_path / "report.json").read_text())["operators"]
    calls = {name: totals["calls"] for name, totals in operators.items()}
    assert calls.items() >= {"gather_reduce": 4, "gather_dot": 2, "scatter_softmax": 1}.items()


@pytest.mark.parametrize("op", ["gather_reduce", "gather_dot", "scatter_softmax", "index_reduce"])
def test_the_audit_finds_a_wrong_fused_kernel(op, command, tmp_path):
    with planted(op, lambda right, *arguments: right(*arguments) * 1.01):
        assert command("audit --pyg --json report.json --save saved") == 1
        finding = json.loads((tmp_path / "report.json").read_text())["mismatches"][0]
        assert not bten.replay(finding["saved"]).ok
    assert (finding["operator"], finding["line"]["file"]) == (op, str(tmp_path / "train.py"))
    assert bten.replay(finding["saved"]).ok


def test_a_torch_geometric_that_does_not_suit_torch_is_named(monkeypatch, tmp_path):
    (tmp_path / "torch_geometric.py").write_text("import torch; torch.removed_long_ago")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "torch_geometric")
    with pytest.raises(ImportError, match=r"does not import under this release.*removed_long_ago"):
        bten.pyg.enable()
