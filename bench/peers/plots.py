"""The results as pictures."""

from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from .results import PEERS, Result, grouped

_TIMES = FuncFormatter(lambda value, _: f"{value:g}x")
_MARKS = dict(zip(PEERS, "osD^", strict=True))


def workloads(results: list[Result], path: Path) -> None:
    """A line for each family, and on it a mark for each workload and peer."""
    families = grouped([result for result in results if result["axis"] is None], "family")
    figure = Figure(figsize=(8, 5.2), layout="constrained")
    axes = figure.subplots()
    for lane, (peer, mark) in enumerate(_MARKS.items()):
        points = [
            (speedup, line + (lane - 1.5) / 5.5)
            for line, family in enumerate(families.values())
            for result in family
            if (speedup := result.speedup([peer]))
        ]
        axes.plot([x for x, _ in points], [y for _, y in points], mark, ms=3.5, label=peer)
    for line in range(0, len(families), 2):
        axes.axhspan(line - 0.5, line + 0.5, color="0.94", zorder=0)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(families)), list(families))
    axes.set_ylim(len(families) - 0.5, -0.5)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter(_TIMES)
    axes.set_xlabel("bten's speed-up over each peer, a mark for each workload")
    figure.legend(loc="outside upper center", ncols=len(PEERS), frameon=False)
    figure.savefig(path, dpi=110)


def _sweep(axes: Axes, axis: str, results: list[Result]) -> None:
    for series, points in grouped(results, "series").items():
        points.sort(key=lambda result: result["at"])
        speedups = [result.speedup() or float("nan") for result in points]
        label = series.removesuffix(f" by {axis}")
        axes.plot([result["at"] for result in points], speedups, ".-", label=label)
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set_xscale("log")
    axes.set_yscale("log", base=2)
    axes.yaxis.set_major_formatter(_TIMES)
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_xlabel(axis)
    axes.legend(fontsize=7, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def sweeps(results: list[Result], path: Path) -> None:
    by_axis = grouped([result for result in results if result["axis"]], "axis")
    figure = Figure(figsize=(8, 0.4 + 2.3 * len(by_axis)), layout="constrained")
    figure.suptitle("bten's speed-up over the best peer")
    for number, (axis, group) in enumerate(by_axis.items(), 1):
        _sweep(figure.add_subplot(len(by_axis), 1, number), axis, group)
    figure.savefig(path, dpi=100)
