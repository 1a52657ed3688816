"""Rows of figures, as Markdown tables or as JSON."""

from dataclasses import asdict, is_dataclass
from typing import Any

import torch
from rich import box
from rich.console import Console
from rich.table import Table

from bten._check import report


def _cell(value: object) -> str:
    if isinstance(value, tuple):
        return " / ".join(f"{each:,.0f}" for each in value)
    if isinstance(value, bool):
        return "yes" if value else "NO"
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return "" if value is None else str(value)


def _plain(value: Any) -> Any:
    return asdict(value) if is_dataclass(value) and not isinstance(value, type) else value


def print_rows(threads: int, as_json: bool, **tables: list[dict[str, Any]]) -> None:
    if as_json:
        torch.set_num_threads(threads)  # as the workers had it
        plain = {
            name: [{key: _plain(value) for key, value in row.items()} for row in rows]
            for name, rows in tables.items()
        }
        report.print_json(**plain)
        return
    for rows in filter(None, tables.values()):
        table = Table(*(key.replace("_", " ") for key in rows[0]), box=box.MARKDOWN)
        for row in rows:
            table.add_row(*map(_cell, row.values()))
        Console(highlight=False, width=200).print(table)
