"""Capturing a call in a CUDA graph, whose replay shows its kernels without the host's work."""

import warnings
from collections.abc import Callable

import torch


def captured(run: Callable[[], object], calls: int) -> Callable[[], object] | None:
    """What replays that many calls of `run`, or None if a graph cannot hold them."""
    # A capture that fails does not restore the current stream.
    with warnings.catch_warnings(), torch.cuda.stream(torch.cuda.current_stream()):
        warnings.simplefilter("ignore")  # that the debug mode is a prototype, or the graph empty
        if _waits_for_device(run):
            return None
        graph = torch.cuda.CUDAGraph()
        try:
            with torch.cuda.graph(graph):
                for _ in range(calls):
                    run()
        except RuntimeError:
            return None
    return graph.replay


def _waits_for_device(run: Callable[[], object]) -> bool:
    """Asked first, because torch cleans up only partly after a capture that fails."""
    before = torch.cuda.get_sync_debug_mode()
    torch.cuda.set_sync_debug_mode("error")
    try:
        run()
    except RuntimeError:
        return True
    finally:
        torch.cuda.set_sync_debug_mode(before)
    return False
