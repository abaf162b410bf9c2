"""Depthwise convolution with a small filter: the forward pass, and at stride 1 the data gradient.

Vector lanes run over channels. A register tile holds adjacent pixels, whose windows share one row of loads.
"""

from functools import cache
from math import prod
from typing import NamedTuple

import numpy as np

from ...problems import Conv, Pair, Window
from ..runtime.compiler import Kernel, Launch, inline, specialised
from ..runtime.machine import machine
from ..runtime.memory import Array, Table, Workspace, steps, zeros
from ..runtime.partition import Rectangles, rectangle, rectangles
from ..runtime.plan import SCRATCH
from ..runtime.sink import Sink, clipped
from ..simd.blocks import Block, full, where_greater
from ..simd.linear_maps import sliding_products
from ..simd.load_store import ALL, add_stored, load, store
from ..simd.pointers import (
    Floats,
    Integers,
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
    tap_step: int  # This is the distance between taps, both along a row and from its end to the next row.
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
            weights = load(spaced(p.w + (v * taps * p.tap_step + c), p.tap_step, ALL, taps), count, blank)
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


def applies(conv: Conv) -> bool:
    """Tells whether the kernel suits a layer. Scratch must hold a tile's offsets and one spare pixel."""
    window = conv.window
    small = window.kernel[1] <= _MOST_TAPS and window.stride[1] <= 2 and window.dilation == (1, 1)
    table = 2 * window.kernel[0] * (2 * _PIXELS + _MOST_TAPS)
    return small and 1 < conv.groups == conv.c == conv.k <= SCRATCH - table


def forward(space: Workspace, window: Window, x: Array, w: Array, y: Sink) -> Launch:
    return _launch(space, x, w, w.shape[3], y, window.stride, window.pad)


def data_gradient(space: Workspace, window: Window, dy: Array, w: Array, dx: Sink) -> Launch:
    (r, s, _, channels), (top, left) = w.shape, window.pad
    return _launch(space, dy, w[::-1, ::-1], -channels, dx, (1, 1), (r - 1 - top, s - 1 - left))


def band(space: Workspace, window: Window, x: Array, slots: Table, w: Array, y: Sink, first: int) -> Launch:
    """Plans the result's rows from `first` on, for one image. Row i of the source lies in x[0, slots[i]]."""
    top, left = window.pad
    return _launch(space, x, w, w.shape[3], y, window.stride, (top - first * window.stride[0], left), slots)


def _launch(
    space: Workspace,
    x: Array,
    w: Array,
    tap_step: int,
    y: Sink,
    stride: Pair,
    pad: Pair,
    slots: Table | None = None,
) -> Launch:
    (n, oh, ow, channels), kernel, sources, results = y.values.shape, w.shape[:2], steps(x), steps(y.values)
    rows = (np.arange(x.shape[1]) if slots is None else slots) * sources[1]
    sizes = len(rows), x.shape[2]
    by_axis = zip(sizes, sources[1:3], (oh, ow), results[1:3], kernel, stride, pad, strict=True)
    down, across = (_Axis(*each) for each in by_axis)
    cut = rectangles(space, n * oh, channels, ow * (prod(kernel) + 8 * prod(stride)))
    blank, far = zeros((channels,)), x.size + y.values.size > machine().l3
    arguments = _Sliding(x, w, tap_step, y, blank, rows, sources[0], results[0], down, across, cut, far)
    return _depthwise_kernel(kernel[1], stride[1]).launch(arguments, cut.tasks)
