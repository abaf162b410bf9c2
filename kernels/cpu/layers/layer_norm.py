"""Layer normalisation of the rows of a matrix.

A row is read three times, while it stays in the cache: for a rough mean, for the differences from that, and
for the result. The differences are small, so their sum corrects the mean and their squares do not cancel.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..runtime.compiler import Kernel, inline
from ..runtime.memory import Array, Workspace, ceil_div, steps
from ..runtime.plan import Stage
from ..simd.blocks import full, width
from ..simd.load_store import ALL, load, store
from ..simd.pointers import Floats, prefetch, prefetch_to_write
from ..simd.target import LANES, LINE
from .softmax import sum_of_row

_TOGETHER = 4  # This many vectors are added up side by side, to hide the latency of an addition.
_CHAIN = 64 * _TOGETHER * LANES  # A float32 sum covers this many floats, which limits its rounding error.
_VECTOR_CYCLES, _ROW_CYCLES = 4, 100
_AHEAD = 64 * LINE  # Prefetching runs this many floats ahead.


class _Norm(NamedTuple):
    x: Floats
    x_step: int
    y: Floats
    y_step: int
    weight: Floats
    bias: Floats
    eps: float
    length: int
    rows: int
    rows_per_task: int


@inline
def _moments(x: Floats, length: int, centre: Any) -> tuple[float, float]:
    """Returns the mean of x − centre, and the mean of its square."""
    blank, total, squares = full(1, _TOGETHER, 0), 0.0, 0.0
    for start in range(0, length, _CHAIN):
        first, second, end = blank, blank, min(start + _CHAIN, length)
        whole = end - end % width(blank)
        for j in range(start, whole, width(blank)):
            offsets = load(x + j, ALL, blank) - centre
            first, second = first + offsets, second + offsets * offsets
        if whole < end:
            offsets = load(x + whole, end - whole, full(1, _TOGETHER, centre)) - centre
            first, second = first + offsets, second + offsets * offsets
        total, squares = total + sum_of_row(first), squares + sum_of_row(second)
    return total / length, squares / length


@Kernel
def _normalise(p: _Norm, task: int, scratch: Floats) -> None:
    blank = full(1, _TOGETHER, 0)
    whole, ahead = p.length - p.length % width(blank), (_AHEAD + p.length - 1) // p.length
    for row in range(task * p.rows_per_task, min((task + 1) * p.rows_per_task, p.rows)):
        x, y = p.x + row * p.x_step, p.y + row * p.y_step
        rough = np.float32(_moments(x, p.length, 0.0)[0])
        rest, squares = _moments(x, p.length, rough)
        factor = 1 / math.sqrt(max(squares - rest * rest, 0.0) + p.eps)
        for j in range(0, whole, width(blank)):
            for line in range(0, width(blank), LINE):
                prefetch(x + (ahead * p.x_step + j + line))
                prefetch_to_write(y + (ahead * p.y_step + j + line))
            scaled = (load(x + j, ALL, blank) - rough) * factor - rest * factor
            store(y + j, ALL, scaled * load(p.weight + j, ALL, blank) + load(p.bias + j, ALL, blank))
        if whole < p.length:
            left = p.length - whole
            scaled = (load(x + whole, left, blank) - rough) * factor - rest * factor
            store(
                y + whole,
                left,
                scaled * load(p.weight + whole, left, blank) + load(p.bias + whole, left, blank),
            )


def layer_norm(space: Workspace, x: Array, y: Array, weight: Array, bias: Array, eps: float) -> list[Stage]:
    """Plans y ← (x − mean) / √(variance + eps) × weight + bias, for each row. A row must be contiguous."""
    if not x.size:
        return []
    rows, length = x.shape
    each = space.share(rows, ceil_div(length, LANES) * _VECTOR_CYCLES + _ROW_CYCLES)
    arguments = _Norm(x, steps(x)[0], y, steps(y)[0], weight, bias, eps, length, rows, each)
    return [[_normalise.launch(arguments, ceil_div(rows, each))]]
