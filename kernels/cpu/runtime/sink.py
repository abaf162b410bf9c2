"""The last step of every kernel: scale, bias, mask, accumulate and clip, fused into the store."""

from math import inf
from typing import Any, NamedTuple

import numpy as np

from ..simd.blocks import Block, where_greater, zeros_like
from ..simd.load_store import load, store
from ..simd.pointers import Floats, prefetch, prefetch_to_write, present
from ..simd.target import LINE, TILE_COLUMNS
from .compiler import inline

ONE = np.ones(1, np.float32)


class Sink(NamedTuple):
    """values = clip(beta × values + (alpha × result + bias, or 0 where mask <= 0)).

    Channels are the last axis, and adjacent. With beta = 0 the old values are not read.
    """

    values: Floats
    alpha: Floats = ONE  # in memory, so that a step size can change without a new plan
    beta: float = 0.0
    bias: Floats = None  # one for each channel
    mask: Floats = None  # with the shape and strides of `values`
    low: float = -inf  # 0 for a ReLU
    high: float = inf


def channels_of(sink: Sink, channels: range) -> Sink:
    some = slice(channels.start, channels.stop)
    return part_of(sink, (..., some))._replace(bias=None if sink.bias is None else sink.bias[some])


def part_of(sink: Sink, index: Any) -> Sink:
    """The sink for values[index], where the index keeps every channel."""
    return sink._replace(values=sink.values[index], mask=None if sink.mask is None else sink.mask[index])


@inline
def anticipate(sink: Sink, at: int) -> None:
    """Start fetching what `emit` will touch at an offset."""
    for line in range(0, TILE_COLUMNS, LINE):
        prefetch_to_write(sink.values + (at + line))
        if present(sink.mask):
            prefetch(sink.mask + (at + line))


@inline
def clipped(value: Block, low: float, high: float) -> Block:
    """NaN stays NaN."""
    if low > -inf:
        value = where_greater(low, value, low, value)
    if high < inf:
        value = where_greater(value, high, high, value)
    return value


@inline
def emit_term(sink: Sink, term: Block, at: int, channel: int, count: int, first: bool, last: bool) -> Block:
    """Like `emit`, for a result that arrives as a sum of terms."""
    blank = zeros_like(term)
    value = term * sink.alpha[0]
    if first and present(sink.bias):
        value += load(sink.bias + channel, count, blank)
    if present(sink.mask):
        value = where_greater(load(sink.mask + at, count, blank), 0, value, 0)
    beta = sink.beta if first else 1.0
    if beta != 0:
        value += beta * load(sink.values + at, count, blank)
    if last:
        value = clipped(value, sink.low, sink.high)
    store(sink.values + at, count, value)
    return value


@inline
def emit(sink: Sink, result: Block, at: int, channel: int, count: int) -> Block:
    """Deliver one row of at most `count` results to offset `at`, which is in the given channel."""
    return emit_term(sink, result, at, channel, count, True, True)
