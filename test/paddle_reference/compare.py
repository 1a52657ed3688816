"""Compares `bten.paddle` with real Paddle on random calls, valid or not: `make test-paddle`."""

import os
import pickle
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch

import bten

CALLS_PER_OPERATOR = 300

# The dtypes that Paddle's CPU kernels take.
NUMBERS = ["float32", "float64", "int32", "int64", "complex64", "complex128"]
EVERY = [*NUMBERS, "bool", "uint8", "int8", "int16", "float16"]


class Draw:
    """Random arguments. The tensors of one call share a dtype."""

    def __init__(self, seed, dtypes):
        self.generator = np.random.default_rng(seed)
        self.dtype = self.pick(dtypes)

    def pick(self, options):
        return options[self.generator.integers(len(options))]

    def flag(self):
        return self.pick([False, True])

    def axis(self, rank):
        """Now and then, just out of range."""
        return self.pick([*range(-rank, rank)] * 4 + [-rank - 1, rank])

    def shape(self, ranks=range(5), sizes=(0, *[1, 2, 3, 4, 6, 17] * 3)):
        return [self.pick(sizes) for _ in range(self.pick(ranks))]

    def disturbed(self, shape, odds=15):
        return [self.pick([size] * odds + [1, size + 1]) for size in shape]

    def tensor(self, shape):
        """Multiples of a quarter and never zero, so that sums are exact in any order."""
        re, im = self.generator.integers(4, 30, (2, *shape)) / 4
        values = (re + 1j * im if "complex" in self.dtype else re) * np.where(im > 5, -1, 1)
        if self.dtype in ("bool", "uint8"):
            values = np.maximum(values, 0)
        return np.asarray(values).astype(self.dtype)

    def number(self):
        return self.pick([0, 1, -1, 3, 0.5, 2.75, -7.25, 200, 300, 70000, 2**24 + 1])


def binary(draw):
    high = draw.shape(sizes=(1, 2, 3, 5))
    start = draw.pick(range(len(high) + 1))
    low = draw.disturbed(high[start : draw.pick(range(start, len(high) + 1))], odds=6)
    operands = [draw.tensor(high), draw.tensor(low)]
    axis = draw.pick([start, start, -1]) if start < len(high) else -1
    return [*operands[:: draw.pick([1, -1])], axis]


def concat(draw):
    shape = draw.shape()
    axis = draw.axis(len(shape))
    pieces = []
    for _ in range(draw.pick([2, 3, 4])):
        piece = draw.disturbed(shape, odds=40)
        if -len(shape) <= axis < len(shape):
            piece[axis] = draw.pick(range(4))
        pieces.append(draw.tensor(piece))
    return [pieces, axis]


def dot(draw):
    shape = draw.shape(ranks=(0, 1, 1, 2, 2, 2, 3))
    return [draw.tensor(shape), draw.tensor(draw.disturbed(shape))]


def matmul(draw):
    sizes = (1, 2, 3, 17)
    batch, (m, k, n) = draw.shape([2], sizes), draw.shape([3], sizes)
    flags = [draw.flag(), draw.flag()]
    operands = []
    for matrix, transposed in zip(([m, k], [k, n]), flags, strict=True):
        shape = draw.disturbed(batch, odds=6) + matrix[:: -1 if transposed else 1]
        operands.append(draw.tensor(draw.pick([[k], shape[2:], shape[1:], shape])))
    return operands + flags


def flatten(draw):
    x = draw.tensor(draw.shape())
    return [x, draw.axis(x.ndim), draw.axis(x.ndim)]


def reshape(draw):
    shape = draw.shape(sizes=(0, 1, 2, 2, 3, 6))
    target = draw.pick([shape, shape[::-1], [1, *shape], [*shape, 1], shape[1:]])
    return [draw.tensor(shape), [draw.pick([size] * 4 + [0, -1]) for size in target]]


def reduction(draw):
    x = draw.tensor(draw.shape(sizes=(1, 2, 3, 4)))
    dims = [draw.axis(x.ndim) for _ in range(draw.pick(range(3)))]
    return [x, dims, draw.flag(), draw.pick([False, False, True])]


def anything(draw):
    return draw.tensor(draw.shape())


OPERATORS = {
    "add": (NUMBERS, binary),
    "subtract": (NUMBERS, binary),
    "multiply": ([*NUMBERS, "bool"], binary),
    "divide": (NUMBERS, binary),
    "cast": (EVERY, lambda draw: [anything(draw), draw.pick(EVERY)]),
    "concat": (EVERY, concat),
    "conj": (NUMBERS, lambda draw: [anything(draw)]),
    "dot": (NUMBERS, dot),
    # Paddle's own integer matmul corrupts its heap on some of these shapes.
    "matmul": ([dtype for dtype in NUMBERS if "int" not in dtype], matmul),
    "flatten": (NUMBERS, flatten),
    "reshape": (EVERY, reshape),
    "empty": (EVERY, lambda draw: [draw.shape(), draw.pick([None, draw.dtype])]),
    "empty_like": (EVERY, lambda draw: [anything(draw), draw.pick([None, *EVERY])]),
    "full": (EVERY, lambda draw: [draw.shape(), draw.number(), draw.pick([None, draw.dtype])]),
    "full_like": (EVERY, lambda draw: [anything(draw), draw.number(), draw.pick([None, *EVERY])]),
    "mean": ([*NUMBERS, "bool"], reduction),
    "sum": (EVERY[:-1], lambda draw: [*reduction(draw), draw.pick([None, None, *NUMBERS])]),
    "scale": (EVERY, lambda draw: [anything(draw), draw.number(), draw.number(), draw.flag()]),
}


@pytest.fixture(scope="module")
def answered_calls(tmp_path_factory):
    calls = [
        (name, arguments(Draw(seed, dtypes)))
        for name, (dtypes, arguments) in OPERATORS.items()
        for seed in range(CALLS_PER_OPERATOR)
    ]
    folder = tmp_path_factory.mktemp("paddle")
    asked, answered = folder / "calls", folder / "results"
    asked.write_bytes(pickle.dumps(calls))
    script = Path(__file__).with_name("run_paddle.py")
    subprocess.run([os.environ["PADDLE_PYTHON"], script, asked, answered], check=True, timeout=300)
    return list(zip(calls, pickle.loads(answered.read_bytes()), strict=True))


def to_torch(value):
    if isinstance(value, list):
        return [to_torch(item) for item in value]
    if isinstance(value, str):
        return getattr(torch, value)
    return torch.from_numpy(value) if isinstance(value, np.ndarray) else value


def check(name, arguments, result):
    function = getattr(bten.paddle, name)
    if result is None:
        with pytest.raises((RuntimeError, IndexError)):
            function(*arguments)
    elif name.startswith("empty"):
        got = function(*arguments).numpy()
        assert (got.shape, got.dtype) == (result.shape, result.dtype)
    else:
        torch.testing.assert_close(function(*arguments), to_torch(result), equal_nan=True)


@pytest.mark.filterwarnings("ignore:Casting complex values")
@pytest.mark.parametrize("name", OPERATORS)
def test_agrees_with_paddle(name, answered_calls):
    cases = [(to_torch(call[1]), result) for call, result in answered_calls if call[0] == name]
    assert sum(result is not None for _, result in cases) > CALLS_PER_OPERATOR / 4
    for arguments, result in cases:
        check(name, arguments, result)
