"""A numba kernel as an engine. The function's name and arguments are all that benchbook needs."""

import numba
import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float32]


@numba.njit(parallel=True, fastmath=True, cache=True)
def gemm(a: Matrix, b: Matrix) -> Matrix:
    c = np.zeros((a.shape[0], b.shape[1]), np.float32)
    for i in numba.prange(a.shape[0]):
        for p in range(a.shape[1]):
            scale = a[i, p]
            for j in range(b.shape[1]):
                c[i, j] += scale * b[p, j]
    return c
