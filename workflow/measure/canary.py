"""A small fixed product that tracks the machine's pace. Changing it means raising `Method.canary`."""

import time
from statistics import median

import numpy as np
from threadpoolctl import ThreadpoolController

_SIZE, _CALLS = 192, 40


class Canary:
    """It runs on one thread, so that it leaves no pool spinning beside the engine's."""

    def __init__(self) -> None:
        self._pools = ThreadpoolController()
        self._a, self._b, self._c = np.random.default_rng(0).random((3, _SIZE, _SIZE), np.float32)

    def time(self) -> float:
        times = []
        with self._pools.limit(limits=1, user_api="blas"):
            for _ in range(_CALLS):
                start = time.perf_counter()
                np.matmul(self._a, self._b, self._c)
                times.append(time.perf_counter() - start)
        return median(times)
