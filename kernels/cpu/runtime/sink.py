"""A sink is where a kernel's results go. It fuses scale, bias, mask, sum and clip into the store."""

from math import inf
from typing import Any, NamedTuple

import numpy as np

from ..simd.blocks import Block, full, rows_of, vectors_of, where_greater
from ..simd.load_store import load, store
from ..simd.pointers import Floats, Rows, bounded, prefetch, prefetch_to_write, present, spaced
from ..simd.target import LINE, TILE_COLUMNS
from .compiler import inline

ONE = np.ones(1, np.float32)


class Sink(NamedTuple):
    """Storing a result sets values = clip(beta × values + term, low, high).

    The term is alpha × result + bias, or 0 where mask <= 0. With beta = 0 the old values are not read.
    Channels are the last axis, and are adjacent in memory.
    """

    values: Floats
    alpha: Floats = ONE  # This is an array, so that a step size can change without a new plan.
    beta: float = 0.0
    bias: Floats = None  # It has one value for each channel.
    mask: Floats = None  # It has the shape and strides of `values`.
    low: float = -inf  # A ReLU sets this to 0.
    high: float = inf


def channels_of(sink: Sink, channels: range) -> Sink:
    """Returns the sink for a range of the channels."""
    some = slice(channels.start, channels.stop)
    return part_of(sink, (..., some))._replace(bias=None if sink.bias is None else sink.bias[some])


def part_of(sink: Sink, index: Any) -> Sink:
    """Returns the sink for values[index]. The index must keep every channel."""
    return sink._replace(values=sink.values[index], mask=None if sink.mask is None else sink.mask[index])


@inline
def prefetch_sink(sink: Sink, at: int) -> None:
    """Prefetches what `emit` will touch for one row of a register tile at offset `at`."""
    for line in range(0, TILE_COLUMNS, LINE):
        prefetch_to_write(sink.values + (at + line))
        if present(sink.mask):
            prefetch(sink.mask + (at + line))


@inline
def clipped(value: Block, low: float, high: float) -> Block:
    """Limits the values to [low, high]. NaN stays NaN."""
    if low > -inf:
        value = where_greater(low, value, low, value)
    if high < inf:
        value = where_greater(value, high, high, value)
    return value


@inline
def finished(
    sink: Sink, term: Block, old: Rows, mask: Rows, channel: int, count: int, first: bool, last: bool
) -> Block:
    """Returns what to store for one term of a sum. The first applies bias and beta; the last clips.

    `old` and `mask` point to the term's rows in the sink's values and in its mask.
    """
    blank = full(1, vectors_of(term), 0)
    value = term * sink.alpha[0]
    if first and present(sink.bias):
        value += load(sink.bias + channel, count, blank)
    if present(sink.mask):
        value = where_greater(load(mask, count, blank), 0, value, 0)
    beta = sink.beta if first else 1.0
    if beta != 0:
        value += beta * load(old, count, blank)
    return clipped(value, sink.low, sink.high) if last else value


@inline
def emit(sink: Sink, result: Block, at: int, channel: int, count: int) -> Block:
    """Stores one row of at most `count` results at offset `at`, which lies in `channel`, and returns it."""
    value = finished(sink, result, sink.values + at, sink.mask + at, channel, count, True, True)
    store(sink.values + at, count, value)
    return value


@inline
def emit_pixels(
    sink: Sink, results: Block, at: int, step: int, pixels: int, channel: int, count: int, spare: Floats
) -> None:
    """Stores a block with one row for each pixel. They lie `step` apart, and only `pixels` exist."""
    height = rows_of(results)
    old, mask = spaced(sink.values + at, step, pixels, height), spaced(sink.mask + at, step, pixels, height)
    value = finished(sink, results, old, mask, channel, count, True, True)
    store(bounded(sink.values + at, step, 0, pixels, spare, height), count, value)
