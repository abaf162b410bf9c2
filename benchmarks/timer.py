"""An engine of known cost, for `benchbook run --configfile benchmarks/timer.yaml`.

Its sum takes 10 ms by the wall clock. Its product only hands back a copy that it made beforehand, which is
a single call into NumPy, so that row's time bounds what the harness adds to a call.
"""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]


def reduce(a: Array, axis: int) -> Array:
    end = time.perf_counter() + 0.01
    result: Array = a.sum(axis)
    while time.perf_counter() < end:
        pass
    return result


def prepare_gemm(a: Array, b: Array) -> Callable[[], Array]:
    return partial(np.ndarray.copy, a @ b)
