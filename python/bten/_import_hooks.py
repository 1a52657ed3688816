"""Imports a part of bten as soon as the program has imported the part of torch that it extends.

Those take seconds to import, and torch has no hook that runs between the import and their use.
"""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

_FOLLOWERS = {
    "torch._inductor.compile_fx": "bten._inductor",
    "torch.distributed.tensor": "bten._sharding",
}


class _Loader:
    def __init__(self, torchs: Any, follower: str) -> None:
        self._torchs, self._follower = torchs, follower

    def __getattr__(self, name: str) -> Any:
        return getattr(self._torchs, name)

    def exec_module(self, module: ModuleType) -> None:
        self._torchs.exec_module(module)
        import_module(self._follower)


class _Finder:
    """Leaves the search to the other finders, and wraps the loader that they give."""

    def __init__(self) -> None:
        self._searching: set[str] = set()

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in _FOLLOWERS or name in self._searching:
            return None
        self._searching.add(name)
        try:
            spec = find_spec(name)
        finally:
            self._searching.remove(name)
        if spec is not None:
            spec.loader = _Loader(spec.loader, _FOLLOWERS[name])  # type: ignore[assignment]
        return spec


sys.meta_path.insert(0, _Finder())
for _name in _FOLLOWERS.keys() & sys.modules.keys():
    import_module(_FOLLOWERS[_name])
