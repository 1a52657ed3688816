"""The results as Markdown tables."""

from collections.abc import Iterable

from rich import box
from rich.table import Table

from .cases import BEYOND_CACHE
from .results import PEERS, Result, grouped, mean_speedup

_INDEXING = ("masks", "gather", "scatter")
_LIMITS = ("copy", "copy, allocating", "random access")


def markdown(title: str, headings: Iterable[str], rows: Iterable[Iterable[str]]) -> Table:
    table = Table(*headings, title=title, title_justify="left", box=box.MARKDOWN)
    for row in rows:
        table.add_row(*row)
    return table


def _shown(value: float | None, style: str = ".2f") -> str:
    return "-" if value is None else format(value, style)


def _case(result: Result) -> list[str]:
    best = result.times(PEERS)[:1]
    return [
        result["case"],
        f"{result.ours.median * 1e3:.3f}",
        *(_shown(result.speedup([peer])) for peer in PEERS),
        _shown(result.speedup()) + (" behind" if result.is_behind else ""),
        "".join(f"{time.side}: {time.spelling}" for time in best),
        _shown(result.speedup(["limit"]), ".0%"),
    ]


def cases(title: str, results: Iterable[Result]) -> Table:
    headings = ("Case", "bten ms", *PEERS, "Best peer", "Which", "Of limit")
    return markdown(f"{title}: speed-up over each peer", headings, map(_case, results))


def _family(name: str, results: list[Result]) -> list[str]:
    def worst(field: str, scale: float, if_none: str) -> str:
        values = [
            [r[field][side] for r in results if side in r[field]] for side in ("aten", "bten")
        ]
        return " / ".join(f"{max(each) / scale:.1f}" if each else if_none for each in values)

    return [
        name,
        str(len(results)),
        *(_shown(mean_speedup(results, [peer])) for peer in PEERS),
        _shown(mean_speedup(results)),
        _shown(min(filter(None, (result.speedup() for result in results)), default=None)),
        str(sum(result.is_behind for result in results)),
        worst("worst_ulps", 1, "exact"),
        worst("extra_bytes", 1 << 20, "-"),
    ]


def families(title: str, results: list[Result]) -> Table:
    groups = grouped(results, "family")
    if indexing := [result for result in results if result["family"] in _INDEXING]:
        groups[", ".join(_INDEXING)] = indexing
    headings = ("Family", "Cases", *PEERS, "Best peer", "Worst", "Behind")
    return markdown(
        f"{title}: geometric mean speed-up",
        (*headings, "ULP, aten / bten", "Extra MiB, aten / bten"),
        (_family(name, group) for name, group in groups.items()),
    )


def bandwidth(title: str, results: list[Result]) -> Table:
    rows = (
        [
            result["series"],
            f"{result['traffic_bytes'] / result.ours.median / 1e9:.1f}",
            *(_shown(result.share_of(limit), ".0%") for limit in _LIMITS),
        ]
        for result in results
        if result["at"] == BEYOND_CACHE
    )
    return markdown(f"{title}: beyond the last cache", ("Case", "GB/s", *_LIMITS), rows)
