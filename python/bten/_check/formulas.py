"""aten's way to do what it has no operator of the same name for."""

from collections.abc import Callable

import torch
from torch import Tensor

FORMULAS: dict[str, Callable[..., Tensor]] = {
    "cast": lambda x, dtype: torch.ops.aten._to_copy.default(x, dtype=dtype),
    "fast_exp": torch.ops.aten.exp.default,
    "fast_log": torch.ops.aten.log.default,
    "fast_log1p": torch.ops.aten.log1p.default,
    "fast_tan": torch.ops.aten.tan.default,
    "paddle_scale": lambda x, scale, bias: x * scale + bias,
}
