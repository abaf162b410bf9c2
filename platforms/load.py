"""Measures how much CPU this process and all others use over an interval."""

import os
import time
from collections.abc import Collection

import psutil

_LEAST_INTERVAL_S = 0.1  # the system counts in ticks of 10 ms


class Load:
    """Measures from the moment of its creation, on `cpus` or else those that this process may run on."""

    def __init__(self, cpus: Collection[int] | None = None) -> None:
        self._cpus, self._start = cpus, _readings(cpus)

    def cpus(self, workers_s: float = 0.0) -> tuple[float, float] | tuple[None, None]:
        """Returns how many CPUs this process has kept busy, and how many others have, other VMs included.

        `workers_s` is the CPU time of this process's workers, which counts as its own.
        """
        wall, own, busy = (now - then for now, then in zip(_readings(self._cpus), self._start, strict=True))
        own += workers_s
        return (own / wall, max(0.0, busy - own) / wall) if wall >= _LEAST_INTERVAL_S else (None, None)


def _readings(cpus: Collection[int] | None) -> tuple[float, float, float]:
    times = psutil.cpu_times(percpu=True)
    allowed = cpus or (os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(len(times)))
    kinds = ("user", "nice", "system", "irq", "softirq", "steal")
    busy = sum(getattr(times[cpu], kind, 0.0) for cpu in allowed if cpu < len(times) for kind in kinds)
    return time.perf_counter(), time.process_time(), busy
