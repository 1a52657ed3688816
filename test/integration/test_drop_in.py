"""aten's own operators, with bten enabled."""

import threading
from contextlib import suppress

import pytest
import torch
from torch import ones, tensor, zeros
from torch.testing import assert_close

import bten
from bten._check import oracle
from bten._check.agreement import mismatch
from bten._check.call import Call
from bten._declarations import OVERRIDES, overload_of
from bten._drop_in import preferring_bten
from cases import SMALL
from harness import child, overloads
from harness.call_paths import calls_to_bten, rerouted_calls
from harness.case import naming
from harness.devices import NEEDS_GPU
from harness.operands import Operands
from harness.verify import assert_same, geometry, in_place_form, out_form, twin
from ops.test_indexing_errors import REFUSALS as INDEXING_REFUSALS
from ops.test_numeric_errors import REFUSALS as NUMERIC_REFUSALS


@pytest.fixture(autouse=True)
def _ends_disabled():
    yield
    bten.disable()


def _on_real_aten(run):
    with preferring_bten(False):
        return run()


def _verify_rerouted(call):
    """Return whether any form of `call` reached bten. What aten refuses is tested elsewhere."""
    with preferring_bten(False):
        try:
            theirs = call.on_aten()()
        except RuntimeError:
            return False
        want = oracle.expected(call)
        forms = (call, in_place_form(call, want), out_form(call, torch.empty_like(theirs)))
    reached = False
    for form in filter(None, forms):
        run, before = form.on_aten(), rerouted_calls()
        got = run()
        rerouted = rerouted_calls() > before
        with naming(form.op), preferring_bten(False):
            assert form is not call or geometry(got) == geometry(theirs)
            assert not rerouted or mismatch(call, got, want, "cpu") is None
        reached |= rerouted
    return reached


_ALWAYS_ATENS = ("empty", "empty_like", "full", "full_like", "conj_physical")


@pytest.mark.parametrize(
    "op", [op for op in overloads.FUNCTIONAL if op not in overloads.WITHOUT_TWIN or op == "cast"]
)
@pytest.mark.filterwarnings("ignore:Casting complex")
def test_operator_table_through_aten(op):
    bten.enable()
    reached = False
    for case in (case for case in SMALL if case.op == op):
        for variant in case.variants()[case.seed % 3 :: 3]:
            with naming(case, variant):
                reached |= _verify_rerouted(_on_real_aten(lambda: case.call(variant)))  # noqa: B023
    assert reached == (op.partition(".")[0] not in _ALWAYS_ATENS)


def _assigned(x, key, value):
    x = x.clone()
    x[key] = value
    return x


def _incremented(x, key):
    x = x.clone()
    x[key] += 1
    return x


# Functions of a matrix, some rows of it and a mask, beside the operator that each should reach.
SYNTAX = {
    "x[i]": ("index", lambda x, i, mask: x[i]),
    "x[:, i]": ("index", lambda x, i, mask: x[:, i]),
    "x[mask]": ("index", lambda x, i, mask: x[mask]),
    "x[i] = row": ("index_put", lambda x, i, mask: _assigned(x, i.unique(), x[0])),
    "x[mask] += 1": ("index_put", lambda x, i, mask: _incremented(x, mask)),
    "masked_fill": ("masked_fill", lambda x, i, mask: x.masked_fill(mask, -torch.inf)),
    "where": ("nonzero", lambda x, i, mask: torch.where(mask)[1]),
    "torch.where": ("where", lambda x, i, mask: torch.where(mask, x, 0)),
    "x.amax(0)": ("amax", lambda x, i, mask: x.amax(0)),
    "x.max(1)": ("max", lambda x, i, mask: x.max(1).values),
    "x.min()": ("min", lambda x, i, mask: x.min()),
    "x > 0.5": ("gt", lambda x, i, mask: x > 0.5),
    "-x": ("neg", lambda x, i, mask: -x),
    "relu": ("clamp_min", lambda x, i, mask: (x - 0.7).relu()),
    "relu6": ("clamp", lambda x, i, mask: torch.nn.functional.relu6(x * 8)),
    "torch.max(x, y)": ("maximum", lambda x, i, mask: torch.max(x, x[0])),
    "x.argsort()": ("sort", lambda x, i, mask: x.argsort()),
    "x.topk(3)": ("topk", lambda x, i, mask: x.topk(3).values),
    "i.unique()": ("unique", lambda x, i, mask: i.unique()),
    "bucketize": ("bucketize", lambda x, i, mask: torch.bucketize(x, tensor([0.5, 0.8]))),
    "x.cumsum(1)": ("cumsum", lambda x, i, mask: x.cumsum(1)),
    "repeat rows": ("repeat_interleave", lambda x, i, mask: x.repeat_interleave(i[:40] % 3, 0)),
    "one_hot": ("scatter", lambda x, i, mask: torch.nn.functional.one_hot(i, 40)),
    "embedding": ("index_select", lambda x, i, mask: torch.nn.functional.embedding(i, x, 2)),
    "index_copy": ("index_copy", lambda x, i, mask: x.index_copy(0, i[:1], x[:1])),
    "take_along_dim": ("gather", lambda x, i, mask: x.take_along_dim(i[:, None], 0)),
    "x + 1": ("add", lambda x, i, mask: x + 1),
    "1 - x": ("sub", lambda x, i, mask: 1 - x),
    "x * mask": ("mul", lambda x, i, mask: x * mask),
    "i / 2": ("div", lambda x, i, mask: i / 2),
    "x.to": ("cast", lambda x, i, mask: x.to(torch.bfloat16)),
    "x.sum()": ("sum", lambda x, i, mask: x.sum()),
    "mask.sum(0)": ("sum", lambda x, i, mask: mask.sum(0)),
    "x.mean()": ("mean", lambda x, i, mask: x.mean()),
    "isfinite": ("mul", lambda x, i, mask: x.isfinite()),
    "contiguous": ("reshape", lambda x, i, mask: x.t().contiguous()),
    "stack": ("cat", lambda x, i, mask: torch.stack([x, x], 2)),
    "integer @": ("matmul", lambda x, i, mask: mask.int() @ mask.int().t()),
}


@pytest.mark.parametrize("label", SYNTAX)
def test_python_syntax_reaches_bten_and_agrees_forward_and_backward(label):
    name, function = SYNTAX[label]
    m = Operands(torch.float32, tame=True)
    x, i, mask = m.finite(40, 70).requires_grad_(), m.index(40, 90, negative=False), m.mask(40, 70)

    def outcome():
        y = function(x, i, mask)
        return y, y.stride(), y.requires_grad and torch.autograd.grad(y, x, y.detach().exp())

    want = outcome()
    with bten.enabled(only=name):
        assert calls_to_bten(lambda: function(x, i, mask))
    with bten.enabled():
        assert_close(outcome(), want)


def test_gradient_of_duplicate_indices_has_the_same_bits_in_ten_runs():
    m = Operands(torch.float32)
    x, index, weights = m.finite(16).requires_grad_(), m.index(16, 400_000), m.finite(400_000)
    with oracle.threads(1):
        (want,) = torch.autograd.grad(x[index], x, weights)
    with bten.enabled(), oracle.threads(2):
        for _ in range(10):
            assert_same(torch.autograd.grad(x[index], x, weights)[0], want)


def _as_written(call):
    """`Call.on_aten` would repair the indices that aten refuses."""
    return overload_of(torch.ops.aten, call.op)(*call.args, **call.kwargs)


_INT32, _LAST = tensor([0], dtype=torch.int32), tensor([-1])
_ATEN_ALONE_REFUSES = [
    Call("index_copy", (zeros(3), 0, _LAST, ones(1))),
    Call("index_copy_", (zeros(3), 0, _LAST, ones(1))),
    Call("index_copy_", (zeros(3), 0, _INT32, ones(1))),
    Call("index_fill_.int_Scalar", (zeros(3), 0, _INT32, 1)),
    Call("put_", (zeros(3), _INT32, ones(1))),
    Call("take", (zeros(3), _INT32)),
    Call("mm", (ones(2).int(), ones(2).int())),
    Call("bmm", (ones(1, 2, 2).int(), ones(3, 2, 2).int())),
    Call("sum.IntList_out", (ones(2), [0]), {"dtype": torch.int8, "out": zeros(())}),
    Call("add.Tensor", (ones(2).int(), ones(2).int()), {"alpha": 0.5}),
]


def test_what_aten_refuses_stays_refused():
    refusals = [row.values for row in (*INDEXING_REFUSALS, *NUMERIC_REFUSALS)]
    calls = [
        (call, error)
        for call, error, _, unlike_aten in refusals
        if not unlike_aten and call.op not in overloads.WITHOUT_TWIN
    ]
    for call in _ATEN_ALONE_REFUSES:
        with pytest.raises((IndexError, RuntimeError)) as raised:
            _as_written(call)
        calls.append((call, raised.type))
    bten.enable()
    for call, error in calls:
        with naming(call), suppress(*error if isinstance(error, tuple) else [error]):
            _as_written(call.map(twin))
            raise AssertionError("was not refused")


UNSUPPORTED = {
    "sparse": lambda: (torch.eye(3).to_sparse() * 2).to_dense(),
    "dense plus sparse": lambda: ones(3, 3) + torch.eye(3).to_sparse(),
    "sparse rows": lambda: torch.eye(3).to_sparse().index_select(0, tensor([2])).to_dense(),
    "meta": lambda: tensor((zeros(3, device="meta") + 1)[tensor([0, 1])].shape),
    "conjugate view": lambda: torch.dot(tensor([1j, 2]).conj(), tensor([3j, 4])),
    "negative view": lambda: tensor([1j, 2j]).conj().imag.double(),
    "another layout": lambda: ones(1, 2, 3, 4).to(torch.int8, memory_format=torch.channels_last),
    "opaque dtype": lambda: zeros(4).view(torch.bits8)[tensor([0, 5])].view(torch.uint8),
    "scale dtype": lambda: ones(4).to(torch.float8_e8m0fnu).isnan(),
    "float32 product": lambda: ones(3, 4) @ ones(4, 5),
}


@pytest.mark.parametrize("label", UNSUPPORTED)
def test_unsupported_inputs_go_to_aten(label):
    def outcome():
        try:
            result = UNSUPPORTED[label]()
        except RuntimeError as error:
            return str(error)
        return result.tolist(), result.stride()

    want = outcome()
    with bten.enabled():
        assert outcome() == want


def test_in_place_calls_keep_autograds_guards():
    x = ones(3, requires_grad=True)
    with bten.enabled():
        saved = x * 2
        loss, version = saved.square().sum(), saved._version
        assert calls_to_bten(lambda: saved.detach().add_(saved.detach()))
    assert saved._version == version + 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def _dispatch_tables():
    return {op: torch._C._dispatch_dump(f"aten::{op}") for ops in OVERRIDES.values() for op in ops}


def test_disabling_restores_the_dispatch_table():
    before = _dispatch_tables()
    bten.enable()
    assert [op for op, table in _dispatch_tables().items() if table == before[op]] == []
    bten.enable(only="sum")
    bten.disable()
    assert _dispatch_tables() == before
    assert not calls_to_bten(ones(3).sum)


def test_no_warning_is_printed():
    program = "import bten, torch; bten.enable(); bten.enable(only='sum'); torch.ones(3).sum()"
    run = child.python("-W", "error", "-c", program)
    assert (run.returncode, run.stdout, run.stderr) == (0, "", "")


def test_blocks_nest_and_survive_exceptions():
    x = ones(3)
    with bten.enabled(exclude=["sum"]):
        assert set(bten.reroutable()) - set(bten.rerouted()) == {"sum"}
        with pytest.raises(KeyError), bten.enabled(only=iter(["sum", "exp"]), exclude="exp"):
            assert (calls_to_bten(x.sum), calls_to_bten(x.exp)) == (1, 0)
            bten.disable()
            raise KeyError
        assert (calls_to_bten(x.sum), calls_to_bten(x.exp)) == (0, 1)
    assert (bten.rerouted(), calls_to_bten(x.exp)) == ([], 0)


def test_enabled_decorates_a_function():
    decorated = bten.enabled(only="sum")(bten.rerouted)
    assert (decorated(), decorated(), bten.rerouted()) == (["sum"], ["sum"], [])


def test_every_thread_is_rerouted():
    counts = []
    worker = threading.Thread(target=lambda: counts.append(calls_to_bten(ones(3).sum)))
    with bten.enabled():
        worker.start()
        worker.join()
    assert counts == [1]


@pytest.mark.parametrize(
    ("choice", "says"),
    [
        ({"only": ["sum", "indx"]}, "'indx'.*index_put"),
        ({"exclude": "sin_"}, "'sin_'.*index_put"),
        ({"devices": "mps"}, "'mps'.*cpu, cuda"),
    ],
)
def test_unknown_names_are_explained_and_change_nothing(choice, says):
    bten.enable(only="exp")
    with pytest.raises(ValueError, match=says):
        bten.enable(**choice)
    assert bten.rerouted() == ["exp"]


@pytest.mark.deselect_if(torch.ops.bten._has_cuda(), reason="needs a build without CUDA")
def test_cuda_needs_a_build_with_its_kernels():
    with pytest.raises(RuntimeError, match="BTEN_CUDA=1"):
        bten.enable(devices=["cpu", "cuda"])


@pytest.mark.parametrize("where", [pytest.param("cuda", marks=NEEDS_GPU)])
def test_cuda_is_opt_in(where):
    x = ones(3, device=where)
    with bten.enabled():
        assert not calls_to_bten(x.sum)
    with bten.enabled(devices=where):
        assert (calls_to_bten(x.sum), calls_to_bten(ones(3).sum), x.sum().item()) == (1, 0, 3)
