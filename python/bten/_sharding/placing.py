"""Runs a call on each process's parts, which stay where they are if its labels allow."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard
from torch.utils._pytree import tree_leaves, tree_map_only

from .call import ShardedCall, has_empty_part, is_narrow, largest_across, sharded_dims
from .labels import Label, Labels
from .totals import in_float32

# What a process tells the others of its part of a call, by position.
_OUTCOMES = (None, RuntimeError, IndexError)


class _Division:
    """The label that each dimension of the mesh divides."""

    def __init__(self, call: ShardedCall, labels: Labels) -> None:
        tensors = {name: call[name] for name in labels.arguments if call.has_tensor(name)}
        self.sizes: dict[Label, int] = {}
        for name, tensor in tensors.items():
            for label, size in zip(labels.arguments[name], tensor.shape, strict=False):
                if self.sizes.get(label, 1) == 1:
                    self.sizes[label] = size
        # A dimension that broadcasts is needed whole.
        self.labels = {
            name: [
                label if size == self.sizes[label] else None
                for label, size in zip(labels.arguments[name], tensor.shape, strict=False)
            ]
            for name, tensor in tensors.items()
        }
        self.divided: list[Label] = [None] * call.mesh.ndim
        # The last has its way: a tensor that is written, or else the largest.
        for name in sorted(tensors, key=lambda name: (name in call.written, tensors[name].numel())):
            for along, dim in enumerate(sharded_dims(tensors[name])):
                label = dict(enumerate(self.labels[name])).get(dim)  # type: ignore[arg-type]
                if label is not None and (labels.adds or label in labels.result):
                    self.divided[along] = label
                elif name in call.written:
                    self.divided[along] = None

    def placements(self, labels: list[Label], if_absent: Placement) -> list[Placement]:
        return [
            Replicate()
            if each is None
            else Shard(labels.index(each))
            if each in labels
            else if_absent
            for each in self.divided
        ]

    def may_fail_alone(self, call: ShardedCall, checked: Sequence[str]) -> bool:
        """Whether only some processes see a bad value, as a part with no elements may not."""
        counts: dict[Label, list[int]] = {}
        for along, label in enumerate(self.divided):
            if label is not None and call.mesh.size(along) > 1:
                counts.setdefault(label, []).append(call.mesh.size(along))
        return any(
            label in self.labels.get(name, []) or has_empty_part(self.sizes[label], counts[label])
            for label in counts
            for name in checked
        )


def _run_together(call: ShardedCall, parts: dict[str, Any]) -> Any:
    """If one process raises, all do. The others would otherwise wait for it at their next step."""

    def worst(outcome: type[Exception] | None) -> type[Exception] | None:
        flag = torch.tensor(_OUTCOMES.index(outcome), device="cpu")
        return _OUTCOMES[int(largest_across(call.mesh, flag))]

    try:
        results = call.run(**parts)
    except Exception as error:
        worst(IndexError if isinstance(error, IndexError) else RuntimeError)
        raise
    if (failure := worst(None)) is not None:
        raise failure(f"{call.name}: another process found a bad value in its part")
    return results


def run_by_labels(call: ShardedCall, labels: Labels) -> Any:
    division = _Division(call, labels)
    of_results = division.placements(list(labels.result), Partial())
    if labels.adds and Partial() in of_results and is_narrow(call.check().dtype):
        return in_float32(call)
    placed = {
        name: division.placements(division.labels.get(name, []), Replicate())
        for name in call.arguments
    }
    parts = {
        name: tree_map_only(Tensor, partial(call.local, placements=placed[name]), value)
        for name, value in call.arguments.items()
    }
    # A GPU reports a bad value only later, by ending its process.
    raises_at_once = labels.checked and call.mesh.device_type == "cpu" and not call.is_traced
    if raises_at_once and division.may_fail_alone(call, labels.checked):
        results = _run_together(call, parts)
    else:
        results = call.run(**parts)

    for name in call.written:
        for target, part in zip(tree_leaves(call[name]), tree_leaves(parts[name]), strict=True):
            if isinstance(target, DTensor) and part is not target._local_tensor:
                call.store(target, call.distributed(part, placed[name], list(target.shape)))

    def distributed(part: Tensor) -> DTensor:
        sizes = list(part.shape)
        for dim, label in enumerate(labels.result):
            if label is not None and label in division.divided:
                sizes[dim] = division.sizes[label]
        return call.distributed(part, of_results, sizes)

    return tree_map_only(Tensor, distributed, results)
