"""A small fixed product that tracks the machine's pace. Changing it means raising `Method.canary`."""

import time
from statistics import median

import numpy as np

_ROWS_PER_THREAD, _SIZE, _CALLS = 256, 384, 21


class Canary:
    """Runs on all the worker's threads. On one, it would not notice two virtual CPUs sharing a core."""

    def __init__(self, threads: int) -> None:
        rng = np.random.default_rng(0)
        self._a, self._c = rng.random((2, threads * _ROWS_PER_THREAD, _SIZE), np.float32)
        self._b = rng.random((_SIZE, _SIZE), np.float32)

    def time(self) -> float:
        times = []
        for _ in range(_CALLS):
            start = time.perf_counter()
            np.matmul(self._a, self._b, self._c)
            times.append(time.perf_counter() - start)
        return median(times)
