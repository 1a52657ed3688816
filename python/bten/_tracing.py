"""Has torch.compile and torch.export record a bten write to a view where it belongs.

torch describes the view by its strides and its place in the storage. That is wrong if the viewed
tensor starts inside its storage, or has another dtype, as in `z.imag`. Its older way, which replays
the view, is right for both.
"""

from importlib import import_module
from typing import Any

from torch._library.utils import zip_schema
from torch.utils._pytree import tree_leaves

# The package hides this module behind an operator of the same name.
_torchs: Any = import_module("torch._higher_order_ops.auto_functionalize")
_by_strides = _torchs.do_auto_functionalize_v2


def _needs_replay(view: Any) -> bool:
    from torch.fx.experimental.symbolic_shapes import statically_known_true  # slow to import

    base = _torchs.get_base(view)
    return base is not None and not (
        base.dtype == view.dtype and statically_known_true(base.storage_offset() == 0)
    )


def _trace_write(mode: Any, op: Any, args: Any, kwargs: Any) -> Any:
    if getattr(op, "namespace", None) == "bten":
        arguments = zip_schema(op._schema, args, kwargs)
        written = tree_leaves([value for argument, value in arguments if argument.alias_info])
        if any(map(_needs_replay, written)):
            return _torchs.do_auto_functionalize(mode, op, args, kwargs)
    return _by_strides(mode, op, args, kwargs)


_torchs.do_auto_functionalize_v2 = _trace_write
