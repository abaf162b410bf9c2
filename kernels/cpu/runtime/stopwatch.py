"""Times the parts of a plan while it runs as a whole, with its usual queues and in one parallel region."""

import time
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from .plan import Plan, Stage
from .series import TALLY_WORDS

# On macOS, only the first of these clocks is finer than a microsecond.
_CLOCK: int = getattr(time, "CLOCK_UPTIME_RAW", time.CLOCK_MONOTONIC)


class Tallies:
    """The time that the threads have spent on each of some layers, which take turns within one part."""

    def __init__(self, names: Sequence[str], threads: int) -> None:
        self._names = names
        self.nanoseconds = np.zeros((threads, TALLY_WORDS), np.int64)

    def divide(self, seconds: float) -> dict[str, float]:
        """Divides the part's time in proportion to the tallies, and clears them."""
        totals = np.maximum(self.nanoseconds.sum(axis=0)[: len(self._names)], 1)
        self.nanoseconds.fill(0)
        return dict(zip(self._names, (seconds * totals / totals.sum()).tolist(), strict=True))


class Stopwatch:
    """Runs a plan, and tells how long its parts took. `parts` has all its stages in order, under names.

    Several parts may have the same name. The first part includes starting the threads and the last includes
    waiting for them, so the times add up to the whole call.
    """

    def __init__(self, plan: Plan, parts: Sequence[tuple[str, Sequence[Stage]]]) -> None:
        sizes = [sum(launch.tasks for stage in stages for launch in stage) for _, stages in parts]
        self._names = [name for (name, _), size in zip(parts, sizes, strict=True) if size]
        boundaries = list(accumulate(filter(None, sizes)))[:-1]
        self._readings = np.zeros((len(boundaries), 2), np.int64)
        self._plan = plan.reading_clock(_CLOCK, boundaries, self._readings)

    def run(self) -> dict[str, float]:
        """Runs the plan once, and returns the seconds for each name."""
        now, run = time.clock_gettime_ns, self._plan.run
        start = now(_CLOCK)
        run()
        end = now(_CLOCK)
        starts = [start, *(seconds * 10**9 + rest for seconds, rest in self._readings.tolist())]
        times = dict.fromkeys(self._names, 0.0)
        # A thread may be held up before it reads the clock, until later parts have ended. Going backwards
        # lets their readings bound its own.
        for name, start in zip(reversed(self._names), reversed(starts), strict=False):
            if start < end:
                times[name] += (end - start) / 1e9
                end = start
        return times
