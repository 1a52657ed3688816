"""Imports `bten._inductor` as soon as the program has imported Inductor, which takes seconds.

Its corrections must be in place before Inductor first looks in its caches, and torch has no hook
that runs then.
"""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

_INDUCTOR, _OURS = "torch._inductor.compile_fx", "bten._inductor"


class _Loader:
    def __init__(self, inductors: Any) -> None:
        self._inductors = inductors

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inductors, name)

    def exec_module(self, module: ModuleType) -> None:
        self._inductors.exec_module(module)
        import_module(_OURS)


class _Finder:
    """Leaves the search to the other finders, and wraps the loader that they give."""

    _searching = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != _INDUCTOR or self._searching:
            return None
        self._searching = True
        try:
            spec = find_spec(name)
        finally:
            self._searching = False
        if spec is not None:
            spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


if _INDUCTOR in sys.modules:
    import_module(_OURS)
else:
    sys.meta_path.insert(0, _Finder())
