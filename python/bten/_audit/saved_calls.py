"""The file that holds one call's inputs. Loading it runs no code from the file."""

import os
from pathlib import Path

import torch

from bten._audit.aten_call import AtenCall, name_of
from bten._check.call import overload_of
from bten._drop_in import routes

_FORMAT_VERSION = 1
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


def load(path: str | os.PathLike[str]) -> AtenCall:
    with open(path, "rb") as file:
        try:
            saved = torch.load(file, weights_only=True)
            version, op, args, kwargs = (
                saved[key] for key in ("format_version", "op", "args", "kwargs")
            )
        except Exception as error:
            cause = str(error).partition("\n")[0]
            raise ValueError(f"cannot load {path} as a call saved by an audit: {cause}") from error
    if version != _FORMAT_VERSION:
        raise ValueError(f"{path} has format {version}; this bten reads format {_FORMAT_VERSION}")
    if not any(op in overloads for overloads in routes().values()):
        raise ValueError(f"{path} holds a call of {op}, which bten does not reroute")
    if kwargs.get("memory_format"):
        kwargs["memory_format"] = _MEMORY_FORMATS[kwargs["memory_format"]]
    return AtenCall(overload_of(torch.ops.aten, op), args, kwargs)
