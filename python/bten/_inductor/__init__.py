"""`torch.compile(backend="bten")`: Inductor, with bten's masks and accumulating scatters.

torch finds this package through an entry point, so `import bten` does not pay for importing it.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch._inductor import config, list_mode_options
from torch._inductor.compile_fx import compile_fx, compile_fx_inner
from torch._inductor.custom_graph_pass import get_hash_for_files
from torch._inductor.decomposition import select_decomp_table

from bten import __version__
from bten._inductor import in_place  # noqa: F401  (registers its lowerings)
from bten._inductor.swaps import with_swaps

_SOURCES = tuple(sorted(map(str, Path(__file__).parent.glob("*.py"))))
_CACHE_TAG = f"+bten-{get_hash_for_files(_SOURCES, __version__).hex()}"


def _compile_traced(*args: Any, get_decomp_fn: object = None, **kwargs: Any) -> Any:
    """Keep the table of swaps from later stages, which could not put it in a cache key and would
    refuse to fall back to aten for an operator that it names.
    """
    return compile_fx_inner(*args, **kwargs)


def backend(
    graph: torch.fx.GraphModule,
    example_inputs: Sequence[Any],
    mode: str = "default",
    options: dict[str, Any] | None = None,
) -> Any:
    """Compile `graph`. `mode` and `options` are Inductor's."""
    settings = list_mode_options(mode) | {
        name.replace("-", "_"): value for name, value in (options or {}).items()
    }
    with config.patch(settings):
        decompositions = with_swaps(select_decomp_table())
    # Cache keys ignore decompositions: untagged, this and plain Inductor would share entries.
    tag = torch.compiler.config.cache_key_tag + _CACHE_TAG
    with torch.compiler.config.patch(cache_key_tag=tag):  # type: ignore[attr-defined]
        return compile_fx(graph, example_inputs, _compile_traced, settings, decompositions)
