"""The two steps that bten adds to a graph. Inductor calls them on its own tensors (`ir`)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch._inductor import ir
from torch._inductor.utils import convert_shape_to_inductor
from torch._inductor.virtualized import V
from torch.utils._pytree import tree_map_only


@dataclass(frozen=True)
class Window:
    """Part of the tensor at position `owner`, with `offset` counted from its first element.

    `as_strided` counts from the start of the storage, which changes from call to call for an input
    that is a slice.
    """

    owner: int
    size: Sequence[Any]
    stride: Sequence[Any]
    offset: Any


def _with_strides(tensor: Any, strides: Sequence[Any]) -> Any:
    tensor = ir.ExternKernel.realize_input(tensor)
    return ir.ExternKernel.require_exact_strides(tensor, strides) if strides else tensor


def _view(storage: Any, whole: Any, window: Window) -> Any:
    size, stride, (offset,) = map(
        convert_shape_to_inductor, (window.size, window.stride, [window.offset])
    )
    layout = ir.FixedLayout(whole.device, whole.dtype, size, stride, whole.offset + offset)
    is_all = layout == storage.get_layout()
    return ir.TensorBox(storage if is_all else ir.ReinterpretView(data=storage, layout=layout))


@dataclass(eq=False)
class Write:
    """Calls `operator` on windows of tensors that have these `strides`, and gives `results`."""

    operator: Any
    strides: list[Sequence[Any]]
    written: dict[str, Window | list[Window]]
    results: list[Window]
    traced_results: list[torch.Tensor]

    __name__ = "bten_write"
    _inductor_lowering_function = True

    def _inductor_lowering_output_metadata_fn(self, *_: object) -> list[torch.Tensor]:
        return self.traced_results

    def __call__(self, owners: list[Any], operands: dict[str, Any]) -> list[Any]:
        if isinstance(owners[0], torch.Tensor):  # the graph around a branch asks for its shapes
            return self.traced_results
        stored = [
            ir.as_storage_and_layout(_with_strides(owner, strides))
            for owner, strides in zip(owners, self.strides, strict=True)
        ]
        # Inductor defers elementwise work, and would finish what reads these only after the call.
        for storage, _ in stored:
            V.graph.mark_buffer_mutated(storage.get_name())

        def view(window: Window) -> Any:
            return _view(*stored[window.owner], window)

        given = operands | tree_map_only(Window, view, self.written)
        schema = self.operator._schema.arguments
        args = [given.pop(a.name, a.default_value) for a in schema if not a.kwarg_only]
        ir.FallbackKernel.create(self.operator, *args, **given)
        return list(map(view, self.results))


def _buffer_name(tensor: Any) -> str | None:
    while isinstance(tensor, ir.MutableBox | ir.BaseView):
        tensor = tensor.data
    return tensor.get_name() if isinstance(tensor, ir.Buffer) else None


def _same_elements(tensor: Any, other: Any) -> bool:
    if _buffer_name(tensor) != _buffer_name(other):
        return False
    ours: Any = ir.ExternKernel.realize_input(tensor).get_layout()
    theirs: Any = ir.ExternKernel.realize_input(other).get_layout()
    sizes = V.graph.sizevars
    return bool(
        ours.dtype == theirs.dtype
        and sizes.statically_known_list_equals(ours.size, theirs.size)
        and sizes.statically_known_equals(ours.offset, theirs.offset)
        and ir.significant_strides_equal(ours.stride, theirs.stride, ours.size)
    )


def outside(tensor: Any, inputs: list[Any], destination: Any = None) -> Any:
    """`tensor`, copied if it lies in one of `inputs`.

    If it is `destination` in all but name, the result is `destination`, which Inductor does not
    copy to itself.
    """
    if isinstance(tensor, torch.Tensor):
        return tensor
    if destination is not None and _buffer_name(destination) in tensor.get_read_names():
        tensor.realize()  # or a view of it would be computed by the loop that stores it
    if _buffer_name(tensor) not in map(_buffer_name, inputs):
        return tensor
    if destination is not None and _same_elements(tensor, destination):
        return destination
    # Inductor's own loops lack some dtypes, and could be fused with the write that follows.
    return ir.TensorBox.create(ir.FallbackKernel.create(torch.ops.aten.clone.default, tensor))


vars(outside).update(
    _inductor_lowering_function=True, _inductor_lowering_output_metadata_is_input=0
)
