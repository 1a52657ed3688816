"""Runs pickled calls through Paddle: `python run_paddle.py CALLS RESULTS`.

This runs in Paddle's own environment, which has no torch. A refused call gives None.
"""

import pickle
import sys
from pathlib import Path

import numpy as np
import paddle
from paddle import _legacy_C_ops as kernels


def with_axis(kernel):
    """The public functions have lost `axis` and integer division; these kernels keep both."""
    return lambda x, y, axis: kernel(x, y, "axis", axis)


FUNCTIONS = {
    "add": with_axis(kernels.elementwise_add),
    "subtract": with_axis(kernels.elementwise_sub),
    "multiply": with_axis(kernels.elementwise_mul),
    "divide": with_axis(kernels.elementwise_div),
    "mean": lambda x, dims, keep, whole: paddle.mean(x, None if whole else dims, keep),
    "sum": lambda x, dims, keep, whole, dtype: paddle.sum(x, None if whole else dims, dtype, keep),
}


def to_paddle(value):
    if isinstance(value, list):
        return [to_paddle(item) for item in value]
    return paddle.to_tensor(value) if isinstance(value, np.ndarray) else value


def result_of(name, arguments):
    function = FUNCTIONS.get(name) or getattr(paddle, name)
    try:
        return function(*to_paddle(arguments)).numpy()
    except (ValueError, IndexError, RuntimeError, AssertionError):
        return None


if __name__ == "__main__":
    calls, results = map(Path, sys.argv[1:])
    pickled = pickle.loads(calls.read_bytes())
    results.write_bytes(pickle.dumps([result_of(*call) for call in pickled]))
