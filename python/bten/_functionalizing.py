"""`torch.func.functionalize` over the operators that write, and those that may return a view."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._C import _functorch
from torch._library.utils import zip_schema
from torch.utils._pytree import tree_leaves

from bten._declarations import DECLARATIONS, Declaration, kernel_of, overload_of
from bten._ops import ops

_LIBRARIES: dict[str, Any] = {
    name: torch.library.Library(name, "FRAGMENT")  # type: ignore[no-untyped-call]
    for name in ("bten", "bten_paddle")
}
_TRANSFORMS = "FuncTorchDynamicLayerFrontMode"


def _unscaled(gradients: list[Tensor], found_inf: Tensor, inverse: Tensor) -> tuple[Tensor, ...]:
    for each in gradients:
        found_inf = ops.where.self(
            ops.all.default(ops.isfinite.default(each)), found_inf, found_inf.new_ones(())
        )
    return *(ops.mul.Tensor(each, inverse.view(())) for each in gradients), found_inf


# What the operators that exist only in place would return.
_RESULTS: dict[str, Any] = {
    "_amp_foreach_non_finite_check_and_unscale_": _unscaled,
    "_fill_new_": lambda self, value: torch.full_like(self, value),
}


def _laid_out_like(target: Tensor, result: Tensor) -> Tensor:
    """The target takes on these strides, which decide whether a later `reshape` is a view."""
    if result.stride() == target.stride():
        return result
    order = sorted(range(target.dim()), key=target.stride, reverse=True)
    return result.permute(order).contiguous().permute([order.index(dim) for dim in sorted(order)])


def _replace(target: Tensor, result: Tensor) -> None:
    """What `copy_` would become has no derivative, so it is kept for tensors from outside."""
    if torch._is_functional_tensor(target) and torch._is_functional_tensor(result):
        torch._functionalize_replace(target, torch._from_functional_tensor(result))
        torch._functionalize_commit_update(target)
        torch._functionalize_sync(target)
    else:
        target.copy_(result)


def _write_by_replacing(declared: Declaration, op: Any, *args: Any, **kwargs: Any) -> Any:
    out = kwargs.pop("out", None)
    if declared.name == "cumsum":  # which adds in the dtype that it writes
        kwargs["dtype"] = kwargs.get("dtype") or (args[0] if out is None else out).dtype
    results = (_RESULTS.get(declared.name) or overload_of(ops, declared.name))(*args, **kwargs)
    written = [
        value for argument, value in zip_schema(op._schema, args, kwargs) if argument.alias_info
    ]
    targets = tree_leaves(written if out is None else [out, *written])
    for target, result in zip(targets, tree_leaves(results), strict=True):
        if not torch.can_cast(result.dtype, target.dtype):
            raise RuntimeError(
                f"{op.name()}: result type {result.dtype} can't be cast to {target.dtype}"
            )
        if target is out and out.shape != result.shape:
            out.resize_(result.shape)
        elif target.shape == result.shape:
            result = _laid_out_like(target, result)
        else:
            raise RuntimeError(
                f"{op.name()}: a result of {result.shape} does not fit in {target.shape}"
            )
        _replace(target, result)
    return targets[0] if op._schema.returns else None


def _under_transforms(write: Any, usual: Any, keys: Any, *args: Any, **kwargs: Any) -> Any:
    """An inner transform has already turned the call into that of its private twin."""
    if _functorch.peek_interpreter_stack().key() == _functorch.TransformType.Functionalize:
        return write(*args, **kwargs)
    return usual.call_boxed(keys, *args, **kwargs)


def _register() -> None:
    for each in DECLARATIONS:
        library = _LIBRARIES[each.namespace]
        for form in each.forms:
            op = overload_of(getattr(torch.ops, each.namespace), form)
            if op._schema.is_mutable:
                library.impl(op, partial(_write_by_replacing, each, op), "Functionalize")
                # With a kernel for that key, torch.compile would no longer keep the twin in place.
                twin = kernel_of(form)
                usual = torch.library.get_kernel(twin, _TRANSFORMS)
                kernel = partial(_under_transforms, partial(_write_by_replacing, each, twin), usual)
                library.impl(twin, kernel, _TRANSFORMS, with_keyset=True)
            elif any(result.alias_info for result in op._schema.returns):
                library.impl(op, op.decompose, "Functionalize")


_register()
