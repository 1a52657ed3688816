"""Writes the files beside it with the bten that is running. They were made by commit 3c2a172.

A later release adds files under new names; it never rewrites these.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import torch

import bten
from harness.planting import wrong_flip

FOLDER = Path(__file__).parent


class InPlaceCalls(torch.nn.Module):
    """Reaches the private twin of each kind of write, and the private kernels of composites."""

    def forward(self, table, rows, values, ops=torch.ops.bten):
        mask = table > 6
        ops.index_put_(table, [rows], values, True)
        ops.index_add_(table, 0, rows, values, alpha=2)
        ops.scatter_add_(table, 0, rows[:, None].expand(-1, 3), values)
        ops.index_copy_(table[1:], 0, rows[:1], values[:1])
        ops.index_fill_(table, 1, rows[1:2], 5)
        ops.put_(table, rows[:1], values[0, :1])
        ops.masked_scatter_(table, mask, values)
        ops.masked_fill_(table, ~mask[0], 0.5)
        ops.mul_(table, 2)
        ops.add_(table[0], values[1])
        ops.div_(table, 3, rounding_mode="floor")
        total = ops.full([3], 1.0)
        ops.sub.out(values[0], values[1], out=total)
        return ops.reshape(table.t(), [-1]), total, ops.matmul(rows, rows[:, None])


def example_inputs():
    return torch.arange(12.0).view(4, 3), torch.tensor([2, 0, 2]), torch.arange(9.0).view(3, 3)


def _save_program(program, name):
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # it names the folder of the checkout
    torch.export.save(program, FOLDER / name)


def _write_programs():
    program = torch.export.export(InPlaceCalls(), example_inputs())
    _save_program(program, "in_place.pt2")
    _save_program(program.run_decompositions(), "in_place_decomposed.pt2")


_AUDITED = """\
torch.arange(5.0).flip(0)
torch.zeros(1).bfloat16().index_put((torch.zeros(300).long(),), torch.ones(300).bfloat16(), True)
"""


def _write_audit():
    """With a planted fault, so that the report has a mismatch and a saved call."""
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("train.py").write_text(_AUDITED)
        with wrong_flip(), bten.audit(save_to=folder) as report:
            exec(compile(_AUDITED, "train.py", "exec"))
        (FOLDER / "saved_call.pt").write_bytes(Path(report.mismatches[0].saved).read_bytes())
        text = json.dumps(report.as_dict(), indent=2).replace(folder + os.sep, "")
        os.chdir(FOLDER)
    (FOLDER / "audit.json").write_text(text + "\n")


def _write_check():
    command = [sys.executable, "-m", "bten", "check", "--op", "take", "--json"]
    (FOLDER / "check.json").write_bytes(subprocess.check_output(command))


def _write_scaler():
    scaler = bten.GradScaler("cpu", init_scale=64, growth_interval=3, min_scale=2)
    weight = torch.ones(2, requires_grad=True)
    optimizer = torch.optim.SGD([weight])
    for _ in range(2):
        scaler.scale(weight.sum()).backward()
        scaler.step(optimizer)
        scaler.update()
    torch.save(scaler.state_dict(), FOLDER / "scaler.pt")


if __name__ == "__main__":
    _write_programs()
    _write_audit()
    _write_check()
    _write_scaler()
