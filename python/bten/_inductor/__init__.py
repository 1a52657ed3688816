"""`torch.compile(backend="bten")`: Inductor, with bten's masks, scatters and fused message passing.

torch finds this package through an entry point, and `bten._import_hooks` imports it after
Inductor, so `import bten` does not pay for importing it.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch._inductor import config, list_mode_options
from torch._inductor.compile_fx import compile_fx, compile_fx_inner
from torch._inductor.decomposition import select_decomp_table

from bten._inductor import hooks
from bten._inductor.message_passing import fuse_message_passing
from bten._inductor.swaps import with_swaps

hooks.install()


def _compile_traced(*args: Any, get_decomp_fn: object = None, **kwargs: Any) -> Any:
    """Keep the table of swaps from later stages, which could not put it in a cache key and would
    refuse to fall back to aten for an operator that it names.
    """
    with hooks.for_any_graph():  # a backward graph comes after `backend` has returned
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
    fuse_message_passing(graph)
    with config.patch(settings):
        decompositions = with_swaps(select_decomp_table())
    # Cache keys ignore decompositions: untagged, this and plain Inductor would share entries.
    tag = f"{torch.compiler.config.cache_key_tag}+bten-{hooks.revision()}"
    tagged = torch.compiler.config.patch(cache_key_tag=tag)  # type: ignore[attr-defined]
    with tagged, hooks.for_any_graph():
        return compile_fx(graph, example_inputs, _compile_traced, settings, decompositions)
