"""Making one call on aten and on bten, and requiring the same outcome but for `departures`."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from bten._audit.aten_call import AtenCall
from bten._check import agreement, oracle
from bten._declarations import overload_of
from harness.call_paths import DIRECT, DROP_IN, rerouted_calls
from harness.comparison import departures
from harness.comparison.call_copies import Copy, mapped, with_plain_bools
from harness.comparison.value_departures import OTHER_VALUES
from harness.devices import CPU
from harness.verify import (
    assert_same,
    geometry,
    result_bytes,
    truth,
    twin,
)

_UNINITIALISED = ("empty", "empty_like")
# Errors that aten can only raise too if its operands are not separate copies.
_ABOUT_SHARED_MEMORY = ("single memory location", "doesn't match the broadcast shape")


def _target(call, position=None):
    return call.written[position or 0] if call.op._schema.is_mutable else None


def _may_share_memory(call):
    target = _target(call)
    aliases = sum(torch._C._is_alias_of(target, tensor) for tensor in call.tensors)
    return aliases > 1 or 0 in target.stride()


def _are_identical(a, b):
    return a.dtype == b.dtype and torch.equal(result_bytes(a), result_bytes(b))


def _has_no_slices(call):
    is_unique = departures.operator_of(call) in oracle.UNIQUES
    return is_unique and (call.args[0].dim() == 0 or call.args[0].numel() == 0)


def _needs_alignment(call, path):
    """aten's own kernels crash on misaligned complex128. They resolve views, and back `matmul`."""
    doubles = [tensor for tensor in call.tensors if tensor.dtype == torch.complex128]
    reaches_aten = path is DROP_IN or departures.operator_of(call) == "matmul"
    return any(reaches_aten or tensor.is_conj() or tensor.is_neg() for tensor in doubles)


@dataclass
class _Outcome:
    call: AtenCall
    result: Tensor | None = None
    error: Exception | None = None

    @classmethod
    def of(cls, call, run=AtenCall.__call__, position=None):
        try:
            return cls(call, run(call) if position is None else run(call)[position])
        except Exception as error:
            return cls(call, error=error)

    @cached_property
    def traits(self):
        result, first = self.result, self.call.args[0]
        is_view = isinstance(first, Tensor) and torch._C._is_alias_of(result, first)
        # aten's product of two conjugate views leaves the bit on its result. It has no complex
        # index_reduce, and the real tensor that stands in cannot have the bit.
        operator = departures.operator_of(self.call)
        is_product = operator in ("dot", "matmul") or (
            operator == "index_reduce" and result is first
        )
        return geometry(result) | {
            "view": is_view and result.numel() > 0 and _target(self.call) is None,
            "conj": result.is_conj() and not is_product,
            "neg": result.is_neg(),
        }

    def __str__(self):
        return f"raises {self.error!r}" if self.error else f"returns {self.result!r}"


class Comparison:
    """Needs `aten_beside_drop_in`. `tally` counts the calls, and the departures needed."""

    def __init__(self, call, tally, device=CPU, skew=0, position=None):
        self.position = position  # of the result that is compared, if there are several
        self.call, self.tally, self.device, self.skew = call, tally, device, skew
        self._references, self._accepted = {}, None

    def _on_aten(self, call):
        """Each operand is a separate copy, so an input that overlaps the output is copied first."""
        return _Outcome.of(mapped(call, with_plain_bools), position=self.position)

    def _reference(self, path):
        """The call in a form that aten takes, the rows that rewrote it, and aten's outcome."""
        call, rows = self.call, []
        for row in departures.OTHER_INDICES:
            if (path is DIRECT or row.under_drop_in) and (rewritten := row.rewrite(call)):
                call, rows = rewritten, [*rows, row]
        key = tuple(row.reason for row in rows)
        if key not in self._references:
            self._references[key] = self._on_aten(call)
        return call, rows, self._references[key]

    def check(self, path):
        """Return bten's result, if it has one."""
        if not path.takes(self.call):
            return None
        call, rows, theirs = self._reference(path)
        wider, widening = None, departures.widening_for(call, theirs.error)
        if widening:
            wider = _Outcome.of(call, widening.rewrite)
            wider = wider if wider.error else self._on_aten(wider.result)
        if self.device is not CPU and (wider or theirs).error:
            return None  # on a GPU, bad data trips a device assert

        skew = 0 if self.skew and _needs_alignment(self.call, path) else self.skew
        copy = Copy(self.call, self.device.holds_tensors_on, skew)
        before = rerouted_calls()
        ours = _Outcome.of(copy.call, path.run, self.position)
        is_atens = rerouted_calls() == before or departures.is_declined_but_reaches_bten(call)
        if path is DROP_IN and not ours.error and is_atens:
            self.tally["left to aten"] += 1
            return None
        if not ours.error and departures.has_no_size_in_aten(call):
            functional = call.for_oracle(ours.result.dtype, self.position)
            assert_same(twin(ours.result) if skew else ours.result, oracle.expected(functional))
            self.tally[f"{path.name}: judged by the oracle alone"] += 1
            return None
        if wider and not (path is DROP_IN and departures.cannot_compute(call, ours.error)):
            theirs, rows = wider, [*rows, widening]
        if self._is_listed_refusal(path, ours, theirs):
            return None
        if ours.error or theirs.error:
            self._check_refusal(path, call, copy, ours, theirs)
            return None

        target = _target(copy.call, self.position)
        assert target is None or ours.result is target
        assert copy.is_unchanged(outside=copy.call.written), "bytes outside the output changed"
        assert ours.traits == theirs.traits, f"bten gives {ours.traits}, aten {theirs.traits}"
        got = truth(twin(ours.result) if skew else ours.result)
        if not (self._accepted and _are_identical(got, self._accepted[0])):
            self._accepted = got, self._check_values(call, got, theirs.result, bool(wider))
        rows += self._accepted[1]
        self.tally[f"{path.name}: results"] += 1
        for row in rows:
            self.tally[f"{path.name}: departure: {row.reason}"] += 1
        return got

    def alone(self):
        """bten's result, if it has one, for a call that aten cannot be given."""
        return _Outcome.of(Copy(self.call).call, DIRECT.run).result

    def _is_listed_refusal(self, path, ours, theirs):
        if not ours.error or isinstance(ours.error, type(theirs.error)):
            return False
        for row in departures.REFUSALS:
            if row.says in str(ours.error) and row.applies(self.call):
                self.tally[f"{path.name}: departure: {row.reason}"] += 1
                return True
        return False

    def _check_refusal(self, path, call, copy, ours, theirs):
        if any(words in str(ours.error) for words in _ABOUT_SHARED_MEMORY):
            shared = _Outcome.of(Copy(call).call)
            if departures.widening_for(call, shared.error):
                assert _may_share_memory(call), f"bten {ours}"
                shared = ours
            theirs = shared
        # Whatever catches aten's error has to catch bten's.
        is_caught = theirs.error and isinstance(ours.error, type(theirs.error))
        if not is_caught and _has_no_slices(call) and departures.lacks_kernel(theirs.error):
            # aten refuses a dtype that it lacks before it looks at the shape.
            theirs = self._on_aten(mapped(call, lambda x: torch.zeros(x.shape)))
            is_caught = theirs.error and isinstance(ours.error, type(theirs.error))
        assert is_caught, f"bten {ours}\naten {theirs}"
        if path is DIRECT:
            assert copy.is_unchanged(), f"wrote before raising {ours.error!r}"
        self.tally[f"{path.name}: refusals"] += 1

    def _check_values(self, call, got, theirs, is_wider):
        """Return the departures that it takes to explain `got`."""
        operator = departures.operator_of(call)
        if operator in _UNINITIALISED:
            assert got.dtype == theirs.dtype
            return []
        if is_wider:
            # The oracle knows better how to compute, but not what an expanded target holds.
            theirs = theirs.to(call.args[0].dtype) if operator in departures.FILLS else None
        wrong, needed = torch.ones(got.shape, dtype=torch.bool), []
        if theirs is not None:
            assert got.dtype == theirs.dtype
            wrong = ~agreement.same_bits(got, truth(theirs))
            if not wrong.any():
                return needed
        functional = mapped(call, with_plain_bools).for_oracle(got.dtype, self.position)
        exact, device = oracle.expected(functional), self.device.computes_like
        if got.dtype != exact.dtype:
            assert _target(call) is not None, f"bten gives {got.dtype}, not {exact.dtype}"
            got = self._before_conversion(functional, got)
        if theirs is None or self.device is not CPU:
            wrong &= ~agreement.acceptable(functional, got, exact, device)
        for row in OTHER_VALUES:
            if wrong.any() and row.applies(functional, exact.dtype):
                explained = wrong & row.judge(functional, got, exact, device)
                needed += [row] if explained.any() else []
                wrong &= ~explained
        if wrong.any():
            raise AssertionError(_describe(functional, wrong, got, exact, theirs))
        return needed

    def _before_conversion(self, call, got):
        """A target of another dtype has to hold the functional form's result, converted."""
        call = AtenCall(overload_of(torch.ops.aten, call.op), call.args, call.kwargs)
        path = DIRECT if DIRECT.takes(call) else DROP_IN
        result = truth(path.run(Copy(call, self.device.holds_tensors_on).call))
        assert_same(got, result.to(got.dtype))
        return result


def _describe(call, wrong, got, want, theirs):
    first = tuple(wrong.nonzero()[0].tolist())
    text = agreement.describe(~wrong, got, want)
    if theirs is not None:
        text += f"; aten gives {theirs[first].item()!r}"
    if call.name in oracle.ARITHMETIC + oracle.MATH:
        operands = [
            x.expand(got.shape)[first].item() if torch.is_tensor(x) else x for x in call.args
        ]
        text += f" for {operands}"
    return text
