"""Where aten's answer depends on the release of torch. The build asks, and bten then follows it."""

import warnings
from collections.abc import Callable

import torch


def _raises(kind: type[Exception], call: Callable[[], object]) -> bool:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # complex32 is experimental
            call()
    except Exception as error:
        return isinstance(error, kind)
    return False


def _clamp_gradient_at(bound: torch.Tensor | float) -> float:
    x = torch.zeros((), requires_grad=True)
    return float(torch.autograd.grad(x.clamp_min(bound), x)[0])


def _scale_code(value: float, dtype: torch.dtype) -> int:
    return int(torch.tensor(value, dtype=dtype).to(torch.float8_e8m0fnu).view(torch.uint8))


def behaviours() -> dict[str, bool]:
    just_above_a_tie = torch.tensor(1 + 2**-8 + 2**-40, dtype=torch.float64)
    just_above_a_half_tie = torch.tensor(1 + 2**-11 + 2**-40, dtype=torch.float64)
    terms = torch.ones(2, requires_grad=True)
    return {
        "E4M3FN_SATURATES": not torch.tensor(1e6).to(torch.float8_e4m3fn).float().isnan(),
        "DOUBLES_ROUND_ONCE": bool(just_above_a_tie.bfloat16() > 1),
        "DOUBLES_ROUND_ONCE_TO_FLOAT16": bool(just_above_a_half_tie.half() > 1),  # as on Arm
        "DOUBLES_ROUND_ONCE_TO_E8M0": _scale_code(1.5 - 2**-40, torch.float64) == 127,
        "E8M0_ROUNDS_SUBNORMALS": _scale_code(1.25 * 2**-127, torch.float32) == 0,
        "RANKING_COMPLEX_IS_TYPE_ERROR": _raises(TypeError, torch.tensor([1j]).argmax),
        "FULL_CHECKS_COMPLEX32": _raises(
            RuntimeError, lambda: torch.full([2], 1e5, dtype=torch.complex32)
        ),
        "INTEGER_MEAN_IS_UNIMPLEMENTED": _raises(NotImplementedError, torch.tensor(1).mean),
        "MEAN_GRADIENT_IS_DENSE": torch.autograd.grad(terms.mean(), terms)[0].is_contiguous(),
        "CLAMP_STOPS_GRADIENT_AT_NUMBER": _clamp_gradient_at(0.0) == 0,
        "CLAMP_SHARES_GRADIENT_WITH_TENSOR": _clamp_gradient_at(torch.zeros(())) == 0.5,
    }


def defines() -> list[str]:
    return [f"-DBTEN_{name}={holds:d}" for name, holds in behaviours().items()]
