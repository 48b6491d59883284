"""Timing for the benchmarks. A result is a ratio between things measured turn by turn in one run.

Each result is printed, and is also left for `suite.py` in the file that `BENCHMARK_RECORDS` names.
"""

import json
import os
import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

EVERYTHING = bool(os.environ.get("BENCHMARK_ALL"))  # or else only the rows of the performance page
SIZES = [float(size) for size in os.environ.get("BENCHMARK_SIZES", "1 10" if EVERYTHING else "1").split()]
Work = Callable[[], object]
_ENOUGH_ROUNDS, _ENOUGH_SECONDS = 7, 3  # once both have passed, a slow race is cut short


class Took(float):
    """The seconds that a work reports for itself, because it ran in another process."""


class Timing(NamedTuple):
    """The quartiles of a work's seconds."""

    low: float
    median: float
    high: float

    def __str__(self) -> str:
        return f"{duration(self.median)} ±{(self.high - self.low) / 2 / self.median:.0%}"


class Rival(NamedTuple):
    """What we are timed against, and how many times as long we may take, if there is a target."""

    name: str
    work: Work
    most: float | None = None


class Row(NamedTuple):
    """A row of the table. Without `work`, it continues the row above."""

    work: str = ""
    ours: str = ""
    against: str = ""
    theirs: str = ""
    ratio: str = ""
    target: str = ""
    missed: bool = False


def sized(usual: int) -> list[int]:
    """The sizes at which to measure a work whose size is `usual`."""
    return [max(1, round(usual * size)) for size in SIZES]


def smallest(usual: int) -> int:
    """The size for a work that is measured at only one."""
    return min(sized(usual))


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1e3:.3g} ms"


def keep(**record: object) -> None:
    """Leave a row, a panel of the chart or a version for the suite."""
    if path := os.environ.get("BENCHMARK_RECORDS"):
        with open(path, "a") as records:
            print(json.dumps(record), file=records)


def report(row: Row) -> None:
    """Print `row`, and keep it."""
    against = row.against and f"against {row.against}"
    cells = row.work and f"{row.work}:", row.ours, against, row.theirs, row.ratio, row.target and f"({row.target})"
    print("MISS " if row.missed else "met  " if row.target else "     ", *filter(None, cells), flush=True)
    keep(row=row)


def timings(*works: Work, rounds: int = 100) -> list[Timing]:
    """How long each of `works` takes. They run in turn, in an order that rotates, after one round to warm up."""
    turns, deadline = [(work, list[float]()) for work in works], time.monotonic() + _ENOUGH_SECONDS
    for turn in range(rounds + 1):
        for work, taken in turns[turn % len(turns) :] + turns[: turn % len(turns)]:
            start, result, end = time.perf_counter(), work(), time.perf_counter()
            taken.append(result if isinstance(result, Took) else end - start)
            del result  # so that freeing it is not charged to the next work
        if turn >= _ENOUGH_ROUNDS and time.monotonic() > deadline:
            break
    return [Timing(*statistics.quantiles(taken[1:] * (1 + (rounds == 1)), method="inclusive")) for _, taken in turns]


def medians(*works: Work, rounds: int = 100) -> list[float]:
    """The median seconds of each of `works`."""
    return [timing.median for timing in timings(*works, rounds=rounds)]


def verdict(what: str, value: float, most: float, unit: str = "x", detail: str = "") -> None:
    """Report one measurement beside its target."""
    shown = f"{value:,.0f}" if value >= 100 or isinstance(value, int) else f"{value:.2f}"
    ours = f"{shown}{unit}" + (f" ({detail})" if detail else "")
    report(Row(what, ours, target=f"≤ {most:,g}{unit}", missed=value > most))


def race(what: str, ours: Work, *rivals: Rival, rounds: int = 100, chart: bool = False) -> None:
    """Report how many times as long `ours` takes as each of `rivals`."""
    mine, *others = timings(ours, *(rival.work for rival in rivals), rounds=rounds)
    for index, ((name, _, most), theirs) in enumerate(zip(rivals, others, strict=True)):
        ratio, first = mine.median / theirs.median, ("", "") if index else (what, str(mine))
        shown = f"{ratio:.2f}x" if ratio >= 0.1 else f"{ratio:.2g}x"
        report(Row(*first, name, str(theirs), shown, f"≤ {most:g}x" if most else "", bool(most and ratio > most)))
    if chart:
        keep(bars=what, timings={"shalya": mine} | dict(zip((rival.name for rival in rivals), others, strict=True)))


def compare(what: str, ours: Work, floor: Work, most: float, rounds: int = 100, against: str = "") -> None:
    """`race`, with one rival. Unless that is named, `what` is "this against that"."""
    what, _, named = what.partition(" against ")
    race(what, ours, Rival(against or named, floor, most), rounds=rounds)
