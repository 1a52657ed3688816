"""The way to batch any call. torch's own loop takes no lists of tensors and no private writers."""

from typing import Any

import torch
from torch.utils._pytree import tree_flatten, tree_unflatten

from bten._vmap.batch import Batch, Op, name_of


def _examples_of(value: Any, size: int, writes: bool) -> list[Any]:
    if not isinstance(value, Batch):
        return [value] * size
    # unbind has the cheaper gradient, but autograd allows no write to a tensor so divided.
    return [value.examples[i] for i in range(size)] if writes else list(value.examples.unbind())


def for_each_example(op: Op, size: int, args: Any, kwargs: dict[str, Any]) -> Any:
    writes = op._schema.is_mutable
    if size == 0 and not writes:
        raise RuntimeError(
            f"bten::{name_of(op)}: vmap loops over this call, so it needs at least one example"
        )
    leaves, structure = tree_flatten(args)
    examples = zip(*(_examples_of(leaf, size, writes) for leaf in leaves), strict=True)
    results = [op(*tree_unflatten(example, structure), **kwargs) for example in examples]
    if writes:
        return None
    if isinstance(results[0], tuple):
        return tuple(torch.stack(parts) for parts in zip(*results, strict=True))
    return torch.stack(results)
