"""The schemas, signatures, classes and flags in public_api.txt stay as they are."""

import pytest

from harness.public_api import breaks, current, pinned


def test_nothing_public_was_removed_or_changed():
    assert breaks(pinned(), current()) == [], "this breaks programs that use bten"


def test_everything_public_is_pinned():
    assert sorted(current() - pinned()) == [], (
        "to promise these too, run `PYTHONPATH=python:test python -m harness.public_api`"
    )


_FUNCTION = "bten.f(x, dims=(0, 1), *, out=None)"
_SCHEMA = "bten::f.out(Tensor(a!) self, int[] dims=[0, 1]) -> Tensor(a!)"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (_FUNCTION, "bten.f(x, dims=(0, 1), keep=False, *, out=None)"),
        (_FUNCTION, "bten.f(x, dims=(0, 1), *, alpha=1, out=None)"),
        (_SCHEMA, "bten::f.out(Tensor(a!) self, int[] dims=[0, 1], *, bool b=False) -> Tensor(a!)"),
        ("bten.f()", "bten.f(x=1)"),
    ],
)
def test_an_optional_parameter_is_no_break(old, new):
    assert breaks({old}, {new, "bten.g(x)"}) == []


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (_FUNCTION, "bten.g(x, dims=(0, 1), *, out=None)"),
        (_FUNCTION, "bten.f(y, dims=(0, 1), *, out=None)"),
        (_FUNCTION, "bten.f(x, dims=(0, 2), *, out=None)"),
        (_FUNCTION, "bten.f(x, keep=False, dims=(0, 1), *, out=None)"),
        (_FUNCTION, "bten.f(x, *, dims=(0, 1), out=None)"),
        (_FUNCTION, "bten.f(x, dims=(0, 1), *, out=None, alpha)"),
        (_FUNCTION, "bten.f(x, dims=(0, 1))"),
        (_SCHEMA, "bten::f.out(Tensor self, int[] dims=[0, 1]) -> Tensor(a!)"),
        (_SCHEMA, "bten::f.out(Tensor(a!) self, int[] dims=[0, 1]) -> ()"),
        ("bten.Report.ok", "bten.Report.ok()"),
        ("python -m bten info()", "python -m bten info(file)"),
        ("bten check --json: takes 0, defaults to False", "bten check --json: takes 1"),
    ],
)
def test_any_other_change_is_a_break(old, new):
    assert breaks({old}, {new}) == [old]
