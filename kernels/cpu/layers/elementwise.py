"""The simple layers of inference: broadcast arithmetic, activation functions and reordering."""

import math
from typing import NamedTuple

import numpy as np

from ...problems import Function
from ..runtime.compiler import Kernel, Launch, inline
from ..runtime.memory import Array, Table, Workspace, ceil_div, steps
from ..runtime.sink import clipped
from ..simd.blocks import ROUNDER, Block, full, two_to
from ..simd.load_store import broadcast, load, store
from ..simd.pointers import Floats, Integers, present
from ..simd.target import LANES

_SIGMOID, _SILU, _HARDSWISH = 1, 2, 3
_FUNCTIONS: dict[Function | None, int] = {
    None: 0,
    "sigmoid": _SIGMOID,
    "silu": _SILU,
    "hardswish": _HARDSWISH,
}
LARGEST_EXPONENT = 87.0  # Both eˣ and e⁻ˣ are normal float32 numbers up to this x.
_LN2_HIGH = 355 / 512  # This part of ln 2 has so few bits that its multiples are exact.
_LN2_LOW = math.log(2) - _LN2_HIGH


class _Operand(NamedTuple):
    values: Floats
    image_step: int = 0
    row_step: int = 0
    pixel_step: int = 0
    channel_step: int = 0  # This is 1, or 0 if the operand is broadcast over the channels.


class _Map(NamedTuple):
    x: _Operand
    times: _Operand
    plus: _Operand
    y: _Operand
    low: float
    high: float
    function: int
    h: int
    w: int
    channels: int
    rows: int  # This counts the rows of all images.
    rows_per_task: int


@inline
def exp_in_range(x: Block) -> Block:
    """Returns eˣ where |x| ≤ LARGEST_EXPONENT, NaN for NaN, and any value elsewhere.

    It computes 2ⁿ eʳ with |r| ≤ ln 2 / 2, where Taylor's series to r⁶ is about as exact as float32.
    """
    shifted = x * (1 / math.log(2)) + ROUNDER
    n = shifted - ROUNDER
    r = x - n * _LN2_HIGH - n * _LN2_LOW
    return two_to(shifted) * (
        1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    )


@inline
def _exp(x: Block) -> Block:
    return exp_in_range(clipped(x, -LARGEST_EXPONENT, LARGEST_EXPONENT))


@inline
def _row(operand: _Operand, image: int, i: int) -> Floats:
    return operand.values + (image * operand.image_step + i * operand.row_step)


@inline
def _read(operand: _Operand, row: Floats, j: int, c: int, count: int) -> Block:
    at, blank = row + j * operand.pixel_step, full(1, 1, 0)
    return load(at + c, count, blank) if operand.channel_step else broadcast(at)


@Kernel
def _map(p: _Map, task: int, scratch: Floats) -> None:
    for row in range(task * p.rows_per_task, min((task + 1) * p.rows_per_task, p.rows)):
        image, i = divmod(row, p.h)
        x, times, plus, y = (
            _row(p.x, image, i),
            _row(p.times, image, i),
            _row(p.plus, image, i),
            _row(p.y, image, i),
        )
        for j in range(p.w):
            for c in range(0, p.channels, LANES):
                count = p.channels - c
                value = _read(p.x, x, j, c, count)
                if present(p.times.values):
                    value *= _read(p.times, times, j, c, count)
                if present(p.plus.values):
                    value += _read(p.plus, plus, j, c, count)
                value = clipped(value, p.low, p.high)
                if p.function == _HARDSWISH:
                    value *= clipped(value * (1 / 6) + 0.5, 0.0, 1.0)
                elif p.function == _SILU:
                    value = value / (1 + _exp(-1 * value))
                elif p.function == _SIGMOID:
                    value = 1 / (1 + _exp(-1 * value))
                store(y + (j * p.y.pixel_step + c), count, value)


def apply(
    space: Workspace,
    x: Array,
    y: Array,
    times: Array | None,
    plus: Array | None,
    bounds: tuple[float, float],
    function: Function | None,
) -> Launch:
    """Plans y ← function(clip(x × times + plus)), for maps (n, h, w, channels) that broadcast to y."""
    operands = (
        _Operand(None) if each is None else _Operand(each, *steps(np.broadcast_to(each, y.shape)))
        for each in (x, times, plus, y)
    )
    n, h, w, channels = y.shape
    each = space.share(n * h, w * ceil_div(channels, LANES) * (20 if function else 6))
    first, second, third, out = operands
    arguments = _Map(first, second, third, out, *bounds, _FUNCTIONS[function], h, w, channels, n * h, each)
    return _map.launch(arguments, ceil_div(n * h, each))


class _Rows(NamedTuple):
    x: Floats
    y: Floats
    sources: Integers
    length: int
    rows: int
    rows_per_task: int


@Kernel
def _gather(p: _Rows, task: int, scratch: Floats) -> None:
    for row in range(task * p.rows_per_task, min((task + 1) * p.rows_per_task, p.rows)):
        x, y = p.x + row * p.length, p.y + row * p.length
        for j in range(p.length):
            y[j] = x[p.sources[j]]


def gather(space: Workspace, x: Array, y: Array, sources: Table) -> Launch:
    """Plans y[image, i] ← x[image, sources[i]]. Both arrays must be contiguous."""
    each = space.share(len(y), 2 * len(sources))
    return _gather.launch(_Rows(x, y, sources, len(sources), len(y), each), ceil_div(len(y), each))
