"""The dispatch mode that shows an audit every operator call, and the functions that start one."""

import os
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKey, DispatchKeySet
from torch._ops import OpOverload
from torch.utils._python_dispatch import (
    TorchDispatchMode,
    _get_current_dispatch_mode_stack,
    is_traceable_wrapper_subclass,
)

from bten._audit import saved_calls
from bten._audit.aten_call import AtenCall
from bten._audit.fused_call import FUSED, call_of
from bten._audit.report import AuditReport, Finding
from bten._audit.sides import outcome_of, seconds_on_each_side
from bten._audit.source_lines import SourceFinder
from bten._audit.unseen import Unseen
from bten._audit.verdict import compare, summary
from bten._check.call import tensors_in
from bten._choices import Routing
from bten._declarations import OVERRIDES, kernel_of, overload_of
from bten._drop_in import on_standby, preferring_bten, routing_of
from bten._dtypes import dtype_name
from bten._names import Names
from bten.pyg._diversion import is_diverting

_MOST_SAVED = 10
# A verdict changes settings of the whole process and puts them back, so audits take turns.
_judging = threading.RLock()
os.register_at_fork(
    before=_judging.acquire, after_in_parent=_judging.release, after_in_child=_judging.release
)

# Operators that only pass their work on to rerouted ones. Others of their kind stay closed: some
# pass numbers on in a form that cannot make the trip through Python.
_WRAPPERS = frozenset(
    (
        *("_unsafe_index", "_unsafe_index_put", "index_put", "index_fill", "put", "embedding"),
        *("masked_fill", "masked_scatter", "sum", "mean", "add", "sub", "mul", "div", "stack"),
        *("rsub", "floor_divide", "dot", "vdot", "sort"),
    )
)
# bten.pyg calls these by bten's own names, and they are compared as the aten calls that they equal.
_ATEN_TWINS = {
    kernel_of(name): overload_of(torch.ops.aten, name)
    for name in ("index_select", "index_add_", "index_reduce")
}
# torch hides these from a mode's calls, which would spoil kernels that make such views inside.
_LAZY_VIEWS = (
    DispatchKeySet(DispatchKey.Conjugate)
    | DispatchKeySet(DispatchKey.Negative)
    | DispatchKeySet(DispatchKey.ZeroTensor)
)


@cache
def _composite_key(op: OpOverload) -> DispatchKey | None:
    """The key of the kernel to run with the audit looking inside, if `op` has such a kernel."""
    name = op._name
    if not torch._C._dispatch_has_kernel(name):
        return None
    keys = [DispatchKey.CompositeImplicitAutograd]  # seen only where autograd is off
    if op.namespace == "aten" and op._opname.removesuffix("_") in _WRAPPERS:
        keys.append(DispatchKey.CompositeExplicitAutograd)
    has_kernel = partial(torch._C._dispatch_has_kernel_for_dispatch_key, name)
    if has_kernel(DispatchKey.CPU) or has_kernel(DispatchKey.CUDA):
        return None
    return next(filter(has_kernel, keys), None)


def _is_plain(tensor: Tensor) -> bool:
    special = tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized
    return not (special or tensor._is_zerotensor())


def _finish_queued_work(call: AtenCall) -> None:
    """What a GPU still has to do belongs to the program's time, not the audit's."""
    for device in {tensor.device for tensor in call.tensors if tensor.is_cuda}:
        torch.cuda.synchronize(device)


class Auditor(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, routing: Routing, save_to: Path | None) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.report = AuditReport()
        self.own_seconds = 0.0
        self._started = time.perf_counter()
        self._operator_of = FUSED | {
            overload_of(torch.ops.aten, overload): operator
            for operator in routing.operators
            for overload in OVERRIDES[operator]
        }
        self._devices = routing.devices | {"cpu"}  # a GPU's call may have a CPU scalar or index
        self._save_to = save_to
        self._sources = SourceFinder()
        self._process = os.getpid()
        self.unseen = Unseen()

    def start_clock(self) -> None:
        torch.scalar_tensor(0, device="cpu")  # a mode's first call spends seconds on imports
        self.report.left_to_aten.clear()
        self.own_seconds, self._started = 0.0, time.perf_counter()

    def report_so_far(self) -> AuditReport:
        self.report.other_seconds = time.perf_counter() - self._started - self.own_seconds
        self.report.unseen = self.unseen.places()
        return self.report

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Otherwise `torch.compile` would quietly fall back to eager mode."""
        return True

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        call = call_of(func, args, kwargs or {})
        if not isinstance(func, OpOverload):
            return call()
        if any(kind is not Tensor for kind in types):
            # A wrapper such as DTensor comes back here with the plain tensors inside it.
            is_wrapped = any(map(is_traceable_wrapper_subclass, call.tensors))
            return NotImplemented if is_wrapped else call()
        with torch._C._ForceDispatchKeyGuard(
            torch._C._dispatch_tls_local_include_set(),
            torch._C._dispatch_tls_local_exclude_set() - _LAZY_VIEWS,
        ):
            if os.getpid() == self._process:
                return self._run(call)
            self.unseen.note_process()  # a forked worker inherits the mode, but cannot report
            return call()

    def _run(self, call: AtenCall) -> Any:
        started = time.perf_counter()
        self.unseen.note_audited_thread()
        self._sources.note_call(call.args)
        twin_op = _ATEN_TWINS.get(call.op) if is_diverting() else None
        twin = AtenCall(twin_op, call.args, call.kwargs) if twin_op else call
        operator, key = self._operator_of.get(twin.op), _composite_key(call.op)
        is_covered = (operator or key) and self._covers(call.tensors, operator == "coalesce")
        self.own_seconds += time.perf_counter() - started
        if is_covered and operator:
            return self._run_audited(operator, twin, call)
        if is_covered and key:
            with self:
                return call.op._op_dk(key, *call.args, **call.kwargs)
        return self._run_on_aten(call)

    def _run_on_aten(self, call: AtenCall) -> Any:
        started = time.perf_counter()
        result = call()
        ended = time.perf_counter()
        if call.op.namespace == "aten" and not call.op.is_view:
            tensors = call.tensors or tensors_in(result)
            dtype = dtype_name(tensors[0].dtype) if tensors else ""
            line = self._sources.current().line
            self.report.add_left(call.op._opname, dtype, line, ended - started)
        self.own_seconds += time.perf_counter() - ended
        return result

    def _covers(self, tensors: list[Tensor], takes_sparse: bool) -> bool:
        devices = {tensor.device.type for tensor in tensors}
        is_taken = all(_is_plain(each) or (takes_sparse and each.is_sparse) for each in tensors)
        return bool(devices) and devices <= self._devices and is_taken

    def _run_audited(self, operator: str, twin: AtenCall, call: AtenCall) -> Any:
        """The shadows run first, while an in-place call's inputs are as the program left them."""
        _finish_queued_work(call)
        started = time.perf_counter()
        try:
            with preferring_bten(False):
                compared = self._compare_sides(operator, twin)
        finally:
            self.own_seconds += time.perf_counter() - started
        if not compared:
            return self._run_on_aten(call)
        started = time.perf_counter()
        try:
            return call()
        finally:
            _finish_queued_work(call)
            self.own_seconds += time.perf_counter() - started

    def _compare_sides(self, operator: str, call: AtenCall) -> bool:
        """Return whether the report has this call's time on both sides."""
        totals = self.report.totals_of(operator)
        ours = outcome_of(call, on_bten=True)
        if not (ours.reached_bten or ours.error):
            totals.left_to_aten += 1
            return False
        theirs = outcome_of(call, on_bten=False)
        dtype, device = dtype_name(call.tensors[0].dtype), call.tensors[0].device
        totals.calls += 1
        totals.dtypes.add(dtype)
        with _judging:
            difference = compare(call, theirs, ours)
        if difference:
            finding = self.report.add_difference(
                operator, self._sources.current(), dtype, difference
            )
            if finding and difference.mismatch:
                self._save(call, finding)
        if ours.error or theirs.error:
            return False

        first = theirs.seconds, ours.seconds
        del ours, theirs
        aten_seconds, bten_seconds = seconds_on_each_side(
            call, device, totals.calls % 2 == 0, first
        )
        totals.aten_seconds += aten_seconds
        totals.bten_seconds += bten_seconds
        return True

    def _save(self, call: AtenCall, finding: Finding) -> None:
        number = len(self.report.mismatches)
        if self._save_to is None or number > _MOST_SAVED:
            return
        path = self._save_to / f"{finding.operator}-{self._process}-{number}.pt"
        try:
            saved_calls.save(call, path)
            finding.saved = str(path)
        except (OSError, RuntimeError) as error:
            warnings.warn(f"the audit could not save {path}: {error}", RuntimeWarning, stacklevel=1)


@contextmanager
def auditing(routing: Routing, save_to: str | os.PathLike[str] | None) -> Iterator[Auditor]:
    if any(isinstance(mode, Auditor) for mode in _get_current_dispatch_mode_stack()):
        raise RuntimeError("an audit is already running in this thread")
    folder = None if save_to is None else Path(os.path.expanduser(save_to)).absolute()
    auditor = Auditor(routing, folder)
    with on_standby(routing), auditor.unseen, auditor:
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
        auditor.start_clock()
        try:
            yield auditor
        finally:
            auditor.report_so_far()


@contextmanager
def audit(
    *,
    only: Names | None = None,
    exclude: Names = (),
    devices: Names = "cpu",
    save_to: str | os.PathLike[str] | None = None,
) -> Iterator[AuditReport]:
    """Compare aten and bten on each call that `enable` would reroute in this thread's block.

    Calls of the fused graph operators are compared too, with their unfused formulas.
    The comparison runs on copies. The program gets the results that it would get without the
    audit: aten's, or bten's if that is enabled, in which case only enabled operators are compared.
    `only`, `exclude` and `devices` are as for `enable`. The inputs of the first ten mismatches go
    to the folder `save_to`, for `replay`.
    """
    with auditing(routing_of(only, exclude, devices), save_to) as auditor:
        yield auditor.report


def replay(path: str | os.PathLike[str]) -> AuditReport:
    """Audit once more the call that an audit saved to `path`.

    Raises `ValueError` if the file holds no call that can be compared.
    """
    call = saved_calls.load(path)
    devices = {tensor.device.type for tensor in call.tensors} | {"cpu"}
    failure = None
    with audit(devices=devices) as report:
        try:
            call()
        except Exception as error:
            failure = error
    # An error that only one side raises is a finding.
    if failure and not (report.mismatches or report.differences):
        raise ValueError(f"cannot run the call in {path}: {summary(failure)}") from failure
    if not any(totals.calls for totals in report.operators.values()):
        raise ValueError(f"nothing was compared: the drop-in leaves the call in {path} to aten")
    return report
