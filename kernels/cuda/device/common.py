"""Index arithmetic, and the code that writes a kernel's results to an `Output`."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ... import gates
from ..operands import Divisor, Gate, Output
from .intrinsics import (
    Vector,
    access,
    block_size,
    block_x,
    device,
    fma,
    high_product,
    larger,
    power_of_two,
    present,
    reciprocal,
    registers,
    store,
    thread_index,
    unrolled,
    where_positive,
)

# A literal such as 0.0 would promote scalar arithmetic to float64.
ZERO: Any = np.float32(0)
ONE: Any = np.float32(1)
MINUS_ONE: Any = np.float32(-1)
LOWEST: Any = np.float32(-np.inf)
HIGHEST: Any = np.float32(np.inf)
LARGEST_SQUARE: Any = np.float32(gates.LARGEST_SQUARE)
WARP = 32


@device
def item_index() -> int:
    return block_x() * block_size() + thread_index()


@device
def split(n: int, by: Divisor) -> tuple[int, int]:
    """Returns divmod(n, by.value), for n >= 0."""
    quotient = (high_product(n, by.multiplier) + n) >> by.shift
    return quotient, n - quotient * by.value


@device
def split_pixel(pixel: int, down: Divisor, across: Divisor) -> tuple[int, int, int]:
    """Returns the image, row and column of a pixel whose number counts through the whole batch."""
    rest, x = split(pixel, across)
    n, y = split(rest, down)
    return n, y, x


@device
def clip(value: float, low: float, high: float) -> float:
    """Clips a value to [low, high]. NaN stays NaN."""
    raised = larger(value, low)
    return high if raised > high else raised


@device
def _gated(x: float, g: Gate) -> float:
    u = x * x if x * x < LARGEST_SQUARE else LARGEST_SQUARE
    slope = fma(fma(fma(fma(fma(fma(g.c6, u, g.c5), u, g.c4), u, g.c3), u, g.c2), u, g.c1), u, g.c0)
    return x * reciprocal(ONE + power_of_two(x * slope))


def writer(
    count: int, width: int, place: Callable[[Any, int], tuple[bool, int, int]], gated: bool = False
) -> Any:
    """Returns write(out, values, state), which takes `count` vectors through the steps of an `Output`.

    `values` is in registers. place(state, i) returns whether vector i is inside the output, its index and its
    column. Each step runs over all the vectors before the next begins, so that its loads are in flight
    together. The output's gate is ignored unless `gated` is set.
    """
    load, load_if, _ = access(width)

    @device
    def write(out: Output, values: Any, state: Any) -> None:
        scale = out.alpha * out.scale[0] if present(out.scale) else out.alpha
        if scale != ONE:
            for i in unrolled(count * width):
                values[i] *= scale
        if present(out.bias):
            for i in unrolled(count):
                inside, _, column = place(state, i)
                store(values, i * width, load(values, i * width) + load_if(inside, out.bias, column))
        if present(out.mask):
            for i in unrolled(count):
                inside, index, _ = place(state, i)
                store(
                    values,
                    i * width,
                    where_positive(load(values, i * width), load_if(inside, out.mask, index)),
                )
        if out.beta != ZERO:
            for i in unrolled(count):
                inside, index, _ = place(state, i)
                store(
                    values,
                    i * width,
                    fma(out.beta, load_if(inside, out.data, index), load(values, i * width)),
                )
        if (out.low > LOWEST) | (out.high < HIGHEST):
            for i in unrolled(count * width):
                values[i] = clip(values[i], out.low, out.high)
        if gated and out.gate.c0 != ZERO:
            for i in unrolled(count * width):
                values[i] = _gated(values[i], out.gate)
        for i in unrolled(count):
            inside, index, _ = place(state, i)
            if inside:
                store(out.data, index, load(values, i * width))

    return write


@cache
def emitter(width: int, gated: bool = False) -> Callable[[Output, int, int, int, Vector], None]:
    """Returns emit(out, batch, row, column, value), which writes one vector to an `Output`."""

    @device
    def place(state: tuple[int, int], i: int) -> tuple[bool, int, int]:
        return True, state[0], state[1]

    write = writer(1, width, place, gated)

    @device
    def emit(out: Output, batch: int, row: int, column: int, value: Vector) -> None:
        values = registers(width)
        store(values, 0, value)
        first = batch * out.stride
        write(out, values, (first + row * out.pitch + column, first + column))

    return emit
