"""The table of `python -m bten check`, in which every operator's name is whole at any width."""

from collections.abc import Iterator
from itertools import groupby

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

_USUAL_NAME = len("masked_scatter_")
_NARROWEST_WORKLOAD = 12
_LEFT_ALIGNED = 4


def speedup_cell(speedup: float | None) -> str:
    return "" if speedup is None else f"[{'yellow' if speedup < 1 else 'bold'}]{speedup:.1f}x[/]"


def _widths(headings: list[str], rows: list[list[str]], room: int | None) -> list[int]:
    """To fit into `room`, the column of names leaves out the long ones, and workloads wrap."""
    columns = zip(headings, *rows, strict=True)
    widths = [max(Text.from_markup(cell).cell_len for cell in column) for column in columns]
    if room is not None and _total(widths) > room:
        widths[0] = min(widths[0], _USUAL_NAME)
        widths[1] = min(widths[1], max(widths[1] + room - _total(widths), _NARROWEST_WORKLOAD))
    return widths


def _total(widths: list[int]) -> int:
    return sum(widths) + len(widths) - 1


def _table(headings: list[str], widths: list[int], has_header: bool) -> Table:
    table = Table(box=box.SIMPLE_HEAD, padding=0, show_edge=False, show_header=has_header)
    for at, (heading, width) in enumerate(zip(headings, widths, strict=True)):
        table.add_column(
            heading, width=width, overflow="fold", justify="left" if at < _LEFT_ALIGNED else "right"
        )
    return table


def _parts(
    headings: list[str], rows: list[list[str]], widths: list[int]
) -> Iterator[RenderableType]:
    """A name that is too long for its column gets a line to itself, above its rows."""
    yield _table(headings, widths, has_header=True)
    for name, group in groupby(rows, key=lambda cells: cells[0]):
        if is_long := len(name) > widths[0]:
            yield name
        table = _table(headings, widths, has_header=False)
        for _, *cells in group:
            table.add_row("" if is_long else name, *cells)
        yield table


def print_table(title: str, headings: list[str], rows: list[list[str]]) -> None:
    """The cells are markup, and start with the operator and the workload."""
    console = Console(highlight=False)
    widths = _widths(headings, rows, console.width if console.is_terminal else None)
    # What still does not fit is left for the terminal to wrap, since rich would cut it.
    console.size = max(_total(widths), *(len(cells[0]) for cells in rows)), console.height
    console.print(title, style="italic", justify="center", markup=False)
    for part in _parts(headings, rows, widths):
        console.print(part)
