"""Depthwise convolution with a small filter: the forward pass, and at stride 1 the data gradient.

Vector lanes run over channels. A register tile holds adjacent pixels, whose windows share one row of loads.
"""

from functools import cache
from math import prod
from typing import NamedTuple

import numpy as np

from ...problems import Conv, Pair, Window
from ..runtime.compiler import Kernel, Launch, specialised
from ..runtime.memory import Array, Workspace, ceil_div, steps
from ..runtime.plan import SCRATCH
from ..runtime.sink import Sink, clipped
from ..simd.blocks import full, where_greater
from ..simd.linear_maps import sliding_products
from ..simd.load_store import ALL, add_stored, load, store
from ..simd.pointers import Floats, bounded, prefetch, prefetch_to_write, present, spaced
from ..simd.target import LANES, REGISTERS

_PIXELS = 7 if REGISTERS > 16 else 4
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
    zeros: Floats  # This vector of zeros is read in place of the padding.
    image_step: int
    result_image_step: int
    down: _Axis
    across: _Axis
    channels: int
    rows: int  # This counts the rows of the result, over all images.
    rows_per_task: int


@cache
def _depthwise_kernel(taps: int, stride: int) -> Kernel[_Sliding]:
    """Returns the kernel for a filter that has `taps` taps in a row, at a horizontal `stride`."""
    span, add_products = (_PIXELS - 1) * stride + taps, sliding_products(stride)
    fresh = _PIXELS * stride

    def slide(p: _Sliding, task: int, scratch: Floats) -> None:
        down, across, blank = p.down, p.across, full(1, 1, 0)
        for row in range(task * p.rows_per_task, min((task + 1) * p.rows_per_task, p.rows)):
            image, i = divmod(row, down.results)
            top = i * down.stride - down.pad
            x = p.x + (image * p.image_step + top * down.step)
            for j in range(0, across.results, _PIXELS):
                left = j * stride - across.pad
                start = image * p.result_image_step + i * down.result_step + j * across.result_step
                out = bounded(p.y.values + start, across.result_step, 0, across.results - j, scratch, _PIXELS)
                inside = left >= 0 and left + span <= across.size
                for c in range(0, p.channels, LANES):
                    count, corner = p.channels - c, x + (left * across.step + c)
                    prefetch_to_write(out + (down.result_step + c))
                    for v in range(down.taps, down.taps + down.stride):
                        prefetch(spaced(corner + v * down.step, across.step, ALL, fresh))
                    tile = full(_PIXELS, 1, 0) + (
                        load(p.y.bias + c, count, blank) if present(p.y.bias) else blank
                    )
                    for v in range(max(-top, 0), min(down.size - top, down.taps)):
                        weights = spaced(p.w + (v * taps * p.tap_step + c), p.tap_step, ALL, taps)
                        at = corner + v * down.step
                        if inside and count >= LANES:
                            pixels = load(spaced(at, across.step, ALL, span), ALL, blank)
                            tile = add_products(tile, pixels, load(weights, ALL, blank))
                        else:
                            pixels = load(
                                bounded(at, across.step, -left, across.size - left, p.zeros, span),
                                count,
                                blank,
                            )
                            tile = add_products(tile, pixels, load(weights, count, blank))
                    if present(p.y.mask):
                        masks = spaced(
                            p.y.mask + (start + c), across.result_step, across.results - j, _PIXELS
                        )
                        tile = where_greater(load(masks, count, blank), 0, tile, 0)
                    if p.y.beta != 0:
                        tile = add_stored(out + c, count, tile)
                    store(out + c, count, clipped(tile, p.y.low, p.y.high))

    return Kernel(specialised(slide, (taps, stride)))


def applies(conv: Conv) -> bool:
    """Tells whether the kernel suits a layer. A pixel must fit in scratch, which takes those past a row."""
    window = conv.window
    small = window.kernel[1] <= _MOST_TAPS and window.stride[1] <= 2 and window.dilation == (1, 1)
    return small and 1 < conv.groups == conv.c == conv.k <= SCRATCH


def forward(space: Workspace, window: Window, x: Array, w: Array, y: Sink) -> Launch:
    return _launch(space, x, w, w.shape[3], y, window.stride, window.pad)


def data_gradient(space: Workspace, window: Window, dy: Array, w: Array, dx: Sink) -> Launch:
    (r, s, _, channels), (top, left) = w.shape, window.pad
    return _launch(space, dy, w[::-1, ::-1], -channels, dx, (1, 1), (r - 1 - top, s - 1 - left))


def _launch(space: Workspace, x: Array, w: Array, tap_step: int, y: Sink, stride: Pair, pad: Pair) -> Launch:
    (n, oh, ow, channels), kernel, sources, results = y.values.shape, w.shape[:2], steps(x), steps(y.values)
    by_axis = zip(x.shape[1:3], sources[1:3], (oh, ow), results[1:3], kernel, stride, pad, strict=True)
    down, across = (_Axis(*each) for each in by_axis)
    each = space.share(n * oh, ow * ceil_div(channels, LANES) * (prod(kernel) + 6))
    zeros = np.zeros(LANES, np.float32)
    arguments = _Sliding(
        x, w, tap_step, y, zeros, sources[0], results[0], down, across, channels, n * oh, each
    )
    return _depthwise_kernel(kernel[1], stride[1]).launch(arguments, ceil_div(n * oh, each))
