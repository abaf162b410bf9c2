"""NumPy as a peer, for the operators that it has. Outputs are allocated outside the timing."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...kernels.problems import Problem
from .functions import FunctionProgram
from .interface import Program, Setup

Array = NDArray[Any]


def prepare(problem: Problem, setup: Setup) -> Program:
    return FunctionProgram(sys.modules[__name__], setup)


def prepare_gemm(a: Array, b: Array) -> Callable[[], Array]:
    return partial(np.matmul, a, b, np.empty((a.shape[0], b.shape[1]), np.float32))


def prepare_gemm_bin(flags: Array, b: Array) -> Callable[[], Array]:
    return prepare_gemm(np.where(flags, np.float32(1), np.float32(-1)), b)


def prepare_reduce(a: Array, axis: int, fn: str = "sum") -> Callable[[], Array]:
    return partial(getattr(a, fn), axis, out=np.empty(a.shape[:axis] + a.shape[axis + 1 :], np.float32))


def prepare_softmax(x: Array, axis: int = -1) -> Callable[[], Array]:
    y = np.empty_like(x)

    def softmax() -> Array:
        np.exp(np.subtract(x, x.max(axis, keepdims=True), y), y)
        np.divide(y, y.sum(axis, keepdims=True), y)
        return y

    return softmax
