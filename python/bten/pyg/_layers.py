"""How a layer aggregates its messages, and who else is looking at them."""

from typing import Any

from torch.nn.modules import module as torch_module
from torch_geometric.nn import aggr

REDUCTIONS = {
    aggr.SumAggregation: "sum",
    aggr.MeanAggregation: "mean",
    aggr.MaxAggregation: "amax",
    aggr.MinAggregation: "amin",
}


def _hook_tables(*stages: str) -> list[str]:
    return [f"_{stage}_{kind}" for stage in stages for kind in ("hooks", "pre_hooks")]


_SEE_MESSAGES = _hook_tables("message_forward", "aggregate_forward")
_SEE_EDGES = [
    *_hook_tables("propagate_forward", "edge_update_forward"),
    *("propagate", "edge_updater", "message", "aggregate", "edge_update"),
]
_SEE_INPUTS = [*_hook_tables("forward", "backward"), "forward", "reduce"]
_SEE_ALL_INPUTS = _hook_tables("global_forward", "global_backward")


def _has_any(owner: object, names: list[str]) -> bool:
    """Whether any of these is a table with hooks in it, or a method set on the instance."""
    return any(map(vars(owner).get, names))


def has_unwatched_reduction(layer: Any) -> bool:
    """Whether the messages go to one of `REDUCTIONS`, and to no hook or explainer."""
    module = layer.aggr_module
    return type(module) in REDUCTIONS and not (
        layer.explain
        or _has_any(layer, _SEE_MESSAGES)
        or _has_any(module, _SEE_INPUTS)
        or _has_any(torch_module, _SEE_ALL_INPUTS)
    )


def has_unwatched_edges(layer: Any) -> bool:
    """Whether only the code of the layer's class sees the edges that it propagates over."""
    return has_unwatched_reduction(layer) and not _has_any(layer, _SEE_EDGES)
