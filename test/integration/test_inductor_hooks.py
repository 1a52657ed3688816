"""How bten's corrections reach plain Inductor, and which graphs they leave alone."""

import pytest
import torch
from torch._dynamo.utils import counters

from bten._inductor import hooks
from harness.child import output_of
from harness.compiling import compile_afresh, empty_caches  # noqa: F401

_IS_HOOKED = "print(hasattr(compile_fx.fx_codegen_and_compile, '__wrapped__'))"


def test_import_of_bten_waits_for_the_compiler():
    script = f"""
import sys, bten
print('torch._dynamo' in sys.modules, 'torch._inductor' in sys.modules)
from torch._inductor import compile_fx
{_IS_HOOKED}"""
    assert output_of("-c", script) == "False False\nTrue\n"


@pytest.mark.full
@pytest.mark.parametrize("then", ["bten", "bten._inductor"])
def test_import_of_bten_after_the_compiler(then):
    script = f"from torch._inductor import compile_fx; import {then}; {_IS_HOOKED}"
    assert output_of("-c", script) == "True\n"


def _with_bten(x):
    torch.ops.bten.exp_(x)


def _without_bten(x):
    return x @ x


def _run(program):
    torch.compiler.reset()
    torch.compile(program, fullgraph=True)(torch.ones(2, 2))


@pytest.mark.parametrize(("program", "is_shared"), [(_with_bten, False), (_without_bten, True)])
def test_cached_graphs_from_before_the_corrections(program, is_shared, monkeypatch):
    def hits():
        counters.clear()
        _run(program)
        return counters["inductor"]["fxgraph_cache_hit"]

    keys = hooks.FxGraphHashDetails
    with empty_caches():
        with monkeypatch.context() as uncorrected:
            uncorrected.setattr(keys, "__init__", keys.__init__.__wrapped__)
            assert hits() == 0
        assert [hits(), hits()] == [is_shared, 1]


def test_only_graphs_with_a_bten_call_are_changed(monkeypatch):
    changed = []
    plan_writes = hooks.plan_writes
    monkeypatch.setattr(hooks, "plan_writes", lambda graph: changed.append(plan_writes(graph)))
    _run(_without_bten)
    assert not changed
    _run(_with_bten)
    assert changed
