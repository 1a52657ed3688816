"""A small update of a large table costs the rows that it touches."""

import re

import pytest
import torch
from torch._inductor.utils import run_and_get_code
from torch.testing import assert_close

import bten
from harness.compiling import compile_afresh, entry_points  # noqa: F401
from harness.one_library import loops_in_one_library
from harness.profiling import largest_allocation

_ROWS = 4096


def _scatters_in_a_row(call, table, ids, rows, mask):
    call.index_put_(table, [ids], rows, True)
    call.index_add_(table, 0, ids, rows)
    call.scatter_add_(table, 0, ids.unsqueeze(1).expand_as(rows), rows)
    call.masked_scatter_(table, mask, rows)


def _through_views(call, table, ids, rows, mask):
    call.index_add_(table[100:], 0, ids, rows)
    call.index_add_(table.view(-1), 0, ids, rows[:, 0])
    call.index_add_(table[:, 2], 0, ids, rows[:, 0])
    call.index_add_(table.t(), 1, ids, rows.t())


def _between_reads(call, table, ids, rows, mask):
    before = table[ids]
    call.index_add_(table, 0, ids, table[:3].clone())
    return before * 2, table[ids] + before, table, table[1]


def _beside_a_store(call, table, ids, rows, mask):
    table[ids + 1] = rows
    call.index_add_(table, 0, ids, rows)
    table[ids + 2] = rows


def _whole_table(call, table, ids, rows, mask):
    call.index_add_(table, 0, ids, rows)
    table.add_(table.flip(0))


def _operands():
    memory = torch.arange((_ROWS + 2) * 16.0).view(-1, 16)
    mask = (torch.arange(_ROWS) < 3).unsqueeze(1)
    return memory[2:], torch.tensor([5, 0, 9]), torch.arange(48.0).view(3, 16), mask


def _cost(program, backend, call):
    """The longest generated loop and the largest allocation, each as a share of the table."""
    compiled = torch.compile(program, backend=backend, fullgraph=True)
    ours, theirs = _operands(), _operands()
    with loops_in_one_library():
        results, (code,) = run_and_get_code(compiled, call, *ours)
    assert_close((results, ours), (program(call, *theirs), theirs), rtol=0, atol=0)
    loops = map(int, re.findall(r"x\d+<static_cast<int64_t>\((\d+)L+\)", code))
    allocated = largest_allocation(lambda: compiled(call, *ours))
    return max(loops, default=0) / _ROWS, allocated / ours[0].nbytes


@entry_points
@pytest.mark.parametrize(
    "program", [_scatters_in_a_row, _through_views, _between_reads, _beside_a_store]
)
def test_update_neither_copies_nor_walks_the_table(entry_point, program):
    assert max(_cost(program, *entry_point)) < 1 / 8


def test_the_measure_sees_a_pass_over_the_table():
    assert min(_cost(_whole_table, "inductor", torch.ops.bten)) >= 1


def test_any_operator_with_an_in_place_form_is_run_in_place():
    def program(call, table, ids, rows, mask):
        filled = bten.index_fill(bten.index_copy(table, 0, ids, rows), 0, ids + 1, 2.0)
        table.copy_(bten.put(filled, ids, rows[:, 0]))

    assert max(_cost(program, "inductor", None)) < 1 / 8
