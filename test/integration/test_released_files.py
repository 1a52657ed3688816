"""The files in test/released, which a released bten wrote, keep opening and keep their meaning."""

import json

import pytest
import torch
from torch.testing import assert_close

import bten
from bten.__main__ import main
from harness.planting import wrong_flip
from released.make_files import FOLDER, InPlaceCalls, example_inputs


def _stored(name):
    return json.loads((FOLDER / name).read_text())


@pytest.mark.deselect_if(
    torch.__version__ < _stored("check.json")["environment"]["torch"].partition("+")[0],
    reason="torch does not open what a later torch exported",
)
@pytest.mark.parametrize(
    ("name", "holds"),
    [("in_place.pt2", "bten.index_put_"), ("in_place_decomposed.pt2", "bten._write_index_put_")],
)
def test_an_exported_program_gives_atens_results(name, holds):
    program = torch.export.load(FOLDER / name)
    assert holds in program.graph_module.code
    ours, theirs = example_inputs(), example_inputs()
    assert_close(program.module()(*ours), InPlaceCalls()(*theirs, ops=torch.ops.aten))
    assert_close(ours, theirs)
    assert not torch.equal(ours[0], example_inputs()[0])


def test_a_saved_call_is_replayed():
    report = bten.replay(FOLDER / "saved_call.pt")
    assert (report.ok, report.operators["flip"].calls) == (True, 1)
    with wrong_flip():
        (finding,) = bten.replay(FOLDER / "saved_call.pt").mismatches
    assert finding.worst.detail == _stored("audit.json")["mismatches"][0]["detail"]


def _fields(value, path=()):
    """The path and type of each value. A list's items share one path."""
    if isinstance(value, dict):
        return {field for key, each in value.items() for field in _fields(each, (*path, key))}
    if isinstance(value, list):
        return {field for each in value for field in _fields(each, (*path, "[]"))}
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return {(path, "number" if is_number else type(value).__name__)}


def _assert_keeps_fields(now, stored):
    assert now["format_version"] == stored["format_version"]
    assert _fields(stored) - _fields(now) == set()


def test_the_audits_json_keeps_its_fields(tmp_path):
    ones, first = torch.ones(300).bfloat16(), torch.zeros(300).long()
    with wrong_flip(), bten.audit(save_to=tmp_path) as report:
        torch.arange(5.0).flip(0)
        torch.zeros(1).bfloat16().index_put((first,), ones, True)
    now, stored = report.as_dict(), _stored("audit.json")
    _assert_keeps_fields(now, stored)
    for findings in ("mismatches", "differences"):
        for field in ("operator", "calls", "mismatch", "dtype", "largest", "nearer", "aten_error"):
            assert now[findings][0][field] == stored[findings][0][field]


def test_the_json_of_check_keeps_its_fields(capsys):
    assert main(["check", "--op", "take", "--json"]) == 0
    _assert_keeps_fields(json.loads(capsys.readouterr().out), _stored("check.json"))


def test_a_scaler_goes_on_from_its_saved_state():
    scaler, weight = bten.GradScaler("cpu"), torch.ones(2, requires_grad=True)
    scaler.load_state_dict(torch.load(FOLDER / "scaler.pt"))
    assert scaler.get_scale() == 64
    scaler.scale(weight.sum()).backward()
    scaler.step(torch.optim.SGD([weight]))
    scaler.update()
    assert scaler.get_scale() == 128  # the third clean step of three
