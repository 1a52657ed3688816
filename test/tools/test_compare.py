"""`python -m bten compare`."""

import json

import pytest

from bten.__main__ import main
from bten._compare.comparison import compared, print_comparison
from bten._compare.turns import Turn


def _turns(theirs, ours, outputs=(b"1\n", b"1\n")):
    sides = zip(("aten", "bten"), (theirs, ours), outputs, strict=True)
    return {
        side: [Turn(output, each, each, 2**20) for each in times] for side, times, output in sides
    }


@pytest.mark.parametrize(
    ("ours", "says"),
    [
        ([1, 2, 3], "2.50x faster"),
        ([7, 10, 11], "2.00x slower"),
        ([1, 2, 4.5], "within the noise"),
        ([1], "within the noise"),
    ],
)
def test_a_difference_counts_only_beyond_the_noise(ours, says, capsys):
    print_comparison(compared(_turns([4, 5, 6], ours)))
    assert says in next(line for line in capsys.readouterr().out.splitlines() if "wall" in line)


def test_outputs_are_told_apart_and_shown_as_text(capsys):
    print_comparison(compared(_turns([1], [1], (b"a\n[bold]1 :smile:\n", b"a\n[/]\xff\n"))))
    printed = capsys.readouterr().out
    assert all(part in printed for part in ("differ", "aten: [bold]1 :smile:", "bten: [/]\\xff"))
    unsteady = _turns([1], [1])
    unsteady["aten"].append(Turn(b"2\n", 1, 1, 1))
    assert compared(unsteady)["outputs"] == {"verdict": "unsteady", "first_difference": ["1", "2"]}


def test_each_side_runs_in_a_process_of_its_own(tmp_path, capsys):
    (tmp_path / "slow.py").write_text("import time\ntime.sleep(0.3)")
    script, file = tmp_path / "my program.py", tmp_path / "out.json"
    script.write_text(
        "import sys, slow\nbten = sys.modules.get('bten')\n"
        "print(sys.argv[1:], bten and bten.rerouted())"
    )
    flags = ["--json", str(file), "--json", "--runs=1", "--only=Sum"]
    assert main(["compare", *flags, str(script), "--runs"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result == json.loads(file.read_text())
    assert result["outputs"]["first_difference"] == ["['--runs'] None", "['--runs'] ['sum']"]
    wall, work, peak = (
        result[name]["aten"]["median"] for name in ("wall_seconds", "work_seconds", "peak_bytes")
    )
    assert wall - work >= 0.3
    assert 0 < peak < result["peak_bytes"]["bten"]["median"]


def test_a_program_that_fails_ends_the_comparison(tmp_path, capsys):
    script = tmp_path / "program.py"
    script.write_text("import sys\nprint('no data', file=sys.stderr)\nsys.exit(7)")
    assert main(["compare", str(script)]) == 7
    assert (
        "no data\npython -m bten: the program ended with status 7 on aten"
        in capsys.readouterr().err
    )
