"""The samples of torch's OpInfo database, through `torch.ops.bten` and with bten enabled."""

import random
import re
from functools import partial
from pathlib import Path

import pytest
import torch
from torch.autograd import grad
from torch.utils._pytree import tree_leaves, tree_map

from bten._audit.aten_call import AtenCall, name_of
from bten._check import oracle
from bten._check.call import Call, tensors_in
from bten._declarations import overload_of
from bten._dtypes import COMPLEX, DTYPES, INEXACT
from harness import overloads
from harness.call_paths import DIRECT, DROP_IN, rerouted
from harness.case import naming
from harness.comparison import departures
from harness.comparison.call_copies import LaidOut
from harness.comparison.chains import InFloat64, assert_chains_agree
from harness.comparison.derivatives import (
    as_promised,
    aten_has_forward_mode,
    derivatives,
    direction,
    leaves,
    with_inputs,
)
from harness.comparison.differential import Comparison
from harness.comparison.torch_samples import OP_INFOS, aten_call, label
from harness.comparison.value_departures import OTHER_VALUES
from harness.planting import planted, wrong_flip

pytestmark = [pytest.mark.usefixtures("aten_beside_drop_in"), pytest.mark.filterwarnings("ignore")]

_TWINS = {Call(op, ()).name for op in overloads.FUNCTIONAL if op not in overloads.WITHOUT_TWIN}
_CASTS = "to bool byte char short int long half bfloat16 float double chalf cfloat cdouble"
# aten has no second derivative of these, and no forward mode.
_FIRST_ORDER_ONLY = {
    "_segment_reduce": "segment_reduce",
    "nn.functional.embedding_bag": "embedding_bag",
}
# The aten operator that each OpInfo is run for.
OPERATOR_OF = {
    **{name: name for name in (*_TWINS - {"index", "_unique2", "unique_dim"}, "mm", "bmm")},
    **dict.fromkeys(_CASTS.split(), "_to_copy"),
    "__getitem__": "index",
    "true_divide": "div",
    "unique": ("_unique2", "unique_dim"),
    **_FIRST_ORDER_ONLY,
    **{f"__r{name}__": name for name in ("add", "mul", "matmul")},
}
COVERED = [
    info
    for info in OP_INFOS
    if info.name in OPERATOR_OF and not re.search("triton|binary", info.variant_test_name)
]
_ONLY_REROUTED = ("mm", "bmm")
# The last two copy, and so reach bten, only for layouts that the samples lack.
_NEVER_REROUTED = (
    "empty",
    "empty_like",
    "full",
    "full_like",
    "conj_physical",
    "reshape",
    "flatten",
)
_QUICK_DTYPES = (torch.bool, torch.int64, torch.bfloat16, torch.float32, torch.complex64)
_QUICK_SAMPLES = 6
_LARGE = 10_000
# aten's `scatter` has none if it reduces.
_NO_DERIVATIVE = re.compile("derivative for aten::scatter_? is not implemented")


def _samples(info, dtype, with_references):
    """Those for a dtype that torch's generator cannot fill are converted from a wider one."""
    torch.manual_seed(0)
    generators = [partial(info.sample_inputs, include_conjugated_inputs=dtype in COMPLEX)]
    if with_references and info.reference_inputs_func:
        generators.append(info.reference_inputs)
    donor = oracle.wider(dtype)

    def narrowed(value):
        if isinstance(value, torch.Tensor) and value.dtype == donor:
            return value.to(dtype)
        return dtype if value is donor else value

    for generate in generators:
        try:
            samples = list(generate("cpu", dtype))
        except (RuntimeError, TypeError, ValueError, AssertionError):
            if info.supports_dtype(dtype, "cpu"):
                raise
            has_donor = info.supports_dtype(donor, "cpu")
            donated = generate("cpu", donor) if has_donor else []
            samples = [sample.transform(narrowed) for sample in donated]
        # embedding_bag would first take the norm of its table, which is aten's work.
        can_take_norm = info.supports_dtype(dtype, "cpu")
        yield from (each for each in samples if can_take_norm or not each.kwargs.get("max_norm"))


def _some(samples, dtype):
    """Other ones for each dtype."""
    samples = list(samples)
    return random.Random(str(dtype)).sample(samples, min(len(samples), _QUICK_SAMPLES))


def _is_large(call):
    return any(tensor.numel() > _LARGE for tensor in call.tensors)


def _has_hidden_overlap(tensor):
    """aten cannot tell that two elements share memory. It writes to them in no defined order."""
    steps = [step for size, step in zip(tensor.shape, tensor.stride(), strict=True) if size > 1]
    if tensor.is_contiguous() or 0 in steps:
        return False
    places = torch.arange(tensor.untyped_storage().nbytes() // tensor.itemsize)
    return len(places.as_strided(tensor.shape, tensor.stride()).unique()) < tensor.numel()


def _outputs_for(call):
    """One that is yet to be resized, and a transposed one."""
    try:
        result = call()
    except (IndexError, RuntimeError, TypeError):
        result = next(iter(call.tensors), torch.empty(0)).new_empty(0)

    def transposed(like):
        return like.new_zeros(like.shape[::-1]).permute([*range(like.dim())][::-1])

    if len(call.result_positions) > 1 and torch.is_tensor(result):
        result = result, result.long()
    return tree_map(lambda like: like.new_empty(0), result), tree_map(transposed, result)


def _forms(info, sample):
    """The aten calls of the functional form and, if it is small, the in-place and `out=` ones."""
    reach = partial(aten_call, OPERATOR_OF[info.name], sample=sample)
    call = reach(info.op)
    if call is None or _is_large(call):
        return [call] if call else []
    forms, target = [call], sample.input
    if info.inplace_variant and torch.is_tensor(target) and not _has_hidden_overlap(target):
        forms.append(reach(info.inplace_variant))
    has_out = info.supports_out or info.name == "sum"
    takes_no_out = name_of(call.op) == "sum" or (
        info.name == "where" and not all(map(torch.is_tensor, (sample.input, *sample.args)))
    )
    if has_out and not takes_no_out and not sample.kwargs.get("as_tuple"):
        forms += [reach(info.op, out=out) for out in _outputs_for(call)]
    return list(filter(None, forms))


def _compare_both_ways(call, tally):
    for position in call.result_positions:
        comparison = Comparison(call, tally, position=position)
        for path in (DIRECT, DROP_IN):
            with naming(path.name, LaidOut(call), position):
                comparison.check(path)


@pytest.mark.parametrize("info", COVERED, ids=label)
def test_samples(info, tally, full):
    for dtype in DTYPES if full else _QUICK_DTYPES:
        samples = _samples(info, dtype, with_references=full)
        for sample in samples if full else _some(samples, dtype):
            forms = _forms(info, sample)
            tally["samples" if forms else "samples that call no covered operator"] += 1
            for call in forms:
                _compare_both_ways(call, tally)
    operator = OPERATOR_OF[info.name]
    assert tally[f"{DIRECT.name}: results"] or operator in _ONLY_REROUTED
    assert tally[f"{DROP_IN.name}: results"] or operator in _NEVER_REROUTED
    tally["OpInfos"] += 1


@pytest.mark.parametrize("info", [info for info in COVERED if info.error_inputs_func], ids=label)
def test_error_inputs(info, tally):
    for bad in list(info.error_inputs("cpu")):
        sample = bad.sample_input
        tally["error inputs"] += 1
        with naming(bad.error_regex):
            try:
                call = aten_call(OPERATOR_OF[info.name], info.op, sample)
            except bad.error_type:
                tally["refused before any operator"] += 1
                continue
            _compare_both_ways(call, tally)


def _as_call(call):
    return Call(name_of(call.op), call.args, call.kwargs)


def _derivatives_on(path, call, forward=True):
    def bind(varied):
        def run():
            # A leaf cannot be written to.
            args = (varied.args[0].clone(), *varied.args[1:]) if varied.in_place else varied.args
            return tensors_in(path(AtenCall(call.op, args, varied.kwargs)))[0]

        return run

    found = derivatives(_as_call(call), bind, forward)
    is_product = any(isinstance(each, str) and each == "prod" for each in call.args)
    if is_product and departures.is_narrow(call.args[0].dtype):
        # Its terms cancel, after roundings that no two formulas share. Wider dtypes check it.
        del found["second"]
    return found


def _as_promised(call):
    return as_promised(_as_call(call))()


def _laid_out(values, like):
    return tree_map(lambda x, model: torch.empty_like(model).copy_(x), values, like)


def _compare_direct_derivatives(call, atens, dtype):
    got, want = (_derivatives_on(path, call) for path in (DIRECT.run, _as_promised))
    if departures.has_other_gradient_layout(call):
        got = _laid_out(got, atens)
    if departures.operator_of(call) in oracle.COMBINING_SCATTERS:
        # The reference is another computation, so only aten says what a gradient's strides are.
        want = _laid_out(want, got | {"first": atens["first"]})
    assert_chains_agree(got, want, InFloat64(_derivatives_on, _as_promised, call, dtype))


def _compare_derivatives(call, tally):
    chain = partial(_derivatives_on, forward=aten_has_forward_mode(_as_call(call)))
    on_aten = partial(chain, AtenCall.__call__, call)
    try:
        result = tensors_in(call.shadow()())[0]
    except RuntimeError:
        return  # test_samples compares the errors
    if result.dtype not in INEXACT or not any(t.dtype in INEXACT for t in call.tensors):
        return
    if name_of(call.op) == "topk" and not torch.equal(call()[1], DIRECT.run(call)[1]):
        tally["aten breaks a tie in another way"] += 1  # which test_samples has judged
        return
    try:
        want = on_aten()
    except RuntimeError as error:
        if not departures.lacks_kernel(error) and not _NO_DERIVATIVE.search(str(error)):
            raise
        tally["aten has no kernel for the gradient"] += 1
        return
    with naming(LaidOut(call)):
        if DIRECT.takes(call):
            _compare_direct_derivatives(call, want, result.dtype)
            tally[DIRECT.name] += 1
        in_float64 = InFloat64(chain, AtenCall.__call__, call, result.dtype)
        assert_chains_agree(rerouted(on_aten), want, in_float64)
        tally[DROP_IN.name] += 1


_DIFFERENTIABLE = [info for info in COVERED if info.supports_autograd]


@pytest.mark.parametrize(
    "info", [info for info in _DIFFERENTIABLE if info.name in _FIRST_ORDER_ONLY], ids=label
)
def test_gradients_of_first_order(info, tally):
    def gradients(run, call):
        inputs = leaves(_as_call(call))
        varied = with_inputs(_as_call(call), inputs)
        output = tensors_in(run(AtenCall(call.op, varied.args, varied.kwargs)))[0]
        return [each.to_dense() for each in grad(output, inputs, direction(output, 1))]

    for sample in _samples(info, torch.float64, with_references=False):
        # A copy, since the call was caught in inference mode.
        call = aten_call(OPERATOR_OF[info.name], info.op, sample)._map(torch.clone)
        with naming(LaidOut(call)):
            if sample.kwargs.get("sparse") and sample.kwargs.get("scale_grad_by_freq"):
                for run in (AtenCall.__call__, DIRECT.run):
                    with pytest.raises(RuntimeError, match="scale_grad_by_freq"):
                        gradients(run, call)
                continue
            want = gradients(AtenCall.__call__, call)
            torch.testing.assert_close(gradients(DIRECT.run, call), want)
            torch.testing.assert_close(rerouted(partial(gradients, AtenCall.__call__, call)), want)
        tally["samples"] += 1
    assert tally["samples"]


@pytest.mark.parametrize(
    "info", [info for info in _DIFFERENTIABLE if info.name not in _FIRST_ORDER_ONLY], ids=label
)
def test_derivatives(info, tally, full):
    dtypes = INEXACT if full else (torch.float64, torch.complex128, torch.bfloat16)
    for dtype in filter(info.supported_backward_dtypes("cpu").__contains__, dtypes):
        samples = _samples(info, dtype, with_references=full and dtype == torch.float64)
        for sample in samples if full else _some(samples, dtype):
            for call in _forms(info, sample):
                has_out = any(each.is_out for each in call.op._schema.arguments)
                if not has_out and not _is_large(call):
                    _compare_derivatives(call, tally)
    assert tally[DROP_IN.name]


def test_every_operator_has_an_opinfo():
    assert set(tree_leaves([OPERATOR_OF[info.name] for info in COVERED])) >= {*_TWINS, "_to_copy"}


@pytest.mark.parametrize("rule", sorted(departures.RULES | {row.rule for row in OTHER_VALUES}))
def test_every_departure_is_documented(rule):
    assert rule in (Path(__file__).parents[2] / "docs" / "differences.md").read_text()


@pytest.mark.parametrize("path", [DIRECT, DROP_IN], ids=lambda path: path.name)
def test_a_wrong_kernel_is_caught(path, tally):
    call = AtenCall(overload_of(torch.ops.aten, "flip"), (torch.arange(3), [0]), {})
    with wrong_flip(), pytest.raises(AssertionError, match="3 of 3 elements differ"):
        Comparison(call, tally).check(path)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("where", [0, 1], ids=["largest element", "small element"])
def test_a_narrow_derivative_that_is_a_few_places_off_is_caught(dtype, where, tally):
    factors = torch.tensor([100, 0.7], dtype=dtype), torch.tensor([90, 0.9], dtype=dtype)
    call = AtenCall(torch.ops.aten.mul.Tensor, factors, {})
    _compare_derivatives(call, tally)
    error = torch.ones(2, dtype=dtype)
    error[where] += 3 * torch.finfo(dtype).eps
    spoilt = planted("mul.Tensor", lambda right, a, b: right(right(a, b), error))
    with spoilt, pytest.raises(AssertionError, match="1 of 2 elements differ"):
        _compare_derivatives(call, tally)
