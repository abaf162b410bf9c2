"""The forward pass of a depthwise convolution.

Lanes run over channels, and a register tile over adjacent pixels, whose windows share one row of loads.
"""

from functools import cache
from math import prod
from typing import NamedTuple

import numpy as np

from ..problems import Conv
from .compiler import Kernel, Launch, specialised
from .linear import sliding_products
from .memory import Array, Workspace, ceil_div, steps
from .pointers import Floats, bounded, prefetch, prefetch_to_write, present, spaced
from .simd import ALL, add_stored, full, load, store
from .sink import Sink, clipped
from .target import LANES, REGISTERS

_PIXELS = 7 if REGISTERS > 16 else 4
_MOST_TAPS = 7  # in a row of the filter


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
    w: Floats  # (r, s, channels)
    y: Sink  # with an alpha of 1, a beta of 0 or 1, and no mask
    nothing: Floats  # a pixel of zeros
    image_step: int
    result_image_step: int
    down: _Axis
    across: _Axis
    channels: int
    rows: int  # of the result, over all images
    rows_per_task: int


@cache
def _slider(taps: int, stride: int) -> Kernel[_Sliding]:
    span, add_products = (_PIXELS - 1) * stride + taps, sliding_products(stride)
    fresh = _PIXELS * stride

    def slide(p: _Sliding, task: int, scratch: Floats) -> None:
        down, across, blank = p.down, p.across, full(1, 1, 0)
        for row in range(task * p.rows_per_task, min((task + 1) * p.rows_per_task, p.rows)):
            image, i = divmod(row, down.results)
            top = i * down.stride - down.pad
            x, y = p.x + (image * p.image_step + top * down.step), p.y.values + image * p.result_image_step
            for j in range(0, across.results, _PIXELS):
                left, first = j * stride - across.pad, y + (i * down.result_step + j * across.result_step)
                out = spaced(first, across.result_step, across.results - j, _PIXELS)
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
                        weights = spaced(p.w + (v * taps * p.channels + c), p.channels, ALL, taps)
                        at = corner + v * down.step
                        if inside and count >= LANES:
                            pixels = load(spaced(at, across.step, ALL, span), ALL, blank)
                            tile = add_products(tile, pixels, load(weights, ALL, blank))
                        else:
                            pixels = load(
                                bounded(at, across.step, -left, across.size - left, p.nothing, span),
                                count,
                                blank,
                            )
                            tile = add_products(tile, pixels, load(weights, count, blank))
                    if p.y.beta != 0:
                        tile = add_stored(out + c, count, tile)
                    store(out + c, count, clipped(tile, p.y.low, p.y.high))

    return Kernel(specialised(slide, (taps, stride)))


def applies(conv: Conv) -> bool:
    window = conv.window
    return window.dilation == (1, 1) and window.kernel[1] <= _MOST_TAPS and window.stride[1] <= 2


def forward(space: Workspace, conv: Conv, x: Array, w: Array, y: Sink) -> Launch:
    window, (n, channels, oh, ow), sources, results = conv.window, conv.y_shape, steps(x), steps(y.values)
    down, across = (
        _Axis(*each)
        for each in zip(
            x.shape[1:3],
            sources[1:3],
            (oh, ow),
            results[1:3],
            window.kernel,
            window.stride,
            window.pad,
            strict=True,
        )
    )
    each = space.share(n * oh, ow * ceil_div(channels, LANES) * (prod(window.kernel) + 6))
    nothing = np.zeros(LANES, np.float32)
    arguments = _Sliding(x, w, y, nothing, sources[0], results[0], down, across, channels, n * oh, each)
    return _slider(window.kernel[1], window.stride[1]).launch(arguments, ceil_div(n * oh, each))
