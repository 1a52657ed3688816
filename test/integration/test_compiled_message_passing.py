"""backend="bten" fuses message passing. Most tests run the traced graphs as they are."""

from contextlib import nullcontext
from dataclasses import dataclass, field

import pytest
import torch
from torch._decomp import get_decompositions
from torch._dynamo import config as dynamo_config
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch.nn.functional import batch_norm, embedding
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import checkpoint

from bten._inductor.message_passing import fuse_message_passing
from harness.compiling import compile_afresh  # noqa: F401
from harness.profiling import bten_operators_called, largest_allocation
from harness.releases import PYG_CAN_BE_IMPORTED, WITHOUT_PYG

NODES, EDGES, WIDTH = 7, 53, 6
FUSED = {"gather_reduce", "gather_dot"}
# As under Inductor, `messages.new_zeros` does not keep the messages alive.
FACTORIES = get_decompositions([torch.ops.aten.new_zeros, torch.ops.aten.new_ones])


@dataclass
class Traced:
    """A backend that rewrites and traces as bten's does, and generates no code."""

    graphs: list = field(default_factory=list)

    def __call__(self, graph, inputs):
        def keep(module, _):
            self.graphs.append(module)
            return make_boxed_func(module)

        fuse_message_passing(graph)
        return aot_autograd(
            fw_compiler=keep, decompositions=FACTORIES, keep_inference_input_mutations=True
        )(graph, inputs)

    def nodes(self):
        return [node for module in self.graphs for node in module.graph.nodes]

    def fused(self):
        return {getattr(node.target, "_opname", None) for node in self.nodes()} & FUSED

    def largest_float_tensor(self):
        values = tree_leaves([node.meta.get("val") for node in self.nodes()])
        floats = [v for v in values if isinstance(v, torch.Tensor) and v.is_floating_point()]
        sizes = [v.untyped_storage().nbytes() // v.element_size() for v in floats]
        return max(size if isinstance(size, int) else size.node.hint for size in sizes)


def _graph(nodes=NODES, edges=EDGES, width=WIDTH, dtype=torch.float64):
    """Features, sources, targets and weights. The last node has no edge."""
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(nodes, width, generator=generator, dtype=dtype)
    i, j = torch.randint(nodes - 1, (2, edges), generator=generator)
    w = torch.randn(edges, generator=generator, dtype=dtype)
    return x.requires_grad_(), i, j, w.requires_grad_()


def _results(program, operands):
    outputs = tree_leaves(program(*operands))
    leaves = [operand for operand in operands if operand.requires_grad]
    loss = sum((y * torch.arange(y.numel()).view(y.shape).cos()).sum() for y in outputs)
    gradients = torch.autograd.grad(loss, leaves, allow_unused=True) if loss.requires_grad else ()
    return outputs, [y.stride() for y in outputs], gradients, operands


def _check(program, make=_graph, tolerance=None, **options):
    traced = Traced()
    compiled = torch.compile(program, backend=traced, fullgraph=True, **options)
    got, wanted = _results(compiled, make()), _results(program, make())
    assert_close(got, wanted, atol=tolerance, rtol=tolerance)
    return traced


def _spread(index, width=WIDTH):
    return index.view(-1, 1).expand(-1, width)


def _total(x, j, messages):
    return x.new_zeros(x.shape, dtype=messages.dtype).index_add_(0, j, messages)


def _reduced(reduce, include_self, base=torch.zeros_like):
    def program(x, i, j, w):
        messages = x[i] * w[:, None]
        return base(x).scatter_reduce(0, _spread(j), messages, reduce, include_self=include_self)

    return program


def _as_a_statement(x, i, j, w):
    out = torch.zeros(x.size(0), x.size(1), dtype=x.dtype)
    messages = torch.index_select(x, dim=0, index=i)
    messages *= w.unsqueeze(-1)
    out.scatter_add_(0, j.unsqueeze(1).expand_as(messages), messages)
    return out.relu_()


def _heads(x, i, j, w):
    heads, attention = x.view(-1, 2, 3), torch.stack([w, w.cos()], 1)
    return _total(heads, j, attention.unsqueeze(-1) * heads[i])


def _batched(x, i, j, w):
    batch = x.view(-1, 2, 3).transpose(0, 1).contiguous()
    return torch.zeros_like(batch).index_add_(-2, j, batch[..., i, :] * w.view(-1, 1))


def _operands_change_meanwhile(x, i, j, w):
    x = x + 1
    messages = x.index_select(0, i)
    x.mul_(2)
    return torch.zeros_like(x).index_reduce_(0, j, messages, "amax", include_self=False), x


def _table_changes_afterwards(x, i, j, w):
    x = x + 1
    out = torch.zeros_like(x).index_reduce_(0, j, x[i], "amax", include_self=False)
    return x.add_(out)


def _table_changes_through_data(x, i, j, w):
    x = x + 1
    messages = x[i]
    x.data.mul_(2)
    return _total(x, j, messages)


def _table_changes_in_a_list(x, i, j, w):
    x = x + 1
    messages = x[i]
    torch._foreach_mul_([x], 2)
    return _total(x, j, messages)


def _table_is_a_running_mean(x, i, j, w):
    means = w.detach()[:NODES] + 1
    messages = means[:, None].expand(-1, WIDTH)[i]
    batch_norm(x.t(), means, torch.ones_like(means), training=True)
    return _total(x, j, messages)


def _index_changes_meanwhile(x, i, j, w):
    i = i + 0
    messages = x.detach()[i]
    torch.add(j, 1, out=i)
    return _total(x, j, messages)


def _two_aggregations(x, i, j, w):
    messages, zeros = x[i], torch.zeros_like(x)
    mean = zeros.index_reduce(0, j, messages, "mean", include_self=False)
    return mean, zeros.index_reduce(0, j, messages, "amin", include_self=False)


def _filled_zeros(x, i, j, w):
    out = torch.zeros_like(x)
    out[1:].add_(x[:-1])
    return out.index_add_(0, j, x[i])


AGGREGATIONS = {
    "subscript": lambda x, i, j, w: _total(x, j, x[i]),
    "weighted": lambda x, i, j, w: _total(x, j, w.view(-1, 1) * x.index_select(0, i)),
    "expanded_weight": lambda x, i, j, w: _total(x, j, x[i, :] * w[:, None].expand(-1, WIDTH)),
    "three_factors": lambda x, i, j, w: _total(x, j, w[:, None] * x[i] * x[:, :1][j] * 0.3),
    "alpha": lambda x, i, j, w: torch.index_add(x.sin(), 0, j, embedding(i, x), alpha=2.5),
    "gather": lambda x, i, j, w: x.scatter_add(0, j[:, None].repeat(1, 6), x.gather(0, _spread(i))),
    "index_put": lambda x, i, j, w: x.index_put((j,), x[i], accumulate=True),
    "negative": lambda x, i, j, w: x.index_put([j - 3], x[i - 4], True),
    "int32": lambda x, i, j, w: _total(x, j.int(), x[i.int() - 2]),
    "bipartite": lambda x, i, j, w: _total(x[:3], j % 3, x[i]),
    "aten": lambda x, i, j, w: torch.ops.aten.index_add(x, 0, j, torch.ops.aten.index(x, [i])),
    "widened": lambda x, i, j, w: _total(x, j, x.detach().float()[i] * w[:, None]),
    "integer_weight": lambda x, i, j, w: _total(x, j, x[i] * j[:, None]),
    "two_layers": lambda x, i, j, w: _total(x, i, _total(x, j, x[i])[j]),
    "checkpoint": lambda x, i, j, w: checkpoint(
        lambda x: _total(x, j, x[i]).sin(), x, use_reentrant=False
    ),
    "statement": _as_a_statement,
    "heads": _heads,
    "batched": _batched,
    "changed_meanwhile": _operands_change_meanwhile,
    "changed_afterwards": _table_changes_afterwards,
    "changed_through_data": _table_changes_through_data,
    "changed_in_a_list": _table_changes_in_a_list,
    "running_mean": _table_is_a_running_mean,
    "index_changed": _index_changes_meanwhile,
    "two_aggregations": _two_aggregations,
    "filled_zeros": _filled_zeros,
    "amax_into_zeros": _reduced("amax", False),
    "amin_with_zeros": _reduced("amin", True),
    "amax_into_base": _reduced("amax", False, torch.sin),
    "amax_ties_with_base": lambda x, i, j, w: x.index_reduce(0, j, x[i], "amax"),
    "mean_with_base": _reduced("mean", True, torch.sin),
    "sum_into_base": _reduced("sum", False, torch.sin),
}


@pytest.mark.parametrize("program", AGGREGATIONS.values(), ids=AGGREGATIONS)
def test_aggregations_keep_no_messages(program):
    traced = _check(program)
    assert "gather_reduce" in traced.fused()
    assert traced.largest_float_tensor() < EDGES * WIDTH


def test_finds_a_function_that_another_package_has_wrapped(monkeypatch):
    def wrapped(*args, **kwargs):
        return torch._C._VariableFunctions.index_select(*args, **kwargs)

    monkeypatch.setattr(torch, "index_select", wrapped)
    assert "gather_reduce" in _check(_as_a_statement).fused()


def _attention(x, i, j, w):
    sources = x[i]
    return _total(x, j, sources * (sources * x[j]).sum(-1, keepdim=True).sigmoid())


DOTS = {
    "links": lambda x, i, j, w: (x[i] * x[j - 3]).sum(dim=1),
    "heads": lambda x, i, j, w: torch.sum(x.view(-1, 2, 3)[i] * x.cos().view(-1, 2, 3)[j], [-1]),
    "batched": lambda x, i, j, w: (x[None][:, i] * x[None].index_select(1, j)).sum(2, True),
    "attention": _attention,
}


@pytest.mark.parametrize("program", DOTS.values(), ids=DOTS)
def test_dot_products_keep_no_rows(program):
    traced = _check(program)
    assert traced.fused() == FUSED
    assert traced.largest_float_tensor() < EDGES * WIDTH


def _messages_returned(x, i, j, w):
    messages = x[i]
    return _total(x, j, messages), messages


def _messages_changed(x, i, j, w):
    messages = x[i]
    messages[:, 0].zero_()
    return _total(x, j, messages)


def _scaled_through_an_alias(x, i, j, w):
    messages = x[i]
    scaled = messages.contiguous().mul_(2)
    return _total(x, j, messages), _total(x, i, scaled)


def _gathered_without_grad(x, i, j, w):
    with torch.no_grad():
        messages = x[i]
    return x.index_add(0, j, messages)


def _transposed_in_place(x, i, j, w):
    square = x[:WIDTH] + 1
    messages = square[i]
    square.t_()
    return _total(x, j, messages)


LEFT_ALONE = {
    "returned": _messages_returned,
    "changed": _messages_changed,
    "alias": _scaled_through_an_alias,
    "no_grad": _gathered_without_grad,
    "transposed": _transposed_in_place,
    "stores": lambda x, i, j, w: x.index_put([torch.arange(NODES).flip(0)], x[i[:NODES]]),
    "broadcast_row": lambda x, i, j, w: x.index_put([j], x[i[:1]], accumulate=True),
    "longer_source": lambda x, i, j, w: x.scatter_add(0, _spread(j[:20]), x.detach()[i]),
    "fewer_columns": lambda x, i, j, w: x.scatter_add(0, _spread(j, 5), x.gather(0, _spread(i, 5))),
    "elementwise_index": lambda x, i, j, w: x.scatter_add(0, x[j].argsort(1), x[i]),
    "mask": lambda x, i, j, w: x.index_add(0, j, torch.where(w[:, None] > 0, x[i], 0)),
    "feature_weight": lambda x, i, j, w: _total(x, j, x[i] * x[0]),
    "narrowed": lambda x, i, j, w: _total(x, j, x[i].float().double()),
    "product": lambda x, i, j, w: x.index_reduce(0, j, x[i], "prod"),
    "padding": lambda x, i, j, w: _total(x, j, embedding(i, x, padding_idx=2)),
    "short_rows": lambda x, i, j, w: x[:, 0].scatter_add(0, j, x[:, 1][i] * w),
    "few_rows": lambda x, i, j, w: x.index_add(0, j[:2], x[i[:2]]),
    "other_dimension": lambda x, i, j, w: (x[i] * x[j]).sum(0),
    "integers": lambda x, i, j, w: _total(x, j, x.long()[i]),
    "vmap": lambda x, i, j, w: torch.vmap(lambda v: v.index_add(0, j, v[i]))(x.repeat(2, 1, 1)),
}


@pytest.mark.parametrize("program", LEFT_ALONE.values(), ids=LEFT_ALONE)
def test_leaves_what_only_looks_the_same(program):
    assert not _check(program).fused()


def _writes_the_table(x, i, j, w):
    out = _total(x, j, x[i] * w[:, None])
    x.mul_(2)
    return out


def _copies_the_table(x, i, j, w):
    out = _total(x, j, x.clone().index_select(0, i) * w[:, None])
    x.mul_(3)
    return out


def _copies_the_index(x, i, j, w):
    out = _total(x, j, x.index_select(0, i.clone()) * w[:, None])
    i.zero_()
    return out


@pytest.mark.parametrize("program", [_writes_the_table, _copies_the_table, _copies_the_index])
def test_leaves_an_input_that_backward_would_find_overwritten(program):
    def operands():
        x, i, *rest = _graph()
        return x.detach(), i.clone(), *rest

    assert not _check(program, operands).fused()


def test_an_input_that_was_written_before_the_call_is_no_obstacle():
    def operands():
        x, i, j, w = _graph()
        return x, i.add_(0), j, w

    assert _check(AGGREGATIONS["weighted"], operands).fused()


@pytest.mark.parametrize("inside", [False, True])
def test_sees_writes_in_inference_mode(inside):
    def program(x, i, j, w):
        with torch.inference_mode() if inside else nullcontext():
            return _operands_change_meanwhile(x, i, j, w)

    traced, operands = Traced(), _graph()
    with torch.inference_mode(not inside):
        assert_close(torch.compile(program, backend=traced)(*operands), program(*operands))
    assert traced.fused()


def test_narrow_features_and_wide_weights_multiply_in_the_wide_type():
    def program(x, i, j, w):
        with torch.autocast("cpu"):
            hidden = x @ x.t() @ x
            return _total(x, j, hidden[i] * w[:, None])

    def operands():
        x, *rest = _graph(width=8, dtype=torch.float32)
        return x.detach(), *rest

    assert "gather_reduce" in _check(program, operands).fused()


def _in_full_suite(*arguments):
    return pytest.param(*arguments, marks=pytest.mark.full)


@pytest.mark.parametrize(
    "name", ["statement", *map(_in_full_suite, ("negative", "mean_with_base", "attention"))]
)
@dynamo_config.patch(error_on_recompile=True)
def test_one_graph_serves_any_size(name):
    program = {
        **AGGREGATIONS,
        **DOTS,
        "mean_with_base": lambda x, i, j, w: x.index_reduce(0, j, x[i] * w[:, None], "mean"),
    }[name]
    traced = Traced()
    compiled = torch.compile(program, backend=traced, fullgraph=True, dynamic=True)
    for sizes in ((NODES, EDGES, WIDTH), (11, 80, 5)):
        assert_close(_results(compiled, _graph(*sizes)), _results(program, _graph(*sizes)))
    assert "gather_reduce" in traced.fused()
    assert traced.largest_float_tensor() < EDGES * WIDTH


@pytest.mark.parametrize(
    ("program", "bad"),
    [
        (AGGREGATIONS["weighted"], -1),
        (AGGREGATIONS["subscript"], -NODES - 1),
        (lambda x, i, j, w: x.index_reduce(0, j, x.index_select(0, i), "amax"), -1),
        (lambda x, i, j, w: x.index_reduce(0, j, x.index_select(0, i), "amax"), NODES),
    ],
)
def test_refuses_the_indices_that_eager_refuses(program, bad):
    x, i, j, w = _graph()
    i[5] = bad
    for run in (program, torch.compile(program, backend=Traced())):
        with pytest.raises((IndexError, RuntimeError), match="out of"):
            run(x, i, j, w)


@pytest.mark.parametrize(
    ("layer", "options"),
    [
        ("SAGEConv", {}),
        _in_full_suite("SAGEConv", {"aggr": "max"}),
        _in_full_suite("GCNConv", {}),
        _in_full_suite("GraphConv", {}),
    ],
)
@dynamo_config.patch(capture_dynamic_output_shape_ops=True)
@pytest.mark.deselect_if(not PYG_CAN_BE_IMPORTED, reason=WITHOUT_PYG)
def test_torch_geometric_layers(layer, options):
    gnn = pytest.importorskip("torch_geometric.nn")
    torch.manual_seed(0)
    conv = getattr(gnn, layer)(WIDTH, WIDTH, **options).double()
    traced = _check(lambda x, i, j, w: conv(x, torch.stack([i, j])))
    assert "gather_reduce" in traced.fused()
    values = [node.meta.get("val") for node in traced.nodes()]
    # As text, since the number of edges that are not loops is a symbol.
    shapes = [
        list(map(str, v.shape)) for v in values if isinstance(v, torch.Tensor) and v.dim() == 2
    ]
    assert {rows for rows, columns in shapes if columns == str(WIDTH)} <= {
        "1",
        str(NODES),
        str(WIDTH),
    }


def test_a_compiled_training_step_allocates_no_messages():
    def program(x, i, j, w):
        hidden = _total(x, j, x.index_select(0, i) * w[:, None])
        return (hidden.index_select(0, i) * hidden.index_select(0, j)).sum(-1)

    nodes, edges, width = 50, 4000, 64
    operands = _graph(nodes, edges, width)
    compiled = torch.compile(program, backend="bten", fullgraph=True)
    assert_close(_results(compiled, operands), _results(program, operands))
    assert bten_operators_called(lambda: compiled(*operands)) >= FUSED
    assert largest_allocation(lambda: _results(compiled, operands)) < edges * width


@pytest.mark.full
@pytest.mark.parametrize("is_training", [False, True])
def test_inductor_compiles_the_rewritten_graphs(is_training):
    """Its own passes drop copies and reuse buffers, which the traced graphs do not show."""
    names = "negative", "statement", "batched", "changed_meanwhile", "changed_afterwards"
    names += "index_changed", "changed_in_a_list", "mean_with_base", "amax_into_base"

    def program(*operands):
        return [AGGREGATIONS[name](*operands) for name in names], _attention(*operands)

    def operands():
        return [x if is_training else x.detach() for x in _graph()]

    compiled = torch.compile(program, backend="bten", fullgraph=True)
    assert_close(_results(compiled, operands()), _results(program, operands()))
