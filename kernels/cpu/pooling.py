"""Max and average pooling on maps (n, h, w, channels).

Both passes gather: each result pixel visits the source pixels that it is linked to, so no two tasks write
to the same place. Max pooling notes the winning tap of every window, and its gradient follows those notes.
"""

from math import inf, prod
from typing import NamedTuple

import numpy as np

from ..problems import Window
from .axes import Axis, data_gradient_axes, forward_axes
from .compiler import Kernel, Launch
from .memory import Array, Workspace, ceil_div, steps
from .pointers import Floats, Integers, present
from .simd import full, load, maximum, store, where_equal, where_greater, width
from .sink import Sink, emit
from .target import LANES, TILE_VECTORS

_NO_TAP = -1.0


class _Links(NamedTuple):
    """Along one axis, result i has links [starts[i], starts[i + 1])."""

    results: int
    size: int  # of the source
    starts: Integers
    sources: Integers
    taps: Floats  # a row's and a column's add up to the tap's number


class _Pooling(NamedTuple):
    source: Floats
    source_pitch: int
    result: Sink
    result_pitch: int
    winners: Floats  # (n, oh, ow, channels), or None
    floor: float
    down: _Links
    across: _Links
    channels: int
    rows: int  # of the result, over all images
    rows_per_task: int


@Kernel
def _largest(p: _Pooling, task: int, scratch: Floats) -> None:
    down, across, lowest = p.down, p.across, full(1, TILE_VECTORS, -inf)
    for row in range(task * p.rows_per_task, min((task + 1) * p.rows_per_task, p.rows)):
        image, i = divmod(row, down.results)
        for j in range(across.results):
            pixel = row * across.results + j
            for c in range(0, p.channels, width(lowest)):
                best, winner, count = lowest, full(1, TILE_VECTORS, _NO_TAP), p.channels - c
                for v in range(down.starts[i], down.starts[i + 1]):
                    line = (image * down.size + down.sources[v]) * across.size
                    for u in range(across.starts[j], across.starts[j + 1]):
                        value = load(
                            p.source + ((line + across.sources[u]) * p.source_pitch + c), count, lowest
                        )
                        winner = where_greater(value, best, down.taps[v] + across.taps[u], winner)
                        best = maximum(best, value)
                emit(p.result, best, pixel * p.result_pitch + c, c, count)
                if present(p.winners):
                    winner = where_greater(best, p.floor, winner, _NO_TAP)
                    store(p.winners + (pixel * p.channels + c), count, winner)


@Kernel
def _total(p: _Pooling, task: int, scratch: Floats) -> None:
    """The sum over a pixel's links, or over those that won if there are `winners`."""
    down, across, blank = p.down, p.across, full(1, TILE_VECTORS, 0)
    for row in range(task * p.rows_per_task, min((task + 1) * p.rows_per_task, p.rows)):
        image, i = divmod(row, down.results)
        for j in range(across.results):
            for c in range(0, p.channels, width(blank)):
                total, count = blank, p.channels - c
                for v in range(down.starts[i], down.starts[i + 1]):
                    line = (image * down.size + down.sources[v]) * across.size
                    for u in range(across.starts[j], across.starts[j + 1]):
                        pixel = line + across.sources[u]
                        value = load(p.source + (pixel * p.source_pitch + c), count, blank)
                        if present(p.winners):
                            winner = load(p.winners + (pixel * p.channels + c), count, blank)
                            value = where_equal(winner, down.taps[v] + across.taps[u], value, 0)
                        total += value
                emit(p.result, total, (row * across.results + j) * p.result_pitch + c, c, count)


def max_pool(
    space: Workspace, window: Window, x: Array, y: Sink, winners: Array | None, rectified: bool
) -> Launch:
    """If x is `rectified`, a window of zeros gets no winner. That applies the ReLU's derivative for free."""
    axes = forward_axes(window, x.shape[1:3])
    return _launch(space, _largest, axes, window, x, y, winners, 0 if rectified else -inf)


def max_pool_backward(space: Workspace, window: Window, dy: Array, winners: Array, dx: Sink) -> Launch:
    return _launch(space, _total, data_gradient_axes(window, dx.values.shape[1:3]), window, dy, dx, winners)


def average_pool(space: Workspace, window: Window, x: Array, y: Sink) -> Launch:
    return _launch(space, _total, forward_axes(window, x.shape[1:3]), window, x, _averaging(window, y))


def average_pool_backward(space: Workspace, window: Window, dy: Array, dx: Sink) -> Launch:
    axes = data_gradient_axes(window, dx.values.shape[1:3])
    return _launch(space, _total, axes, window, dy, _averaging(window, dx))


def _averaging(window: Window, sink: Sink) -> Sink:
    return sink._replace(alpha=np.full(1, 1 / prod(window.kernel), np.float32))


def _links(axis: Axis, tap_step: int) -> _Links:
    results, taps = np.nonzero(axis.inside)
    starts = np.searchsorted(results, np.arange(len(axis.source) + 1))
    numbers = (taps * tap_step).astype(np.float32)
    return _Links(len(axis.source), axis.size, starts, axis.source[results, taps], numbers)


def _launch(
    space: Workspace,
    kernel: Kernel[_Pooling],
    axes: list[Axis],
    window: Window,
    source: Array,
    result: Sink,
    winners: Array | None = None,
    floor: float = 0,
) -> Launch:
    n, h, w, channels = result.values.shape
    down, across = _links(axes[0], window.kernel[1]), _links(axes[1], 1)
    each = space.share(
        n * h, (len(down.sources) / h * len(across.sources) + w) * ceil_div(channels, LANES) * 6
    )
    pitches = steps(source)[2], steps(result.values)[2]
    pooling = _Pooling(
        source, pitches[0], result, pitches[1], winners, floor, down, across, channels, n * h, each
    )
    return kernel.launch(pooling, ceil_div(n * h, each))
