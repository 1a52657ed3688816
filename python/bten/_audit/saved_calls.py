"""The file that holds one call's inputs. Loading it runs no code from the file."""

import os
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch

from bten._audit.aten_call import AtenCall, name_of
from bten._audit.fused_call import FUSED, call_of
from bten._audit.verdict import summary
from bten._declarations import OVERRIDES, overload_of

_FORMAT_VERSION = 1
_NOT_A_CALL = "it is not a call that an audit saved"
# torch's restricted loader refuses memory formats, so they are stored by name.
_MEMORY_FORMATS = {
    str(each): each
    for each in (
        torch.preserve_format,
        torch.contiguous_format,
        torch.channels_last,
        torch.channels_last_3d,
    )
}


def save(call: AtenCall, path: Path) -> None:
    compact = call.with_copies_of(call.tensors)
    kwargs = {
        key: str(value) if isinstance(value, torch.memory_format) else value
        for key, value in compact.kwargs.items()
    }
    contents = {"op": name_of(call.op), "args": compact.args, "kwargs": kwargs}
    torch.save({"format_version": _FORMAT_VERSION, **contents}, path)


def _read(path: str | os.PathLike[str]) -> dict[str, Any]:
    with open(os.path.expanduser(path), "rb") as file:
        try:
            saved = torch.load(file, weights_only=True)
        except UnpicklingError as error:  # whose text advises running the file's code
            raise ValueError(f"cannot load {path}: {_NOT_A_CALL}") from error
        except Exception as error:
            raise ValueError(f"cannot load {path} as a saved call: {summary(error)}") from error
    if not (isinstance(saved, dict) and isinstance(saved.get("format_version"), int)):
        raise ValueError(f"cannot load {path}: {_NOT_A_CALL}")
    return saved


def load(path: str | os.PathLike[str]) -> AtenCall:
    saved = _read(path)
    version, op, args, kwargs = map(saved.get, ("format_version", "op", "args", "kwargs"))
    if version != _FORMAT_VERSION:
        raise ValueError(f"{path} has format {version}; this bten reads format {_FORMAT_VERSION}")
    if not (isinstance(op, str) and isinstance(args, tuple | list) and isinstance(kwargs, dict)):
        raise ValueError(f"cannot load {path}: {_NOT_A_CALL}")
    is_fused = op in FUSED.values()
    if not is_fused and not any(op in overloads for overloads in OVERRIDES.values()):
        raise ValueError(f"{path} holds a call of {op}, which bten does not reroute")
    if name := kwargs.get("memory_format"):
        kwargs["memory_format"] = _MEMORY_FORMATS.get(str(name), name)
    namespace = torch.ops.bten if is_fused else torch.ops.aten
    return call_of(overload_of(namespace, op), tuple(args), kwargs)
