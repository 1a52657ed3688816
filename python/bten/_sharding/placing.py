"""Runs a call on each process's parts, which stay where they are if its labels allow."""

from collections import defaultdict
from functools import partial
from typing import Any

from torch import Tensor
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard
from torch.utils._pytree import tree_leaves, tree_map_only

from .call import ShardedCall, sharded_dims
from .labels import Label, Labels


class _Division:
    """The label that each dimension of the mesh divides."""

    def __init__(self, call: ShardedCall, labels: Labels) -> None:
        tensors = {name: call[name] for name in labels.arguments if call.has_tensor(name)}
        self.sizes: dict[Label, int] = defaultdict(int)
        for name, tensor in tensors.items():
            for label, size in zip(labels.arguments[name], tensor.shape, strict=False):
                self.sizes[label] = max(self.sizes[label], size)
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
                if label is not None and (labels.may_sum or label in labels.result):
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


def run_by_labels(call: ShardedCall, labels: Labels) -> Any:
    division = _Division(call, labels)
    placed = {
        name: division.placements(division.labels.get(name, []), Replicate())
        for name in call.arguments
    }
    parts = {
        name: tree_map_only(Tensor, partial(call.local, placements=placed[name]), value)
        for name, value in call.arguments.items()
    }
    results = call.run(**parts)

    for name in call.written:
        for target, part in zip(tree_leaves(call[name]), tree_leaves(parts[name]), strict=True):
            if not isinstance(target, DTensor):
                continue
            if part is not target._local_tensor:
                target.copy_(call.distributed(part, placed[name], list(target.shape)))

    def distributed(part: Tensor) -> DTensor:
        sizes = list(part.shape)
        for dim, label in enumerate(labels.result):
            if label is not None and label in division.divided:
                sizes[dim] = division.sizes[label]
        return call.distributed(part, division.placements(list(labels.result), Partial()), sizes)

    return tree_map_only(Tensor, distributed, results)
