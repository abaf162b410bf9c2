"""The simple layers of inference: broadcast arithmetic, activation functions and reordering."""

import math
from typing import NamedTuple

import numpy as np

from ...problems import Function
from ...steps import UNBOUNDED
from ..runtime.compiler import Kernel, Launch, inline
from ..runtime.memory import Array, Table, Workspace, ceil_div, steps
from ..runtime.powers import LARGEST_EXPONENT, LARGEST_POWER, exp_in_range, gate_of, gated, power_of_two
from ..runtime.sink import clipped
from ..simd.blocks import Block, full, where_greater
from ..simd.load_store import broadcast, load, store
from ..simd.pointers import Floats, Integers, present
from ..simd.target import LANES

_SIGMOID, _SILU, _HARDSWISH = 1, 2, 3
_FUNCTIONS: dict[Function | None, int] = {"sigmoid": _SIGMOID, "silu": _SILU, "hardswish": _HARDSWISH}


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
    gate: Floats
    h: int
    w: int
    channels: int
    rows: int  # This counts the rows of all images.
    rows_per_task: int


@inline
def _sigmoid(x: Block) -> Block:
    share = 1 / (1 + exp_in_range(clipped(-1 * x, -LARGEST_EXPONENT, LARGEST_EXPONENT)))
    return where_greater(-LARGEST_EXPONENT, x, 0, share)


@inline
def _tanh(x: Block) -> Block:
    """Near zero it takes Taylor's series, since the other form would cancel."""
    square = x * x
    series = x + x * square * (-1 / 3 + square * (2 / 15 + square * (-17 / 315 + square * (62 / 2835))))
    exponent = x * (-2 / math.log(2))
    power = power_of_two(where_greater(exponent, LARGEST_POWER, LARGEST_POWER, exponent))
    return where_greater(0.1, square, series, 2 / (1 + power) - 1)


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
                    value *= _sigmoid(value)
                elif p.function == _SIGMOID:
                    value = _sigmoid(value)
                store(y + (j * p.y.pixel_step + c), count, value)


@Kernel
def _curve(p: _Map, task: int, scratch: Floats) -> None:
    """Applies tanh or GELU alone. One kernel's registers cannot hold the constants of every function."""
    for row in range(task * p.rows_per_task, min((task + 1) * p.rows_per_task, p.rows)):
        image, i = divmod(row, p.h)
        x, y = _row(p.x, image, i), _row(p.y, image, i)
        for j in range(p.w):
            for c in range(0, p.channels, LANES):
                value = _read(p.x, x, j, c, p.channels - c)
                value = gated(value, p.gate) if present(p.gate) else _tanh(value)
                store(y + (j * p.y.pixel_step + c), p.channels - c, value)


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
    activation = _FUNCTIONS.get(function, 0), gate_of(function)
    arguments = _Map(first, second, third, out, *bounds, *activation, h, w, channels, n * h, each)
    is_curve = function is not None and function not in _FUNCTIONS
    assert not is_curve or (times is None and plus is None and bounds == UNBOUNDED)
    return (_curve if is_curve else _map).launch(arguments, ceil_div(n * h, each))


class _Rows(NamedTuple):
    x: Floats
    y: Floats
    sources: Integers
    x_length: int
    length: int
    rows: int
    rows_per_task: int


@Kernel
def _gather(p: _Rows, task: int, scratch: Floats) -> None:
    for row in range(task * p.rows_per_task, min((task + 1) * p.rows_per_task, p.rows)):
        x, y = p.x + row * p.x_length, p.y + row * p.length
        for j in range(p.length):
            y[j] = x[p.sources[j]]


def gather(space: Workspace, x: Array, y: Array, sources: Table) -> Launch:
    """Plans y[image, i] ← x[image, sources[i]]. Both arrays must be contiguous."""
    each = space.share(len(y), 2 * len(sources))
    return _gather.launch(_Rows(x, y, sources, x[0].size, len(sources), len(y), each), ceil_div(len(y), each))
