"""A user's layers under bten.pyg, and everything that needs to see their messages."""

import pytest
import torch
from torch import Tensor
from torch.testing import assert_close
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.nn import GCN, GCNConv, MessagePassing, SAGEConv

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

# Each is the body of `message(self, x_i, x_j, w)`, where `w` is a column of weights.
_FUSED = [
    "return x_j",
    "return x_i",
    "return w * x_j",
    "return x_j * w",
    "return torch.mul(w, x_j)",
    "return x_j.mul(w)",
    "return 0.5 * x_j",
    "return w * (x_j * 2)",
    "return self.scale * x_j",
    "return self.scale[0].float() * x_j",
    "return w.float() * x_j",
    "return w.expand(-1, x_j.size(1)) * x_j",
    "return x_j if w is None else w.view(-1, 1) * x_j",
    "y = x_j; return w * y",
    "return x_i.sigmoid() * x_j",
]
_UNFUSED = [
    "return x_j - x_i",
    "return x_j * w * w",
    "return x_j / (1 + w * w)",
    "return (w * x_j).relu()",
    "return torch.cat([x_i, x_j], 1)",
    "return x_j[:, :3]",
    "return (w > 0) * x_j",
    "return w * x_j if isinstance(x_j, torch.Tensor) else None",
    "return w * x_j + x_j.sum()",
    "return x_j.norm(dim=1, keepdim=True) * x_j",
    "x_j.mul_(2); return x_j",
    "x_j += 1; return x_j",
    "x_j.data.fill_(2); return w * x_j",
    "y = w.clone(); z = y.detach() * 2; y[0] = 0; return z * x_j",
    "self.seen = x_j; return x_j",
    "m = w * x_j; x_j.register_hook(torch.tanh); return m",
    "return (lambda: x_j)()",
    "with torch.no_grad(): return w * x_j",
]


def _typed_at_a_prompt(body, **settings):
    """With no source for torch_geometric to read, it takes its general `propagate`."""
    names = {"torch": torch, "MessagePassing": MessagePassing, "__name__": __name__}
    source = f"""
class Prompt(MessagePassing):
    def forward(self, x, edges, w):
        return self.propagate(edges, x=x, w=w)
    def message(self, x_i, x_j, w):
        {body}
"""
    exec(source, names)
    layer = names["Prompt"](**settings)
    layer.scale = torch.nn.Parameter(features(WIDTH))
    return layer


@pytest.mark.parametrize("body", _FUSED + _UNFUSED)
def test_a_message_gives_the_same_and_is_fused_if_it_can_be(body):
    program = _typed_at_a_prompt(body), features(), graph(), features(EDGES, 1)
    assert_same_on_and_off(*program, atol=1e-5, rtol=1e-5)
    assert runs_fused(*program) == (body in _FUSED)


class Scaled(MessagePassing):
    def forward(self, x, edges, scale):
        return self.propagate(edges, x=x, scale=scale)

    def message(self, x_j, scale):
        return scale * x_j


def test_a_weight_for_each_feature_is_not_repeated_for_each_edge():
    program = Scaled(), features(), graph(), features(WIDTH)
    with fused():
        assert largest_allocation(lambda: results_of(*program)) < EDGES * WIDTH * 8 // 2


def test_a_learned_weight_for_each_feature_ignores_nodes_without_edges():
    x, edges = features().detach(), graph(NODES - 1)
    x[-1] = torch.nan
    assert_same_on_and_off(Scaled(), x, edges, features(WIDTH))
    assert runs_fused(Scaled(), x, edges, features(WIDTH))


def test_a_learned_weight_for_each_feature_allows_a_residual_in_place():
    def residual(x, edges, scale):
        x = x.clone()
        x += Scaled()(x, edges, scale)
        return x

    assert_same_on_and_off(residual, features(), graph(), features(WIDTH))


def test_weights_overwritten_after_the_product_in_inference_mode():
    layer = _typed_at_a_prompt("m = w * x_j; self.gate(w); return m")
    layer.gate = torch.nn.ReLU(inplace=True)
    with torch.inference_mode():
        x, edges, w = features().detach(), graph(), features(EDGES, 1).detach()
        want = layer(x, edges, w.clone())
        with fused():
            assert_close(layer(x, edges, w.clone()), want)


class Weighted(MessagePassing):
    def forward(self, x, edges, w):
        # propagate_type: (x: Tensor, w: Tensor)
        return self.propagate(edges, x=x, w=w)

    def message(self, x_j: Tensor, w: Tensor) -> Tensor:
        return w * x_j


class OwnAggregate(Weighted):
    def aggregate(self, inputs: Tensor, index: Tensor, dim_size: int) -> Tensor:
        return super().aggregate(torch.tanh(inputs), index, None, dim_size)


class UpdateReadsRows(Weighted):
    def update(self, inputs: Tensor, x_j: Tensor) -> Tensor:
        return inputs + torch.sum(x_j)


def _weighted(cls=Weighted, **settings):
    return cls(**settings), features(), graph(), features(EDGES, 1)


@pytest.mark.parametrize("aggr", ["sum", "add", "mean", "max", "min", "mul", "std", ["sum", "max"]])
def test_each_aggregation(aggr):
    program = _weighted(aggr=aggr)
    assert_same_on_and_off(*program)
    assert runs_fused(*program) == (aggr in ("sum", "add", "mean", "max", "min"))


@pytest.mark.parametrize("cls", [OwnAggregate, UpdateReadsRows])
def test_other_methods_that_read_the_rows_get_them(cls):
    assert_same_on_and_off(*_weighted(cls))
    assert not runs_fused(*_weighted(cls))


def test_a_class_first_used_while_enabled_is_fused():
    class Late(Weighted):
        pass

    assert runs_fused(lambda: Late()(features(), graph(), features(EDGES, 1)))
    assert "collect" in vars(Late)


@pytest.mark.parametrize("aggr", ["sum", "mean", "max"])
def test_the_features_may_be_overwritten_before_backward(aggr):
    layer = Weighted(aggr=aggr)

    def residual(x, edges, w):
        x = x.clone()
        x += layer(x, edges, w)
        return x

    assert_same_on_and_off(residual, features(), graph(), features(EDGES, 1))


def test_features_overwritten_before_they_are_read_raise():
    x = features().detach()
    layer = _typed_at_a_prompt("self.spoil(); return x_j")
    layer.spoil = x.zero_
    with fused(), pytest.raises(RuntimeError, match="has overwritten the layer's features"):
        layer(x, graph(), None)


_HOOKS = {
    "message": lambda layer: layer.register_message_forward_hook,
    "before message": lambda layer: layer.register_message_forward_pre_hook,
    "aggregate": lambda layer: layer.register_aggregate_forward_hook,
    "before aggregate": lambda layer: layer.register_aggregate_forward_pre_hook,
    "aggregation module": lambda layer: layer.aggr_module.register_forward_hook,
    "every module": lambda layer: torch.nn.modules.module.register_module_forward_hook,
}


@pytest.mark.parametrize("hook", _HOOKS)
def test_a_hook_sees_what_it_saw_before(hook):
    layer, x, edges, seen = GCNConv(WIDTH, WIDTH).double(), features(), graph(), []
    with _HOOKS[hook](layer)(lambda module, *values: seen.append(values)):
        layer(x, edges)
        want, seen[:] = seen[:], []
        assert not runs_fused(layer, x, edges)
    assert want
    assert_close(seen, want)
    assert runs_fused(layer, x, edges)


def test_a_hook_can_replace_the_messages():
    layer = SAGEConv(WIDTH, WIDTH).double()
    layer.register_message_forward_hook(lambda module, inputs, messages: messages.sin())
    assert_same_on_and_off(layer, features(), graph())


def test_a_hook_around_propagate_leaves_it_fused():
    layer = SAGEConv(WIDTH, WIDTH).double()
    layer.register_propagate_forward_hook(lambda module, inputs, result: result.sin())
    assert_same_on_and_off(layer, features(), graph())
    assert runs_fused(layer, features(), graph())


def test_an_explainer_finds_the_same_masks():
    x, edges = torch.randn(NODES, WIDTH), graph()
    explainer = Explainer(
        GCN(WIDTH, WIDTH, 2, out_channels=3),
        GNNExplainer(epochs=3),
        explanation_type="model",
        model_config={"mode": "regression", "task_level": "node", "return_type": "raw"},
        node_mask_type="attributes",
        edge_mask_type="object",
    )

    def masks():
        explanation = explainer(x, edges, index=0)
        assert explanation.edge_mask.any()
        return explanation.node_mask, explanation.edge_mask

    assert_same_on_and_off(masks)
