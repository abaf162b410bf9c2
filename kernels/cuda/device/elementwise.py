"""The elementwise arithmetic between a network's layers. Each thread computes one vector."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..operands import HARDSWISH, SIGMOID, Broadcast, Divisor, Output, Sides
from .common import ONE, ZERO, clip, emitter, item_index, split, split_pixel
from .intrinsics import Vector, access, device, fma, present, registers, store, unrolled

SIXTH: Any = np.float32(1 / 6)
HALF: Any = np.float32(0.5)


@device
def _apply(function: int, value: float) -> float:
    if function == HARDSWISH:
        return value * clip(fma(value, SIXTH, HALF), ZERO, ONE)
    result: float = ONE / (ONE + math.exp(-value)) if function == SIGMOID else math.tanh(value)
    return result


def elementwise(width: int) -> Callable[..., None]:
    """Returns a kernel for out = function(source × times + plus). A null `times` or `plus` is left out."""
    load = access(width).load
    emit = emitter(width, gated=True)

    @device
    def read(a: Broadcast, n: int, y: int, x: int, c: int) -> Vector:
        return load(a.data, n * a.image + y * a.down + x * a.across + c * a.channel)

    def kernel(
        source: Broadcast,
        times: Broadcast,
        plus: Broadcast,
        out: Output,
        sizes: Sides,
        channels: Divisor,
        function: int,
        count: int,
    ) -> None:
        if item_index() >= count:
            return
        pixel, c = split(item_index() * width, channels)
        n, y, x = split_pixel(pixel, sizes.down, sizes.across)
        value, values = read(source, n, y, x, c), registers(width)
        if present(times.data):
            value *= read(times, n, y, x, c)
        if present(plus.data):
            value += read(plus, n, y, x, c)
        store(values, 0, value)
        if function != 0:
            for lane in unrolled(width):
                values[lane] = _apply(function, values[lane])
        emit(out, 0, pixel, c, load(values, 0))

    return kernel
