"""Convolution with one channel and one filter in each group. Lanes run over the groups.

Every pass is result[i, j] = Σ source[row, column] × factor[term of i, term of j], channel by channel.
"""

from typing import NamedTuple

import numpy as np

from ..problems import Conv
from .axes import Axis, data_gradient_axes, forward_axes, weight_gradient_axes
from .compiler import Kernel, Launch
from .memory import Array, Workspace, ceil_div, steps
from .pointers import Floats, Integers
from .simd import full, load
from .sink import Sink, emit
from .target import TILE_COLUMNS, TILE_VECTORS


class _Terms(NamedTuple):
    """Along one axis, result i has terms [starts[i], starts[i + 1])."""

    results: int
    result_step: int
    starts: Integers
    sources: Integers  # offsets
    factors: Integers


class _Depthwise(NamedTuple):
    source: Floats
    source_step: int  # from image to image
    factor: Floats
    factor_step: int
    result: Sink
    result_step: int
    summed: int  # images that add up to one of the result
    down: _Terms
    across: _Terms
    channels: int
    items: int  # each is a tile's width of one pixel's channels
    items_per_task: int


@Kernel
def _correlate(p: _Depthwise, task: int, scratch: Floats) -> None:
    down, across, blank = p.down, p.across, full(1, TILE_VECTORS, 0)
    for item in range(task * p.items_per_task, min((task + 1) * p.items_per_task, p.items)):
        pixel, strip = divmod(item, (p.channels + TILE_COLUMNS - 1) // TILE_COLUMNS)
        row, j = divmod(pixel, across.results)
        first, i = divmod(row, down.results)
        c = strip * TILE_COLUMNS
        total, count = blank, p.channels - c
        for image in range(first, first + p.summed):
            for v in range(down.starts[i], down.starts[i + 1]):
                source = p.source + (image * p.source_step + down.sources[v] + c)
                factor = p.factor + (image * p.factor_step + down.factors[v] + c)
                line = blank
                for u in range(across.starts[j], across.starts[j + 1]):
                    value = load(source + across.sources[u], count, blank)
                    line += value * load(factor + across.factors[u], count, blank)
                total += line
        emit(
            p.result,
            total,
            first * p.result_step + i * down.result_step + j * across.result_step + c,
            c,
            count,
        )


def applies(conv: Conv) -> bool:
    return conv.groups == conv.c == conv.k > 1


def forward(space: Workspace, conv: Conv, x: Array, w: Array, y: Sink) -> Launch:
    return _launch(space, forward_axes(conv.window, (conv.h, conv.w)), x, _for_each_image(w, conv.n), y)


def data_gradient(space: Workspace, conv: Conv, dy: Array, w: Array, dx: Sink) -> Launch:
    return _launch(
        space, data_gradient_axes(conv.window, (conv.h, conv.w)), dy, _for_each_image(w, conv.n), dx
    )


def weight_gradient(space: Workspace, conv: Conv, x: Array, dy: Array, dw: Sink) -> Launch:
    as_image = dw._replace(values=np.moveaxis(dw.values, 2, 0))
    return _launch(space, weight_gradient_axes(conv.window, (conv.h, conv.w)), x, dy, as_image)


def _for_each_image(w: Array, n: int) -> Array:
    r, s, _, k = w.shape
    return np.broadcast_to(w[:, :, 0], (n, r, s, k))


def _launch(space: Workspace, axes: list[Axis], source: Array, factor: Array, result: Sink) -> Launch:
    """All are (images, h, w, channels). A result of one image sums over those of the source."""
    n, h, w, channels = result.values.shape
    sources, factors, results = steps(source), steps(factor), steps(result.values)

    def terms(axis: Axis, along: int) -> _Terms:
        starts, source, term = axis.links()
        return _Terms(
            len(axis.source), results[along], starts, source * sources[along], term * factors[along]
        )

    down, across, summed = terms(axes[0], 1), terms(axes[1], 2), len(source) // n
    items = n * h * w * ceil_div(channels, TILE_COLUMNS)
    each = space.share(
        items, 40 + summed * len(down.sources) / h * len(across.sources) / w * 2 * TILE_VECTORS
    )
    arguments = _Depthwise(
        source,
        sources[0],
        factor,
        factors[0],
        result,
        results[0],
        summed,
        down,
        across,
        channels,
        items,
        each,
    )
    return _correlate.launch(arguments, ceil_div(items, each))
