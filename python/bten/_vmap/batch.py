"""The operands that a vmap rule sees.

A rule is called as `rule(op, size, *args, **kwargs)`. It returns the results, stacked along
dimension 0, or None if `op` writes in place. It returns NotImplemented to leave a call to the loop,
as it must for an argument that would be valid only thanks to the added dimension.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

Op = Any  # an overload of torch.ops.bten


@dataclass(frozen=True, eq=False)
class Batch:
    """A tensor that vmap maps over. Its attributes are those of one example."""

    examples: Tensor  # along dimension 0

    @property
    def ndim(self) -> int:
        return self.examples.ndim - 1

    @property
    def dtype(self) -> torch.dtype:
        return self.examples.dtype

    @property
    def device(self) -> torch.device:
        return self.examples.device


Operand = Tensor | Batch


def name_of(op: Op) -> str:
    """What the functional and in-place forms of an operator have in common."""
    return str(op._schema.name).removeprefix("bten::").removeprefix("_write_").removesuffix("_")


def written_arguments(op: Op, args: Sequence[Any]) -> Iterator[Operand]:
    for argument, value in zip(op._schema.arguments, args, strict=False):
        if argument.is_write:
            yield from tree_leaves(value)


def stacked(operand: Operand, size: int) -> Tensor:
    """The value of `operand` for each example, whether or not it varies."""
    if isinstance(operand, Batch):
        return operand.examples
    return operand.expand(size, *operand.shape)


def with_batch_before(operand: Operand, dims: int) -> Tensor:
    """`operand`, ready to broadcast to a shape in which `dims` dimensions follow the batch."""
    if isinstance(operand, Tensor):
        return operand if operand.ndim <= dims else operand.unsqueeze(-1 - dims)
    examples = operand.examples
    while examples.ndim <= dims:
        examples = examples.unsqueeze(1)
    return examples.movedim(0, -1 - dims)


def any_batch(*operands: Any) -> bool:
    return any(isinstance(each, Batch) for each in operands)


def has_dims(operand: Operand, *dims: int) -> bool:
    return operand.ndim > 0 and all(-operand.ndim <= dim < operand.ndim for dim in dims)


def past_batch(dim: int) -> int:
    return dim if dim < 0 else dim + 1


def refuse_ragged(name: str) -> RuntimeError:
    return RuntimeError(
        f"bten::{name}: vmap cannot map over the tensor that decides the size of the result"
    )
