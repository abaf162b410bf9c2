"""Depthwise convolution with a small filter, in every pass.

Vector lanes run over channels. A register tile holds adjacent pixels, whose windows share one row of loads.
"""

from functools import cache
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from ...problems import Conv, Pair, Window
from ..matmul.indexed import add_up
from ..runtime.compiler import Kernel, Launch, inline, specialised
from ..runtime.copying import copy
from ..runtime.machine import machine
from ..runtime.memory import Array, Table, Workspace, ceil_div, round_up, steps, zeros
from ..runtime.partition import Rectangles, rectangle, rectangles
from ..runtime.plan import SCRATCH, Stage
from ..runtime.sink import Sink, clipped, part_of
from ..simd.blocks import Block, full, sum_of_rows, where_greater
from ..simd.linear_maps import sliding_products, sliding_sums
from ..simd.load_store import ALL, add_stored, load, store
from ..simd.pointers import (
    Floats,
    Integers,
    Rows,
    address_of,
    as_integers,
    bounded,
    listed,
    prefetch,
    prefetch_to_write,
    present,
    spaced,
)
from ..simd.target import LANES, LINE

_PIXELS = 7
_LONGEST_SUM = 256  # A task of the gradient adds up about this many tiles at most, for accuracy.
_MOST_TAPS = 7  # A row of the filter may have at most this many taps.


class _Axis(NamedTuple):
    size: int
    step: int
    results: int
    result_step: int
    taps: int
    stride: int
    pad: int


class _Sliding(NamedTuple):
    x: Floats
    w: Floats
    tap_row_step: int
    tap_step: int
    y: Sink  # It must have an alpha of 1, and a beta of 0 or 1.
    zeros: Floats  # This pixel of zeros is read in place of the padding.
    source_rows: Integers  # Each row of an image of x starts at this offset.
    image_step: int
    result_image_step: int
    down: _Axis
    across: _Axis
    cut: Rectangles
    prefetches: bool  # Prefetching pays only for maps that come from main memory.


@inline
def _locate(p: _Sliding, x: Floats, top: int, left: int, span: int, offsets: Integers) -> None:
    """Lists the offsets from x of a tile's windows, row by row. x points to column `left` of an image."""
    to_zeros = (address_of(p.zeros) - address_of(x)) >> 2
    for v in range(p.down.taps):
        start, end = (p.source_rows[top + v], p.across.size) if 0 <= top + v < p.down.size else (0, 0)
        for u in range(span):
            offsets[v * span + u] = start + u * p.across.step if 0 <= left + u < end else to_zeros


@cache
def _depthwise_kernel(taps: int, stride: int) -> Kernel[_Sliding]:
    """Returns the kernel for a filter that has `taps` taps in a row, at a horizontal `stride`."""
    span, add_products = (_PIXELS - 1) * stride + taps, sliding_products(stride)
    fresh = _PIXELS * stride

    def convolve(
        p: _Sliding, x: Floats, offsets: Integers, at: int, pixels: int, c: int, count: int
    ) -> Block:
        """Returns one vector of channels for a tile, whose windows lie at the `offsets` from x."""
        blank, step = full(1, 1, 0), p.across.result_step
        tile = full(_PIXELS, 1, 0) + (load(p.y.bias + c, count, blank) if present(p.y.bias) else blank)
        for v in range(p.down.taps):
            weights = load(spaced(p.w + (v * p.tap_row_step + c), p.tap_step, ALL, taps), count, blank)
            tile = add_products(
                tile, load(listed(x + c, offsets + v * span, ALL, span), count, blank), weights
            )
        if present(p.y.mask):
            masks = spaced(p.y.mask + (at + c), step, pixels, _PIXELS)
            tile = where_greater(load(masks, count, blank), 0, tile, 0)
        if p.y.beta != 0:
            tile = add_stored(spaced(p.y.values + (at + c), step, pixels, _PIXELS), count, tile)
        return clipped(tile, p.y.low, p.y.high)

    tile_of = inline(specialised(convolve, (taps, stride)))

    def slide(p: _Sliding, task: int, scratch: Floats) -> None:
        first, last, near, far = rectangle(p.cut, task)
        down, across, whole, rest = p.down, p.across, far // LANES * LANES, far % LANES
        offsets, spare = as_integers(scratch), scratch + 2 * span * down.taps
        for row in range(first, last):
            image, i = divmod(row, down.results)
            top, was_inside = i * down.stride - down.pad, False
            for j in range(0, across.results, _PIXELS):
                left, pixels = j * stride - across.pad, across.results - j
                x = p.x + (image * p.image_step + left * across.step)
                inside = min(top, left, down.size - top - down.taps, across.size - left - span) >= 0
                if not (inside and was_inside):  # Away from the padding, a row's tiles have the same offsets.
                    _locate(p, x, top, left, span, offsets)
                was_inside = inside
                at = image * p.result_image_step + i * down.result_step + j * across.result_step
                out = bounded(p.y.values + at, across.result_step, 0, pixels, spare, _PIXELS)
                for c in range(near, whole, LANES):
                    if p.prefetches and c % LINE == 0:  # This takes the next row's pixels in memory order.
                        ahead = p.y.values + (at + down.result_step + c * _PIXELS)
                        prefetch_to_write(spaced(ahead, LINE, ALL, _PIXELS))
                        for v in range(down.taps, down.taps + down.stride):
                            ahead = x + ((top + v) * down.step + c * _PIXELS * stride)
                            prefetch(spaced(ahead, LINE, ALL, fresh))
                    store(out + c, ALL, tile_of(p, x, offsets, at, pixels, c, ALL))
                if rest:
                    store(out + whole, rest, tile_of(p, x, offsets, at, pixels, whole, rest))

    return Kernel(specialised(slide, (taps, stride)))


@cache
def _gradient_kernel(taps: int, stride: int) -> Kernel[_Sliding]:
    """Returns the kernel that reads dy from `y`, and writes each task's sums to w(tasks, taps + 1, pitch).

    The last row of a task's sums is the gradient of the bias.
    """
    span, add_products = (_PIXELS - 1) * stride + taps, sliding_sums(stride)

    def add_tile(p: _Sliding, x: Floats, offsets: Integers, dy: Rows, sums: Floats, count: int) -> None:
        blank = full(1, 1, 0)
        factors = load(dy, count, blank)
        for v in range(p.down.taps):
            row = spaced(sums + v * taps * p.tap_step, p.tap_step, ALL, taps)
            pixels = load(listed(x, offsets + v * span, ALL, span), count, blank)
            store(row, ALL, add_stored(row, ALL, add_products(full(taps, 1, 0), pixels, factors)))
        bias = sums + p.down.taps * taps * p.tap_step
        store(bias, ALL, add_stored(bias, ALL, sum_of_rows(factors)))

    add = inline(specialised(add_tile, (taps, stride)))

    def correlate(p: _Sliding, task: int, scratch: Floats) -> None:
        first, last, near, far = rectangle(p.cut, task)
        down, across, offsets, whole = p.down, p.across, as_integers(scratch), far // LANES * LANES
        sums = p.w + first // p.cut.rows_per_task * (down.taps * taps + 1) * p.tap_step
        for tap in range(down.taps * taps + 1):
            for c in range(near, (far + LINE - 1) // LINE * LINE, LANES):
                store(sums + (tap * p.tap_step + c), ALL, full(1, 1, 0))
        for row in range(first, last):
            image, i = divmod(row, down.results)
            for j in range(0, across.results, _PIXELS):
                left = j * stride - across.pad
                x = p.x + (image * p.image_step + left * across.step)
                _locate(p, x, i * down.stride - down.pad, left, span, offsets)
                at = image * p.result_image_step + i * down.result_step + j * across.result_step
                dy = bounded(p.y.values + at, across.result_step, 0, across.results - j, p.zeros, _PIXELS)
                for c in range(near, whole, LANES):
                    add(p, x + c, offsets, dy + c, sums + c, ALL)
                if whole < far:
                    add(p, x + whole, offsets, dy + whole, sums + whole, far - whole)

    return Kernel(specialised(correlate, (taps, stride)))


def applies(conv: Conv) -> bool:
    """Tells whether the kernel suits a layer. Scratch must hold a tile's offsets and one spare pixel."""
    window = conv.window
    small = window.kernel[1] <= _MOST_TAPS and window.stride[1] <= 2 and window.dilation == (1, 1)
    table = 2 * window.kernel[0] * (2 * _PIXELS + _MOST_TAPS)
    return small and 1 < conv.groups == conv.c == conv.k <= SCRATCH - table


def forward(space: Workspace, window: Window, x: Array, w: Array, y: Sink) -> Launch:
    return _launch(_arguments(space, x, w, y, window.stride, window.pad))


def band(space: Workspace, window: Window, x: Array, slots: Table, w: Array, y: Sink, first: int) -> Launch:
    """Plans the result's rows from `first` on, for one image. Row i of the source lies in x[0, slots[i]]."""
    top, left = window.pad
    return _launch(_arguments(space, x, w, y, window.stride, (top - first * window.stride[0], left), slots))


def data_gradient(space: Workspace, window: Window, dy: Array, w: Array, dx: Sink) -> Stage:
    """Plans each phase of the stride as a convolution of dy. Each phase must have a tap."""
    (down, across), (top, left), stage = window.stride, window.pad, []
    for i, j in product(range(down), range(across)):
        taps = w[(i + top) % down :: down, (j + left) % across :: across][::-1, ::-1]
        pad = taps.shape[0] - 1 - (i + top) // down, taps.shape[1] - 1 - (j + left) // across
        if (phase := part_of(dx, np.s_[:, i::down, j::across])).values.size:
            stage.append(_launch(_arguments(space, dy, taps, phase, (1, 1), pad)))
    return stage


def parameter_gradients(
    space: Workspace, window: Window, x: Array, dy: Array, dw: Sink, dbias: Sink
) -> list[Stage]:
    """Plans the gradients of the weights and the bias. A tile's spare pixels multiply x by zero."""
    (r, s, _, channels), tiles = dw.values.shape, ceil_div(dy.shape[2], _PIXELS)
    p, pitch = _arguments(space, x, dw.values, Sink(dy), window.stride, window.pad), round_up(channels, LINE)
    cut = p.cut._replace(rows_per_task=min(p.cut.rows_per_task, ceil_div(_LONGEST_SUM, tiles)))
    parts = space.temporary("partial gradients", (ceil_div(cut.rows, cut.rows_per_task), r * s + 1, pitch))
    total = space.temporary("gradient", parts.shape[1:])
    launch = _gradient_kernel(s, window.stride[1]).launch(
        p._replace(w=parts, tap_step=pitch, cut=cut), cut.tasks
    )
    weights, bias = total[:-1, :channels].reshape(dw.values.shape), total[-1, :channels]
    return [[launch], add_up(space, parts, Sink(total)), [copy(space, weights, dw), copy(space, bias, dbias)]]


def _launch(p: _Sliding) -> Launch:
    return _depthwise_kernel(p.across.taps, p.across.stride).launch(p, p.cut.tasks)


def _arguments(
    space: Workspace, x: Array, w: Array, y: Sink, stride: Pair, pad: Pair, slots: Table | None = None
) -> _Sliding:
    (n, oh, ow, channels), kernel, sources, results = y.values.shape, w.shape[:2], steps(x), steps(y.values)
    rows = (np.arange(x.shape[1]) if slots is None else slots) * sources[1]
    sizes = len(rows), x.shape[2]
    by_axis = zip(sizes, sources[1:3], (oh, ow), results[1:3], kernel, stride, pad, strict=True)
    down, across = (_Axis(*each) for each in by_axis)
    cut = rectangles(space, n * oh, channels, ow * (prod(kernel) + 8 * prod(stride)))
    blank, far, taps = zeros((channels,)), x.size + y.values.size > machine().l3, steps(w)
    return _Sliding(x, w, taps[0], taps[1], y, blank, rows, sources[0], results[0], down, across, cut, far)
