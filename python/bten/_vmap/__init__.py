"""`torch.vmap` over bten's operators: one call where a rule applies, and a loop elsewhere.

Composites, such as the in-place forms, decompose into the operators that are registered here.
"""

from functools import partial
from typing import Any

import torch
from torch.utils._pytree import tree_map

from bten._declarations import DECLARATIONS, kernel_of
from bten._vmap.batch import Batch, Op, name_of, written_arguments
from bten._vmap.loop import for_each_example
from bten._vmap.rules import RULES, Rule

_LIBRARY = torch.library.Library("bten", "FRAGMENT")  # type: ignore[no-untyped-call]


def _marked(value: Any, dim: int | None) -> Any:
    return value if dim is None else Batch(value.movedim(dim, 0))


def _batched(
    op: Op, rule: Rule, info: Any, in_dims: Any, *args: Any, **kwargs: Any
) -> tuple[Any, Any]:
    args = tree_map(_marked, args, in_dims)
    if not all(isinstance(target, Batch) for target in written_arguments(op, args)):
        raise RuntimeError(
            f"bten::{name_of(op)}: vmap cannot write a batch in place into a tensor that it does "
            f"not map over. Map over that tensor too, or use the form that returns a new one."
        )
    result = rule(op, info.batch_size, *args, **kwargs)
    if result is NotImplemented:
        result = for_each_example(op, info.batch_size, args, kwargs)
    return result, tree_map(lambda each: None if each is None else 0, result)


def _register() -> None:
    for each in DECLARATIONS:
        # vmap takes no out=, of aten's operators either.
        for form in filter(None, (each.name, each.in_place) if each.batching else ()):
            op = kernel_of(form)
            torch.library.register_vmap(
                op, partial(_batched, op, RULES[each.batching]), lib=_LIBRARY
            )


_register()
