"""Every process of a program runs on bten, however it was started."""

import pytest

from harness import child

_LOADER = """
import sys, torch
from torch.utils.data import DataLoader

def total():
    ones = torch.ones(4096, dtype=torch.bfloat16)
    return int(torch.zeros(1, dtype=torch.bfloat16).index_add_(0, torch.zeros(4096).long(), ones))

class Totals(torch.utils.data.Dataset):
    def __len__(self): return 1
    def __getitem__(self, i): return total()

def in_workers(*methods):
    for method in methods:
        print(*DataLoader(Totals(), None, num_workers=1, multiprocessing_context=method))
"""


def _script(folder, main):
    path = folder / "program.py"
    path.write_text(f"{_LOADER}\nif __name__ == '__main__':\n    {main}\n")
    return path


def test_workers_inherit_run_by_every_start_method(tmp_path):
    script = _script(tmp_path, "in_workers('fork', 'spawn', 'forkserver')")
    assert child.output_of("-m", "bten", "run", script).split() == ["4096"] * 3


def test_a_worker_gets_the_choice_that_holds_as_it_starts(tmp_path):
    main = """import bten
    with bten.enabled(): in_workers('forkserver')
    with bten.enabled(exclude='index_add'): in_workers('forkserver')"""
    assert child.output_of(_script(tmp_path, main)).split() == ["4096", "256"]


def test_torchrun(tmp_path):
    script = _script(tmp_path, "sys.stdout.write(f'{total()} ')")
    launcher = [*child.TORCHRUN, "--nproc-per-node=2"]
    assert child.output_of(*launcher, "-m", "bten", "run", script).split() == ["4096"] * 2


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_the_audit_says_that_it_missed_them(method, tmp_path):
    run = child.python("-m", "bten", "audit", _script(tmp_path, f"in_workers('{method}')"))
    assert (run.returncode, run.stdout.split()) == (0, ["256"])
    assert "did not see the operators of worker processes" in run.stderr
