"""Reading the rows that race.py writes."""

import statistics
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

PEERS = ("aten", "other aten", "NumPy", "Inductor")


class Time(NamedTuple):
    median: float
    low: float  # the quartiles
    high: float
    side: str
    spelling: str


@dataclass(frozen=True)
class Result:
    row: dict[str, Any]

    def __getitem__(self, field: str) -> Any:
        return self.row[field]

    def times(self, sides: Collection[str]) -> list[Time]:
        """Fastest first."""
        return sorted(
            Time(median, low, high, each["side"], each["spelling"])
            for each in self["sides"]
            for low, median, high in [each["quartile_seconds"]]
            if each["side"] in sides
        )

    @property
    def ours(self) -> Time:
        return self.times(["bten"])[0]

    def speedup(self, sides: Collection[str] = PEERS) -> float | None:
        """Over the fastest of `sides`."""
        times = self.times(sides)
        return times[0].median / self.ours.median if times else None

    @property
    def is_behind(self) -> bool:
        """Beyond noise: a peer's slower quartile beats bten's faster one."""
        return any(peer.high < self.ours.low for peer in self.times(PEERS))

    def share_of(self, limit: str) -> float | None:
        times = [time for time in self.times(["limit"]) if time.spelling == limit]
        return times[0].median / self.ours.median if times else None


def mean_speedup(results: Iterable[Result], sides: Collection[str] = PEERS) -> float | None:
    speedups = [speedup for result in results if (speedup := result.speedup(sides))]
    return statistics.geometric_mean(speedups) if speedups else None


def grouped(results: Iterable[Result], field: str) -> dict[str, list[Result]]:
    groups: dict[str, list[Result]] = {}
    for result in results:
        groups.setdefault(result[field], []).append(result)
    return groups
