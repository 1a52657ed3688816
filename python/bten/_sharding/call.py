"""A call of a bten operator on DTensors, with its arguments by name."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import is_fake
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard
from torch.utils._pytree import tree_map_only

from bten._check.call import by_name, tensors_in

_SUMMED = {torch.float64, torch.float32, torch.float16, torch.bfloat16, torch.int64, torch.int32}

# What the other processes hold of a `Partial` value that the first holds. An extreme or an average
# needs none, since every process can hold the value itself.
_NEUTRAL = {"sum": -0.0, "bxor": 0, "product": 1}


@dataclass(frozen=True)
class ShardedCall:
    op: Any
    arguments: dict[str, Any]  # with the defaults; the `input` of an operator that writes is `self`

    @staticmethod
    def of(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> "ShardedCall":
        named = by_name(op, args, kwargs).items()
        return ShardedCall(op, {"self" if name == "input" else name: each for name, each in named})

    def __getitem__(self, name: str) -> Any:
        return self.arguments[name]

    @property
    def name(self) -> str:
        return str(self.op._schema.name).replace("_write_", "")

    @property
    def tensors(self) -> list[Tensor]:
        return tensors_in(self.arguments)

    def has_tensor(self, name: str) -> bool:
        return isinstance(self.arguments.get(name), Tensor)

    @cached_property
    def mesh(self) -> DeviceMesh:
        meshes = {each.device_mesh for each in self.tensors if isinstance(each, DTensor)}
        if len(meshes) > 1:
            raise RuntimeError(f"{self.name}: its DTensors lie on different meshes")
        return meshes.pop()

    @property
    def is_traced(self) -> bool:
        """Whether the tensors have no values, as under `torch.compile`."""
        return any(map(is_fake, self.tensors))

    @property
    def written(self) -> list[str]:
        pairs = zip(self.arguments, self.op._schema.arguments, strict=True)
        return [name for name, each in pairs if each.alias_info and each.alias_info.is_write]

    def run(self, /, **replaced: Any) -> Any:
        values = (self.arguments | replaced).values()
        pairs = list(zip(self.op._schema.arguments, values, strict=True))
        positional = [value for each, value in pairs if not each.kwarg_only]
        return self.op(
            *positional, **{each.name: value for each, value in pairs if each.kwarg_only}
        )

    def check(self) -> Any:
        """The Meta results. Raises for bad shapes, which may look right in the parts."""
        return self._meta_results

    @cached_property
    def _meta_results(self) -> Any:
        metas = tree_map_only(Tensor, _meta_like, self.arguments)
        results = self.run(**metas)
        if "out" in metas and metas["out"].shape != self["out"].shape:
            raise RuntimeError(f"{self.name}: with DTensors, out must be of {metas['out'].shape}")
        return results

    def local(self, tensor: Tensor, placements: list[Placement] | None = None) -> Tensor:
        """This process's part of `tensor` once it is so placed, or by default the whole."""
        if isinstance(tensor, DTensor):
            whole: list[Placement] = [Replicate()] * tensor.device_mesh.ndim
            if list(tensor.placements) == (placements or whole):
                return tensor._local_tensor
            # In torch 2.11, one that requires a gradient cannot be moved below autograd.
            detached = cast(DTensor, tensor.detach())
            return detached.redistribute(placements=placements or whole)._local_tensor
        # Some derivatives number positions with `arange`, which is the same on every process.
        if tensor.dim() > 0 and not (tensor.dtype == torch.int64 and is_in_derivative()):
            raise RuntimeError(
                f"{self.name}: got both a DTensor and a plain tensor, which may differ between "
                "processes. Make it a DTensor with distribute_tensor or DTensor.from_local."
            )
        return tensor

    def distributed(self, local: Tensor, placements: list[Placement], sizes: list[int]) -> DTensor:
        strides = local.new_empty(sizes, device="meta").stride()
        return DTensor.from_local(
            local.contiguous(), self.mesh, placements, shape=torch.Size(sizes), stride=strides
        )

    def whole(self, tensor: Tensor) -> DTensor:
        """The DTensor of a value that every process has."""
        return self.distributed(tensor, [Replicate()] * self.mesh.ndim, list(tensor.shape))

    def store(self, target: DTensor, value: DTensor) -> None:
        """`copy_` would split a value for a `Partial` target by dividing it, which loses bits."""
        placements = target.placements
        part = self.local(value, [Replicate() if p.is_partial() else p for p in placements])
        for along, each in enumerate(placements):
            if not isinstance(each, Partial):
                continue
            if type(each) is not Partial:
                raise RuntimeError(f"{self.name}: cannot write to a DTensor placed as {each}")
            if each.reduce_op in _NEUTRAL and target.device_mesh.get_local_rank(along) > 0:
                part = torch.full_like(part, _NEUTRAL[each.reduce_op])
        target._local_tensor.copy_(part)


def _meta_like(tensor: Tensor) -> Tensor:
    return torch.empty(tensor.shape, dtype=tensor.dtype, device="meta")


def can_be_summed(*dtypes: torch.dtype) -> bool:
    """Whether every back end of torch.distributed adds these."""
    return _SUMMED.issuperset(dtypes)


def is_in_derivative() -> bool:
    """Whether autograd is running the derivative of a bten operator."""
    node = torch._C._current_autograd_node()
    return node is not None and node.name().startswith("bten::")


def is_narrow(dtype: torch.dtype) -> bool:
    return dtype.is_floating_point and dtype.itemsize < 4


def largest_across(mesh: DeviceMesh, flag: Tensor) -> Tensor:
    return DTensor.from_local(flag, mesh, [Partial("max")] * mesh.ndim).full_tensor()


def has_empty_part(size: int, counts: list[int]) -> bool:
    """Whether some process gets nothing if `size` is cut by each of `counts` in turn."""
    if not counts:
        return size == 0
    full = -(-size // counts[0])
    last = size - full * (counts[0] - 1)
    return last <= 0 or has_empty_part(full, counts[1:]) or has_empty_part(last, counts[1:])


def sharded_dims(tensor: Tensor) -> list[int | None]:
    """For each dimension of the mesh, that of `tensor` which it cuts into consecutive parts."""
    placements = tensor.placements if isinstance(tensor, DTensor) else ()
    return [each.dim if type(each) is Shard else None for each in placements]
