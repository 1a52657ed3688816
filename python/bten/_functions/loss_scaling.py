"""The operators under `GradScaler`. Scales and flags are float32, the tracker int32."""

from collections.abc import Sequence

from torch import Tensor

from bten._ops import ops, untyped_ops


def _amp_update_scale_(
    scale: Tensor,
    growth_tracker: Tensor,
    found_inf: Tensor,
    growth_factor: float,
    backoff_factor: float,
    growth_interval: int,
) -> Tensor:
    """Take one step of `scale` and `growth_tracker`, and return `scale`.

    A nonzero `found_inf` multiplies the scale by `backoff_factor`. Otherwise the tracker counts the
    step, and at `growth_interval` the scale is multiplied by `growth_factor` unless that overflows.
    Either event resets the tracker.
    """
    return ops._amp_update_scale_.default(
        scale, growth_tracker, found_inf, growth_factor, backoff_factor, growth_interval
    )


def _amp_update_scale(
    scale: Tensor,
    growth_tracker: Tensor,
    found_inf: Tensor,
    growth_factor: float,
    backoff_factor: float,
    growth_interval: int,
    *,
    out: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Return the scale and tracker after the step that `_amp_update_scale_` takes.

    With `out`, the scale is written there and `growth_tracker` is updated in place.
    """
    step = (scale, growth_tracker, found_inf, growth_factor, backoff_factor, growth_interval)
    if out is not None:
        return ops._amp_update_scale.out(*step, out=out), growth_tracker
    next_scale, next_tracker = untyped_ops._amp_update_scale.default(*step)
    return next_scale, next_tracker


def _amp_foreach_non_finite_check_and_unscale_(
    gradients: Sequence[Tensor], found_inf: Tensor, inv_scale: Tensor
) -> None:
    """Multiply `gradients` by `inv_scale`, and set `found_inf` to 1 if any held NaN or infinity."""
    untyped_ops._amp_foreach_non_finite_check_and_unscale_.default(gradients, found_inf, inv_scale)
