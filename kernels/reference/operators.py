"""Products and reductions in float64."""

from .. import lazy_numpy as np
from ..lazy_numpy import Array, Exact


def gemm(a: Array, b: Array) -> Exact:
    return np.asarray(a, np.float64) @ np.asarray(b, np.float64)


def gemm_bin(flags: Array, b: Array) -> Exact:
    return gemm(np.where(flags != 0, 1.0, -1.0), b)


def reduce(a: Array, axis: int, fn: str = "sum") -> Exact:
    return np.asarray(getattr(np, fn)(np.asarray(a, np.float64), axis=axis))
