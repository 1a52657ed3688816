"""Which dimensions of a call can be divided among processes, written as in `einsum`.

Dimensions that share a label are divided alike, and one labelled None stays whole. Dividing a label
that the results lack leaves each process with a part of a sum, so only an operator that adds may.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace

from torch import Tensor

from bten._declarations import Declaration

from .call import ShardedCall, can_be_summed, is_narrow, sharded_dims

Label = Hashable | None


@dataclass(frozen=True)
class Labels:
    arguments: dict[str, Sequence[Label]] = field(default_factory=dict)  # any other stays whole
    result: Sequence[Label] = ()  # of every result
    adds: bool = False
    checked: Sequence[str] = ()  # the arguments whose values can make the call raise


def _elementwise(call: ShardedCall) -> Labels:
    tensors = {name: each for name, each in call.arguments.items() if isinstance(each, Tensor)}
    rank = max(each.dim() for each in tensors.values())
    may_divide_by_zero = call.arguments.get("rounding_mode") and not any(
        each.is_floating_point() for each in tensors.values()
    )
    return Labels(
        {name: range(-each.dim(), 0) for name, each in tensors.items()},
        range(-rank, 0),
        checked=["other"] if may_divide_by_zero else ["value"] if "value" in tensors else [],
    )


def reduced_dims(call: ShardedCall) -> list[int]:
    rank, dims = call["self"].dim(), call.arguments.get("dim")
    if dims is None or (dims == [] and call.op._overloadname != "dims"):
        return list(range(rank))
    return [dim % rank for dim in ([dims] if isinstance(dims, int) else dims) if rank]


def _reduction(call: ShardedCall, adds: bool = False) -> Labels:
    dims, reduced = range(call["self"].dim()), reduced_dims(call)
    kept = [None if dim in reduced else dim for dim in dims]
    result = kept if call.arguments.get("keepdim") else [dim for dim in kept if dim is not None]
    return Labels({"self": dims if adds else kept}, result, adds)


def _but_for(tensor: Tensor, dim: int, label: Label = None) -> list[Label]:
    return [label if each == dim % tensor.dim() else each for each in range(tensor.dim())]


def _along_one_dimension(call: ShardedCall) -> Labels:
    """Each line or slice along `dim` is worked on by itself."""
    others = _but_for(call["self"], call["dim"])
    return Labels(dict.fromkeys(("self", "source", "out"), others), others)


def _index_add(call: ShardedCall) -> Labels:
    return replace(_along_one_dimension(call), checked=["index"])


def _index_select(call: ShardedCall) -> Labels:
    result = _but_for(call["self"], call["dim"], "ids")
    return Labels(
        {"self": _but_for(call["self"], call["dim"]), "index": ["ids"]}, result, checked=["index"]
    )


def _gather_reduce(call: ShardedCall) -> Labels:
    edges, features = "edges" if call["reduce"] == "sum" else None, range(1, call["x"].dim())
    return Labels(
        {"x": [None, *features], "src": [edges], "dst": [edges], "weight": [edges, *features]},
        [None, *features],
        adds=True,
        checked=["src", "dst"],
    )


def _gather_dot(call: ShardedCall) -> Labels:
    rows = {name: [None, *range(1 - call[name].dim(), 0)] for name in ("a", "b")}
    heads = max(rows.values(), key=len)[1:-1]
    return Labels(
        {**rows, "a_index": ["edges"], "b_index": ["edges"]},
        ["edges", *heads],
        adds=True,
        checked=["a_index", "b_index"],
    )


def _rows_stay_whole(*names: str) -> Callable[[ShardedCall], Labels]:
    def rule(call: ShardedCall) -> Labels:
        features = _but_for(call[names[0]], 0)
        return Labels(dict.fromkeys(names, features), features, checked=["index"])

    return rule


_BY_NAME: dict[str, Callable[[ShardedCall], Labels]] = {
    "_gemm": lambda call: Labels(),
    "sum": lambda call: _reduction(call, adds=True),
    "dot": lambda call: Labels({"self": [0], "tensor": [0]}, adds=True),
    **dict.fromkeys(("cumsum", "sort", "argsort", "topk"), _along_one_dimension),
    "index_add": _index_add,
    "index_select": _index_select,
    "gather_reduce": _gather_reduce,
    "gather_dot": _gather_dot,
    "_group_sizes": lambda call: Labels({"index": ["edges"]}, [None], adds=True, checked=["index"]),
    "scatter_softmax": _rows_stay_whole("src"),
    "_scatter_softmax_gradient": _rows_stay_whole("grad", "softmax"),
}

# An operator's rule for `vmap` also says what kind it is.
_BY_KIND: dict[str, Callable[[ShardedCall], Labels]] = {
    **dict.fromkeys(("broadcasting", "promoting", "all_promoting", "masked_fill"), _elementwise),
    **dict.fromkeys(("reduction", "truth", "along_dim", "position_of_extreme"), _reduction),
}


def of(declared: Declaration, call: ShardedCall) -> Labels:
    rule = _BY_NAME.get(declared.name.partition(".")[0]) or _BY_KIND.get(declared.batching)
    is_divided = any(dim is not None for each in call.tensors for dim in sharded_dims(each))
    if rule is None or not is_divided:
        return Labels()
    result, labels = call.check(), rule(call)
    if labels.adds and not (can_be_summed(result.dtype) or is_narrow(result.dtype)):
        return replace(labels, adds=False)
    return labels
