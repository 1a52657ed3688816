"""An intercepted call of an aten operator, and copies of it that can run without being noticed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.utils._pytree import tree_map_only

from bten._audit.copies import copies_by_id
from bten._audit.gradient_calls import GRADIENT_CALLS
from bten._check.call import Call, by_name, tensors_in


def name_of(op: OpOverload) -> str:
    """For example "add.Tensor", or "take" for a default overload."""
    return op._name.partition("::")[2]


@cache
def _written_arguments(op: OpOverload) -> list[tuple[int, str]]:
    return [(at, each.name) for at, each in enumerate(op._schema.arguments) if each.is_write]


def _inputs_of(op: OpOverload) -> list[tuple[str, str]]:
    return [(each.name, str(each.type)) for each in op._schema.arguments if not each.is_out]


@cache
def _functional_name(op: OpOverload) -> str:
    """The overload that takes the same inputs and returns a new tensor."""
    packet = getattr(torch.ops.aten, op._opname.removesuffix("_"))
    forms = (getattr(packet, overload) for overload in packet.overloads())
    return next(
        name_of(form)
        for form in forms
        if not _written_arguments(form) and _inputs_of(form) == _inputs_of(op)
    )


def _default_generator(device: torch.device) -> torch.Generator:
    is_cpu = device.type == "cpu"
    return torch.default_generator if is_cpu else torch.cuda.default_generators[device.index]


def _as_embedding_bag(given: dict[str, Any], needs_gradient: bool, position: int | None) -> Call:
    *arguments, padding = given.values()
    arguments.append(None if padding < 0 else padding)
    notes = {"needs_gradient": needs_gradient}
    return Call("embedding_bag.padding_idx", tuple(arguments), notes, position)


def _as_scatter_reduce(*arguments: Any) -> Call:
    table, dim, index, source, reduce = arguments
    if not isinstance(source, Tensor):
        source = table.new_full(index.shape, source)
    name = "sum" if reduce == "add" else "prod"
    return Call("scatter_reduce.two", (table, dim, index, source, name))


def _as_parts_of_coalescing(sparse: Tensor) -> tuple[Call, Call]:
    """Those that give its indices and its values."""
    indices, values = sparse._indices(), sparse._values()
    distinct, places = indices.unique(dim=1, return_inverse=True)  # type: ignore[no-untyped-call]
    nothing = values.new_full((distinct.size(1), *values.shape[1:]), -0.0)
    return Call("unique_dim", (indices, 1), result=0), Call(
        "index_add", (nothing, 0, places, values)
    )


@dataclass(frozen=True)
class AtenCall:
    op: OpOverload
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def __call__(self) -> Any:
        return self.op(*self.args, **self.kwargs)

    @property
    def tensors(self) -> list[Tensor]:
        return tensors_in((self.args, self.kwargs))

    @property
    def written(self) -> list[Tensor]:
        return tensors_in(
            [
                self.args[at] if at < len(self.args) else self.kwargs[name]
                for at, name in _written_arguments(self.op)
            ]
        )

    @property
    def _named(self) -> dict[str, Any]:
        return by_name(self.op, self.args, self.kwargs)

    def _map(self, convert: Callable[[Tensor], Tensor]) -> "AtenCall":
        return AtenCall(self.op, *tree_map_only(Tensor, convert, (self.args, self.kwargs)))

    def with_copies_of(self, tensors: Sequence[Tensor]) -> "AtenCall":
        """Copy `tensors` and whatever shares their memory, keeping strides and overlaps."""
        if not tensors:
            return self
        copies = copies_by_id(tensors, self.tensors)
        return self._map(lambda tensor: copies.get(id(tensor), tensor))

    def shadow(self) -> "AtenCall":
        """The same call, writing only to memory of its own and drawing from a generator's copy."""
        call = self.with_copies_of(self.written)
        if torch.Tag.nondeterministic_seeded not in self.op.tags:
            return call
        generator = self.kwargs.get("generator") or _default_generator(self.tensors[0].device)
        return AtenCall(call.op, call.args, call.kwargs | {"generator": generator.clone_state()})

    @property
    def result_positions(self) -> list[int | None]:
        """What `Call.result` is for each of the results."""
        count = 2 if name_of(self.op) == "_coalesce" else len(self.op._schema.returns)
        return [*range(count)] if count > 1 else [None]

    def for_oracle(self, result: torch.dtype, position: int | None = None) -> Call:
        """The functional call that computes the same values, under the name that bten gives it."""
        name = self.op._opname
        if name == "_index_put_impl_":
            return Call("index_put", self.args[:4])
        if name == "_to_copy":
            return Call("cast", (self.args[0], result))
        if name in GRADIENT_CALLS:
            return GRADIENT_CALLS[name](self._named)
        if name in ("_embedding_bag", "_embedding_bag_forward_only"):
            return _as_embedding_bag(self._named, name == "_embedding_bag", position)
        if name in ("mv", "mm", "bmm"):
            return Call("matmul", self.args)
        if name == "rsub":
            return Call("sub.Tensor", self.args[1::-1], self.kwargs)
        if name == "vdot":
            return Call("dot", (self.args[0].conj(), self.args[1]))
        if name.startswith("floor_divide"):
            return Call("div.Tensor_mode", self.args, {"rounding_mode": "floor"})
        if name.removesuffix("_") == "scatter" and "reduce" in self.kwargs:
            return _as_scatter_reduce(*self.args, self.kwargs["reduce"])
        if name == "_coalesce":
            return _as_parts_of_coalescing(self.args[0])[position or 0]
        if name == "isin":  # whose answer for repeated elements `assume_unique` may spoil
            return Call("isin.Tensor_Tensor", self.args, {"invert": self._named["invert"]})
        outputs = {argument for _, argument in _written_arguments(self.op)}
        kwargs = {key: value for key, value in self.kwargs.items() if key not in outputs}
        if name in ("sum", "mean", "cumsum", "cumsum_"):
            kwargs["dtype"] = result
        return Call(_functional_name(self.op), self.args, kwargs, position)
