"""Each method of sorting, counting and scanning, at the inputs that choose it, beside NumPy."""

import numpy as np
import pytest
import torch

import bten
from bten._check.oracle import threads
from harness.devices import GPU_KERNELS
from harness.verify import assert_same

_THREADS = (1, 2, 5)


def _random(count, seed=0):
    return np.random.default_rng([count, seed])


def _with_outliers(keys):
    keys[[3, -2]] = 2**62, -(2**63)
    return keys


KEYS = {
    "one value": lambda n: np.full(n, 7),
    "two values": lambda n: _random(n).integers(2, size=n).astype(np.uint8),
    "node ids": lambda n: _random(n).integers(50_000, size=n).astype(np.int32),
    "dense ids": lambda n: _random(n).integers(n, size=n) - 9,
    "all of int64": lambda n: _random(n).integers(-(2**63), 2**63, size=n),
    "a few over all of int64": lambda n: _random(n).choice(KEYS["all of int64"](40), n),
    "a few in steps of 2**40": lambda n: _random(n).integers(2000, size=n) << 40,
    "small with outliers": lambda n: _with_outliers(_random(n).integers(1 << 20, size=n)),
    "mostly one value": lambda n: _random(n).integers(1 << 30, size=n) * (np.arange(n) % 9 == 0),
    "powers of two": lambda n: 1 << _random(n).integers(63, size=n),
    "every magnitude": lambda n: KEYS["all of int64"](n) >> _random(n, 1).integers(64, size=n),
    "rising": lambda n: np.arange(n) // 3,
    "falling": lambda n: -(np.arange(n) // 3),
    "two runs": lambda n: np.arange(n) * 2 % n,
    "rising but for the last": lambda n: np.append(np.arange(1, n), 0),
    "normal float32": lambda n: _random(n).standard_normal(n, np.float32),
    "after a relu": lambda n: np.maximum(KEYS["normal float32"](n), 0),
    "float16": lambda n: KEYS["normal float32"](n).astype(np.float16),
    "neighbouring float64": lambda n: np.append(
        1 + _random(n).integers(99, size=n - 1) * 2.0**-52, -1e300
    ),
}
every_kind = pytest.mark.parametrize("kind", KEYS)


def _falling_order(keys):
    return keys.shape[-1] - 1 - np.argsort(keys[..., ::-1], kind="stable")[..., ::-1]


def _assert_sorts(keys, counts=_THREADS):
    x, orders = torch.from_numpy(keys), (np.argsort(keys, kind="stable"), _falling_order(keys))
    for count in counts:
        for descending, order in enumerate(orders):
            with threads(count):
                values, positions = bten.sort(x, descending=bool(descending))
            assert np.array_equal(positions, order)
            assert np.array_equal(values, np.take_along_axis(keys, order, -1))


@every_kind
@pytest.mark.parametrize("shape", [(40, 100), (5, 3001), (3, 40_000), (300_007,)], ids=str)
def test_sort(kind, shape):
    _assert_sorts(KEYS[kind](np.prod(shape)).reshape(shape))


@every_kind
@pytest.mark.parametrize(
    ("shape", "kept"),
    [((50, 200), 1), ((9, 5000), 20), ((3, 5000), 300), ((200_003,), 50), ((200_003,), 60_000)],
    ids=str,
)
def test_topk(kind, shape, kept):
    keys = KEYS[kind](np.prod(shape)).reshape(shape)
    for largest, order in enumerate((np.argsort(keys, kind="stable"), _falling_order(keys))):
        for count in _THREADS:
            with threads(count):
                values, positions = bten.topk(torch.from_numpy(keys), kept, largest=bool(largest))
            assert np.array_equal(positions, order[..., :kept])
            assert np.array_equal(values, np.take_along_axis(keys, order[..., :kept], -1))


def _assert_unique(keys, dim=None, counts=_THREADS):
    want = np.unique(keys, return_inverse=True, return_counts=True, axis=dim)
    for count in counts:
        with threads(count):
            got = bten.unique(torch.from_numpy(keys), True, True, True, dim)
        assert all(map(np.array_equal, got, want))


@every_kind
@pytest.mark.parametrize("count", [5000, 300_007])
def test_unique(kind, count):
    _assert_unique(KEYS[kind](count))


@every_kind
@pytest.mark.parametrize("shape", [(20_000, 3), (300, 70)], ids=str)
def test_unique_rows(kind, shape):
    """Half of the rows repeat another, some but for their last column."""
    rows = KEYS[kind](np.prod(shape)).reshape(shape)
    rows[::2] = rows[_random(len(rows)).integers(len(rows) // 2, size=len(rows) // 2) * 2 + 1]
    rows[::8, -1] = rows[1::8, -1]
    _assert_unique(rows, 0)


def test_keys_that_collide_in_the_hash_table_are_sorted_instead():
    inverse = pow(0x9E3779B97F4A7C15, -1, 2**64)
    mixed = [low * inverse % 2**64 for low in range(1, 3000)]
    keys = np.array([(each ^ each >> 32) * inverse % 2**64 for each in mixed], np.uint64)
    _assert_unique(np.tile(keys.view(np.int64), 100))


@pytest.mark.parametrize("run", [1, 63, 100_000])
def test_runs_that_cross_from_one_thread_to_the_next(run):
    keys = np.arange(300_007) // run % 3
    for count in _THREADS:
        with threads(count):
            values, inverse, counts = bten.unique_consecutive(torch.from_numpy(keys), True, True)
        assert np.array_equal(inverse, np.arange(len(keys)) // run)
        assert np.array_equal(values.repeat_interleave(counts), keys)


@every_kind
@pytest.mark.parametrize(("length", "queries"), [(15, 20_000), (4096, 20_000), (50_000, 700)])
@pytest.mark.parametrize("side", ["left", "right"])
def test_searchsorted(kind, length, queries, side):
    keys = KEYS[kind](length + queries)
    sequence = np.sort(keys[::2][:length] if queries > length else keys[:length])
    asked = keys[-queries:]
    got = bten.searchsorted(torch.from_numpy(sequence), torch.from_numpy(asked), side=side)
    assert np.array_equal(got, np.searchsorted(sequence, asked, side))


@pytest.mark.parametrize("right", [False, True])
def test_a_sequence_out_of_order_gets_atens_answer(right, device):
    sequences, asked = torch.from_numpy(KEYS["node ids"](600)).view(2, 3, 100)
    got = bten.searchsorted(
        *(x.to(device.holds_tensors_on) for x in (sequences, asked)), right=right
    )
    assert_same(got, torch.searchsorted(sequences, asked, right=right))


@pytest.mark.parametrize("kind", ["two values", "all of int64", "normal float32", "float16"])
@pytest.mark.parametrize(
    ("shape", "dim"),
    [((300_007,), 0), ((3, 140_001), 1), ((3001, 99), 0), ((7, 999, 35), 1)],
    ids=str,
)
def test_cumsum_has_the_bits_of_adding_in_order(kind, shape, dim):
    terms = KEYS[kind](np.prod(shape)).reshape(shape)
    adds_in = {np.float32: np.float64, np.float16: np.float32}.get(terms.dtype.type, np.int64)
    if terms.dtype == np.float32:
        terms.flat[::5003] *= 1e-12  # so that some additions round, and others do not
    want = torch.from_numpy(np.cumsum(terms, dim, adds_in))
    for count in _THREADS:
        with threads(count):
            got = bten.cumsum(torch.from_numpy(terms), dim)
        assert_same(got, want.to(got.dtype))


@pytest.mark.parametrize("device", GPU_KERNELS[:1], indirect=True, ids=lambda device: device.name)
@pytest.mark.parametrize("kind", ["node ids", "all of int64"])
def test_rows_longer_than_a_tile_of_the_gpus_kernels(kind, device):
    keys = KEYS[kind](3 * 2100).reshape(3, -1)
    _assert_sorts(keys, [1])
    assert np.array_equal(bten.topk(torch.from_numpy(keys), 9).indices, _falling_order(keys)[:, :9])


@pytest.mark.parametrize("later", [50, 6000, 40_000])
def test_unique_of_keys_that_are_few_only_at_first(later):
    keys = torch.cat([torch.arange(9000) % 7, torch.arange(1_200_000) % later]) * 2**40
    for got, want in zip(
        bten.unique(keys, return_counts=True), keys.unique(return_counts=True), strict=True
    ):
        assert torch.equal(got, want)
