"""Timing for the benchmarks. A result is a ratio between things measured turn by turn in one run."""

import statistics
import time
from collections.abc import Callable


def medians(*works: Callable[[], object], rounds: int = 100) -> list[float]:
    """The median seconds of each of `works`, run in turn, after one round to warm up."""
    times: list[list[float]] = [[] for _ in works]
    for _ in range(rounds + 1):
        for work, taken in zip(works, times, strict=True):
            start = time.perf_counter()
            work()
            taken.append(time.perf_counter() - start)
    return [statistics.median(taken[1:]) for taken in times]


def verdict(what: str, value: float, most: float, unit: str = "x", detail: str = "") -> None:
    """Print one measurement beside its target."""
    print(
        f"{'met ' if value <= most else 'MISS'}  {what}: {value:.2f}{unit} (at most {most:g}{unit})  {detail}".rstrip()
    )


def compare(what: str, ours: Callable[[], object], floor: Callable[[], object], most: float, rounds: int = 100) -> None:
    """Print how many times as long `ours` takes as `floor`."""
    mine, bare = medians(ours, floor, rounds=rounds)
    verdict(what, mine / bare, most, detail=f"{mine * 1e3:.2f} ms against {bare * 1e3:.2f} ms")
