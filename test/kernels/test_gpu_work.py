"""Which kernels a call puts on the stream, and how much scratch it takes, on the host executor."""

import pytest
import torch

import bten
from harness.call_paths import calls_to_bten
from harness.devices import deterministic
from host_executor import executing, recording

_LISTS = ["PointwiseLoop", "LinkEntries", "AddHot", "AddLists"]  # the first clears the slots


def _work(run):
    """No kernel runs, so operands may be huge as long as they are never touched."""
    with executing(), recording(execute=False) as work:
        run()
    return work


def _kernels(work):
    return [name.partition("<")[0] for name in work.operations]


def _index_add(entries, table, dtype=torch.float32):
    index = torch.empty(entries, dtype=torch.int64)
    operands = (
        torch.empty(table, dtype=dtype),
        0,
        index,
        torch.empty(entries, *table[1:], dtype=dtype),
    )
    return _work(lambda: bten.index_add_(*operands))


@pytest.mark.parametrize(
    ("entries", "table", "dtype", "kernels", "blocks"),
    [
        (4096, [50_000, 768], torch.bfloat16, ["AddSmall"], 0),
        (100, [10**7], torch.complex64, ["AddSmall"], 0),
        (10**6, [10**6, 64], torch.float32, _LISTS, 1),
        (10**6, [50_000, 64], torch.float32, _LISTS, 1),
        (10**6, [10**6, 128], torch.bfloat16, _LISTS, 1),
        (10**6, [50_000], torch.float32, _LISTS, 1),
        (10**6, [256], torch.float32, ["AddInShared", "AddPartials"], 1),
        (10**6, [1000, 3], torch.float64, ["AddInShared", "AddPartials"], 1),
        (5000, [256], torch.float16, ["AddInShared"], 0),
        (10**6, [16, 64], torch.float32, ["WriteKeys", "sort", *["CombineRuns"] * 4], 2),
        (10**6, [10**6], torch.int64, ["AddDirectly"], 0),
        (10**6, [256], torch.int32, ["AddThroughCache"], 0),
    ],
    ids=str,
)
def test_work_of_index_add(entries, table, dtype, kernels, blocks):
    work = _index_add(entries, table, dtype)
    assert (_kernels(work), len(work.scratch)) == (kernels, blocks)


@pytest.mark.parametrize(
    ("reduce", "dtype", "kernels", "blocks"),
    [
        ("amax", torch.int64, ["KeepExtremesDirectly"], 0),
        ("amin", torch.float32, ["WriteKeys", "sort", *["CombineRuns"] * 3], 2),
        ("prod", torch.int32, ["WriteKeys", "sort", *["CombineRuns"] * 3], 2),
    ],
    ids=str,
)
def test_work_of_index_reduce(reduce, dtype, kernels, blocks):
    table, source = torch.empty(100, 8, dtype=dtype), torch.empty(10**4, 8, dtype=dtype)
    index = torch.empty(10**4, dtype=torch.int64)
    work = _work(lambda: bten.index_reduce_(table, 0, index, source, reduce))
    assert (_kernels(work), len(work.scratch)) == (kernels, blocks)


def test_extrema_take_a_second_launch_only_if_they_split():
    x = torch.empty(10**4, 1000)
    assert _kernels(_work(lambda: bten.max(x, 1))) == ["ReduceAlong"]
    assert _kernels(_work(lambda: bten.max(x.view(-1), 0))) == ["ReduceAlong"] * 2
    assert _kernels(_work(lambda: bten.amin(x, [0]))) == ["ReduceAcross"] * 2


def test_rows_of_a_scatter_along_the_last_dimension_are_windows():
    table, source = torch.empty(4096, 1000), torch.empty(4096, 512)
    index = torch.empty(4096, 512, dtype=torch.int64)
    for run in (
        lambda: bten.scatter_add_(table, 1, index, source),
        lambda: bten.scatter_add_(table, 1, index[0].expand(4096, 512), source),
    ):
        assert _work(run).scratch == []
    assert _kernels(_work(lambda: bten.scatter_add_(table, 1, index, source))) == ["AddInShared"]


def test_scratch_of_lists_follows_the_entries_and_not_the_table():
    (size,) = _index_add(10_000, [10**7, 4]).scratch
    assert size < 50 * 10_000


@pytest.mark.parametrize(
    ("path", "last_kernel"),
    [
        ("small", "AddSmall"),
        ("shared", "AddPartials"),
        ("lists", "AddLists"),
        ("sort", "CombineRuns"),
    ],
)
def test_forced_path_is_taken_wherever_it_applies(path, last_kernel, monkeypatch):
    monkeypatch.setenv("BTEN_CUDA_SCATTER_ADD", path)
    assert _kernels(_index_add(3000, [100, 16]))[-1] == last_kernel
    assert _kernels(_index_add(10**5, [10**5]))[-1] == (
        "CombineRuns" if path == "sort" else "AddLists"
    )
    assert _kernels(_index_add(3000, [100], torch.int8))[-1] == "CombineRuns"


def test_unknown_path_is_an_error_and_an_empty_one_is_none(monkeypatch):
    monkeypatch.setenv("BTEN_CUDA_SCATTER_ADD", "list")
    message = "BTEN_CUDA_SCATTER_ADD is 'list', but .* one of: small, shared, lists, sort"
    # Releases of torch give std::invalid_argument either type.
    with pytest.raises((ValueError, RuntimeError), match=message):
        _index_add(10, [10])
    monkeypatch.setenv("BTEN_CUDA_SCATTER_ADD", "")
    assert _kernels(_index_add(10, [10])) == ["AddSmall"]


def _adding(op, table, dim, terms, dtype=torch.float32, expanded=False):
    """Returns a call of aten's `op` that is valid, since aten may really run it."""
    index = torch.zeros(terms if op != "index_add_" else terms[dim], dtype=torch.int64)
    index = index[:, :1].expand(terms) if expanded else index
    table, source = torch.zeros(table, dtype=dtype), torch.ones(terms, dtype=dtype)
    if op == "put_":
        return lambda: table.put_(index, source, accumulate=True)
    options = {"scatter_": {"reduce": "add"}, "scatter_reduce_": {"reduce": "sum"}}.get(op, {})
    return lambda: getattr(table, op)(dim, index, source, **options)


def _reaches_bten(run):
    return bool(_work(run).operations)


@pytest.mark.parametrize(
    ("call", "is_left_to_aten"),
    [
        (("index_add_", [50_000], 0, [5000]), True),
        (("index_add_", [50_000], -1, [5000], torch.float64), True),
        (("index_add_", [50_000], 0, [5000], torch.complex64), True),
        (("index_add_", [50_000, 15], 0, [5000, 15]), True),
        (("index_add_", [20, 50_000], 1, [20, 5000]), True),
        (("scatter_add_", [50_000], 0, [5000]), True),
        (("scatter_add_", [1000, 16], 0, [500, 16]), True),
        (("scatter_add_", [500, 100], 1, [500, 10]), True),
        (("scatter_", [50_000], 0, [5000]), True),
        (("scatter_reduce_", [50_000], 0, [5000]), True),
        (("put_", [500, 100], 0, [5000]), True),
        (("index_add_", [50_000], 0, [4096]), False),
        (("index_add_", [8192], 0, [5000]), False),
        (("index_add_", [50_000, 16], 0, [5000, 16]), False),
        (("index_add_", [50_000], 0, [5000], torch.bfloat16), False),
        (("index_add_", [50_000], 0, [5000], torch.int64), False),
        (("scatter_add_", [50_000, 16], 0, [5000, 16], torch.float32, True), False),
        (("scatter_add_", [100, 1000], 1, [100, 500]), False),
        (("scatter_reduce_", [100], 0, [5000]), False),
        (("put_", [50, 100], 0, [5000]), False),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:The reduce argument")
def test_drop_in_leaves_narrow_rows_of_large_tables_to_atens_atomics(call, is_left_to_aten):
    run = _adding(*call)
    with bten.enabled(only=["index_add", "scatter_add", "scatter_reduce", "put"]):
        assert _reaches_bten(run) != is_left_to_aten
        with deterministic():
            kernels = _kernels(_work(run))
        assert kernels
        assert not is_left_to_aten or kernels == _LISTS

        assert calls_to_bten(run) == 1  # the CPU kernels take every call


@pytest.mark.parametrize("step", [1, 2], ids=["packs", "strided"])
def test_common_mixtures_of_dtypes_have_typed_kernels(step):
    single, half, brain, mask = (
        torch.empty(4096, dtype=dtype)[::step]
        for dtype in (torch.float32, torch.float16, torch.bfloat16, torch.bool)
    )
    for run in (
        lambda: bten.mul(single, mask),
        lambda: bten.mul(mask, half),
        lambda: bten.mul_(brain, mask),
        lambda: bten.mul(mask, 0.5),
        lambda: bten.add(brain, single),
        lambda: bten.add_(single, half, alpha=2),
        lambda: bten.sub_(brain, single),
        lambda: bten.div(half, single[0]),
        lambda: bten.cast(single, torch.bfloat16),
        lambda: bten.cast(half, torch.float32),
        lambda: bten.where(mask, half, half),
        lambda: bten.where(mask, single, single[0]),
    ):
        assert _kernels(_work(run)) == ["PointwiseLoop"]
    assert _kernels(_work(lambda: bten.add(single, torch.empty(1, dtype=torch.int8)))) == [
        "DynamicMap"
    ]


def test_message_passing_takes_no_scratch_near_the_size_of_its_messages():
    edges, width = 10**6, 64
    x, index = torch.empty(50_000, width), torch.empty(edges, dtype=torch.int64)
    reducing = _work(lambda: bten.gather_reduce(x, index, index, len(x), torch.empty(edges)))
    assert _kernels(reducing)[-3:] == ["FoldSegments"] * 3
    assert len(reducing.operations) == 9
    assert sum(reducing.scratch) < edges * 24
    dots = _work(lambda: bten.gather_dot(x, index, x, index))
    assert (_kernels(dots), dots.scratch) == (["CheckIndices", "CheckIndices", "DotPairs"], [])
