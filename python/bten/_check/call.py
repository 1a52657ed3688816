"""One operator call, which either library can make."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from bten._check.formulas import FORMULAS
from bten._declarations import overload_of
from bten._dtypes import POSITIONS

PADDLE_PREFIX = "paddle_"


def tensors_in(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def by_name(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Every argument of a call of `op`, in order, with the defaults filled in."""
    arguments = op._schema.arguments
    given = {each.name: value for each, value in zip(arguments, args, strict=False)} | kwargs
    return {each.name: given.get(each.name, each.default_value) for each in arguments}


@dataclass(frozen=True)
class Call:
    op: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any] = field(default_factory=dict)
    result: int | None = None  # of an operator that has several, the one that the call is for

    @classmethod
    def of(cls, op: str, arguments: tuple[Any, ...], result: int | None = None) -> "Call":
        """A dict that ends `arguments` holds the keyword arguments."""
        if isinstance(arguments[-1], dict):
            return cls(op, arguments[:-1], arguments[-1], result)
        return cls(op, arguments, {}, result)

    @property
    def name(self) -> str:
        """The operator's name with no overload and no in-place mark."""
        return self.op.partition(".")[0].removesuffix("_")

    @property
    def in_place(self) -> bool:
        return self.op.partition(".")[0].endswith("_")

    @property
    def tensors(self) -> list[Tensor]:
        return tensors_in((self.args, self.kwargs))

    @property
    def named(self) -> dict[str, Any]:
        return by_name(overload_of(torch.ops.bten, self.op), self.args, self.kwargs)

    def functional(self) -> "Call":
        _, dot, overload = self.op.partition(".")
        return replace(self, op=self.name + dot + overload)

    def map(self, convert: Callable[[Tensor], Tensor]) -> "Call":
        """The same call with every tensor converted."""
        args, kwargs = tree_map_only(Tensor, convert, (self.args, self.kwargs))
        return replace(self, args=args, kwargs=kwargs)

    def with_own_target(self) -> "Call":
        """The same call, with a copy of what it would write in place."""
        if not self.in_place:
            return self
        target, *rest = self.args
        return replace(self, args=(tree_map_only(Tensor, Tensor.clone, target), *rest))

    def on_bten(self) -> Callable[[], Any]:
        namespace = torch.ops.bten_paddle if self.op.startswith(PADDLE_PREFIX) else torch.ops.bten
        op = overload_of(namespace, self.op.removeprefix(PADDLE_PREFIX))
        return partial(self._selecting(op), *self.args, **self.kwargs)

    def on_aten(self) -> partial[Any]:
        op = FORMULAS.get(self.op) or overload_of(torch.ops.aten, self.op)
        return partial(self._selecting(op), *self._aten_args(), **self.kwargs)

    def _selecting(self, op: Callable[..., Any]) -> Callable[..., Any]:
        if self.result is None:
            return op
        return lambda *args, **kwargs: op(*args, **kwargs)[self.result]

    def _aten_args(self) -> list[Any]:
        """Three of aten's operators want int64 indices, and `index_copy` no negative ones."""
        args = list(self.args)
        if self.name in ("take", "put") and args[1].dtype == torch.int32:
            args[1] = args[1].long()
        elif self.name == "index_copy" and args[2].dtype in POSITIONS:
            target, dim, index = args[:3]
            size = target.size(dim) if target.dim() else 1
            args[2] = torch.where(index < 0, index + size, index).long()
        return args
