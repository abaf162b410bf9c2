"""A numba.cuda kernel as an engine. numba has no current stream, so the engine takes one as `stream`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import cuda

SIDE = 16


@cuda.jit
def product(a: Any, b: Any, c: Any) -> None:
    j, i = cuda.grid(2)
    if i < c.shape[0] and j < c.shape[1]:
        total = np.float32(0)
        for p in range(a.shape[1]):
            total += a[i, p] * b[p, j]
        c[i, j] = total


def prepare_gemm(a: Any, b: Any, stream: Any) -> Callable[[], Any]:
    m, n = a.shape[0], b.shape[1]
    c = cuda.device_array((m, n), np.float32)

    def run() -> Any:
        product[(-(-n // SIDE), -(-m // SIDE)), (SIDE, SIDE), stream](a, b, c)
        return c

    return run
