"""Dynamic loss scaling whose scale cannot decay to zero."""

import warnings
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from bten._functions.loss_scaling import (
    _amp_foreach_non_finite_check_and_unscale_,
    _amp_update_scale_,
)
from bten._names import device_named

# Below this, the reciprocal that unscales the gradients comes close to overflowing.
_LOWEST_FLOOR = torch.finfo(torch.float32).smallest_normal


def _gradient_values(optimizer: torch.optim.Optimizer, allow_fp16: bool) -> Iterator[Tensor]:
    for parameter in (p for group in optimizer.param_groups for p in group["params"]):
        if parameter.grad is None:
            continue
        is_half = parameter.grad.dtype == torch.float16
        if is_half and not allow_fp16:
            raise ValueError("Attempting to unscale FP16 gradients.")
        if is_half and parameter.grad.is_sparse:
            # Duplicate entries may overflow only once they are added up.
            parameter.grad = parameter.grad.coalesce()
        yield parameter.grad._values() if parameter.grad.is_sparse else parameter.grad


class GradScaler(torch.amp.GradScaler):
    """`torch.amp.GradScaler` on bten's operators, with a floor under the scale.

    The scale never falls below `min_scale`. If gradients are still not finite there, `update`
    issues a `RuntimeWarning`, once for each run of such steps. The other arguments, the methods
    and the state dict are torch's.
    """

    def __init__(
        self,
        device: str | torch.device = "cuda",
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
        *,
        min_scale: float = 2.0**-14,
    ) -> None:
        if enabled and not _LOWEST_FLOOR <= min_scale <= init_scale:
            raise ValueError(
                f"min_scale must lie between 2**-126 and init_scale ({init_scale}), not {min_scale}"
            )
        if isinstance(device, str | torch.device):
            device = device_named(device).type
        if enabled and device == "cuda" and not torch.cuda.is_available():
            warnings.warn(
                'bten.GradScaler is disabled: its device is "cuda", the default, and torch sees no '
                'GPU. To scale losses on the CPU, use bten.GradScaler("cpu").',
                stacklevel=2,
            )
            enabled = False
        super().__init__(
            device, init_scale, growth_factor, backoff_factor, growth_interval, enabled
        )
        self._min_scale = min_scale
        self._has_warned = False

    def get_min_scale(self) -> float:
        """Return the floor under the scale."""
        return self._min_scale

    def update(self, new_scale: float | Tensor | None = None) -> None:
        """Grow or shrink the scale, or set it to `new_scale`; either way, keep it at the floor or
        above. Call this once an iteration, after `step`. It never waits for the device.
        """
        if not self._enabled:
            return
        scale, tracker = self._check_scale_growth_tracker("update")
        if new_scale is None:
            self._take_step(scale, tracker)
        else:
            super().update(new_scale)
        scale.clamp_(min=self._min_scale)
        self._warn_if_stuck()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Load this class's state or torch's. A scale below the floor is raised, with a warning."""
        if self._enabled and state_dict and state_dict["scale"] < self._min_scale:
            warnings.warn(
                f"raising the saved loss scale {state_dict['scale']} to min_scale",
                RuntimeWarning,
                stacklevel=2,
            )
            state_dict = {**state_dict, "scale": self._min_scale}
        super().load_state_dict(state_dict)

    def _lazy_init_scale_growth_tracker(self, dev: torch.device) -> None:
        super()._lazy_init_scale_growth_tracker(dev)
        # A GPU writes pinned memory when it gets there, so reading this is late but never waits.
        self._is_stuck = torch.zeros(
            (), dtype=torch.bool, device="cpu", pin_memory=dev.type == "cuda"
        )

    def _unscale_grads_(
        self,
        optimizer: torch.optim.Optimizer,
        inv_scale: Tensor,
        found_inf: Tensor,
        allow_fp16: bool,
    ) -> dict[torch.device, Tensor]:
        by_device = defaultdict(list)
        flags = {}
        with torch.no_grad():
            for values in _gradient_values(optimizer, allow_fp16):
                by_device[values.device].append(values)
            for device, gradients in by_device.items():
                flags[device] = _to(found_inf, device)
                _amp_foreach_non_finite_check_and_unscale_(
                    gradients, flags[device], _to(inv_scale, device)
                )
        return flags

    def _take_step(self, scale: Tensor, tracker: Tensor) -> None:
        flags = [
            _to(flag, scale.device)
            for state in self._per_optimizer_states.values()
            for flag in state["found_inf_per_device"].values()
        ]
        if not flags:
            raise AssertionError("No inf checks were recorded prior to update.")
        found_inf = sum(flags[1:], flags[0])
        self._is_stuck.copy_((scale <= self._min_scale).logical_and(found_inf), non_blocking=True)
        _amp_update_scale_(
            scale,
            tracker,
            found_inf,
            self._growth_factor,
            self._backoff_factor,
            self._growth_interval,
        )
        self._per_optimizer_states.clear()

    def _warn_if_stuck(self) -> None:
        had_warned, self._has_warned = self._has_warned, bool(self._is_stuck)
        if self._has_warned and not had_warned:
            warnings.warn(
                f"the loss scale is stuck at min_scale={self._min_scale} and the gradients are "
                "still not finite, so optimizer steps are being skipped; look for NaN or infinity "
                "in the inputs, the weights and the loss",
                RuntimeWarning,
                stacklevel=3,
            )


def _to(number: Tensor, device: torch.device) -> Tensor:
    """A copy on `device`. One bound for the CPU is read at once, so it has to be complete."""
    return number.to(device, non_blocking=device.type != "cpu", copy=True)
