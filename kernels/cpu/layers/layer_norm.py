"""Layer normalisation of the rows of a matrix.

A row is read twice, while it stays in the cache: for its moments, and for the result. The moments are taken
around the mean of the row's first few values, so that the squares do not cancel however large the mean is. If
those values prove to be far from typical, the moments are taken again around the true mean.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..runtime.compiler import Kernel, inline
from ..runtime.machine import machine
from ..runtime.memory import Array, Workspace, ceil_div, steps
from ..runtime.plan import Stage
from ..simd.blocks import Block, full, width
from ..simd.load_store import ALL, end_streams, load, store, stream
from ..simd.pointers import Floats, prefetch, prefetch_to_write
from ..simd.target import LANES, LINE
from .softmax import sum_of_row

_TOGETHER = 4  # This many vectors are added up side by side, to hide the latency of an addition.
_CHAIN = 64 * _TOGETHER * LANES  # A float32 sum covers this many floats, which limits its rounding error.
_MOST_CANCELLED = 4  # The mean square around the centre may be this many times the variance.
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
    streams: bool  # whether y is written past the caches


@inline
def _sums(x: Floats, length: int, centre: Any) -> tuple[float, float]:
    """Returns the sum of x − centre, and the sum of its square."""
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
    return total, squares


@inline
def _moments(x: Floats, length: int) -> tuple[Any, float, float]:
    """Returns a float32 near the mean, what the mean has beyond that, and the variance."""
    blank, share = full(1, _TOGETHER, 0), 1 / length
    centre = np.float32(sum_of_row(load(x, length, blank)) * max(share, 1 / width(blank)))
    for is_last in (False, True):
        total, squares = _sums(x, length, centre)
        rest = total * share
        if is_last or _MOST_CANCELLED * rest * rest <= (_MOST_CANCELLED - 1) * squares * share:
            break
        centre = np.float32(centre + rest)
    return centre, rest, max(squares * share - rest * rest, 0.0)


@inline
def _scaled(p: _Norm, x: Floats, j: int, count: int, centre: Any, factor: float, shift: float) -> Block:
    blank = full(1, _TOGETHER, 0)
    standard = (load(x + j, count, blank) - centre) * factor - shift
    return standard * load(p.weight + j, count, blank) + load(p.bias + j, count, blank)


@Kernel
def _normalise(p: _Norm, task: int, scratch: Floats) -> None:
    step = _TOGETHER * LANES
    whole, ahead = p.length - p.length % step, (_AHEAD + p.length - 1) // p.length
    for row in range(task * p.rows_per_task, min((task + 1) * p.rows_per_task, p.rows)):
        x, y = p.x + row * p.x_step, p.y + row * p.y_step
        centre, rest, variance = _moments(x, p.length)
        factor = 1 / math.sqrt(variance + p.eps)
        for j in range(0, whole, step):
            values = _scaled(p, x, j, ALL, centre, factor, rest * factor)
            for line in range(0, step, LINE):
                prefetch(x + (ahead * p.x_step + j + line))
            if p.streams:
                stream(y + j, values)
            else:
                for line in range(0, step, LINE):
                    prefetch_to_write(y + (ahead * p.y_step + j + line))
                store(y + j, ALL, values)
        if whole < p.length:
            store(
                y + whole,
                p.length - whole,
                _scaled(p, x, whole, p.length - whole, centre, factor, rest * factor),
            )
    if p.streams:
        end_streams()


def layer_norm(space: Workspace, x: Array, y: Array, weight: Array, bias: Array, eps: float) -> list[Stage]:
    """Plans y ← (x − mean) / √(variance + eps) × weight + bias, for each row. A row must be contiguous."""
    if not x.size:
        return []
    rows, length = x.shape
    each = space.share(rows, ceil_div(length, LANES) * _VECTOR_CYCLES + _ROW_CYCLES)
    is_aligned = y.ctypes.data % (4 * LINE) == steps(y)[0] % LINE == 0
    streams = is_aligned and y.size > 2 * space.threads * machine().l3
    arguments = _Norm(x, steps(x)[0], y, steps(y)[0], weight, bias, eps, length, rows, each, streams)
    return [[_normalise.launch(arguments, ceil_div(rows, each))]]
