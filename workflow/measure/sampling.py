"""Warms a call up until it is steady. Clocks are passed in, so tests can fake them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil
from statistics import median
from time import perf_counter
from typing import Protocol

from ...platforms.nvml import GpuState

Run = Callable[[], object]

LEAST_WARMUP_S = 0.15  # In this time clocks rise, and the checks' threads fall asleep.
MOST_WARMUP_S = 0.6  # What has not settled by then gets a drift warning.
STEADY = 0.97
LONG_CALL_S = 0.05
LEAD_IN = 0.25  # On a CPU, this share of a sample's calls comes before it, untimed.
MOST_CALLS = 1 << 20


class Clock(Protocol):
    least_sample_s: float  # Shorter calls are looped.

    def time(self, run: Run) -> float:
        """Returns the seconds until all the work that `run` starts is over."""

    def for_graphs(self) -> "Clock":
        """Returns the clock for runs that only queue work on a device. It may make a run more than once."""

    def gpu_state(self) -> GpuState | None: ...


class HostClock:
    least_sample_s = 0.01

    def time(self, run: Run) -> float:
        start = perf_counter()
        run()
        return perf_counter() - start

    def for_graphs(self) -> Clock:
        return self

    def gpu_state(self) -> None:
        return None


@dataclass(frozen=True)
class Warm:
    run: Run
    calls: int
    warmup_s: float
    call_s: float  # the time of a call when the warm-up ended


def is_steady(times: Sequence[float]) -> bool:
    """Says whether the times have stopped falling. One long call counts as three short samples."""
    count = 1 if times and times[-1] >= LONG_CALL_S else 3
    return len(times) >= 2 * count and median(times[-count:]) >= STEADY * median(times[-2 * count : -count])


def warm_up(runner: Callable[[int], Run], clock: Clock) -> Warm:
    """`runner(calls)` must give a callable that makes that many calls. The first call is already made."""
    calls, spent = 1, 0.0
    run = runner(calls)
    times: list[float] = []
    while True:
        times.append(clock.time(run))
        spent += times[-1]
        if times[-1] < clock.least_sample_s and calls < MOST_CALLS:
            growth = min(1000.0, 1.5 * clock.least_sample_s / max(times[-1], 1e-9))
            calls, times = min(MOST_CALLS, ceil(calls * growth)), []
            run = runner(calls)
            clock.time(run)  # On a GPU, this builds the graph.
        elif spent >= MOST_WARMUP_S or (is_steady(times) and (spent >= LEAST_WARMUP_S or len(times) >= 200)):
            return Warm(run, calls, spent, times[-1] / calls)
