"""Copies arrays on the device, between the caller's layout and the layout that a plan needs."""

from math import prod

import numpy as np

from . import catalogue
from .arrays import DeviceArray
from .launch import WORD, Launch, Pointer, over
from .operands import Dimension, divisor
from .runtime import Memory


def assign(target: DeviceArray, source: DeviceArray) -> None:
    """Does `target[...] = source`, for float32 arrays that have the same shape and do not overlap."""
    if not source.size:
        return
    arrays = {"source": source, "target": target}
    read, written = (
        Pointer(name, (a.span[1] - a.span[0]) // WORD, (a.address - a.span[0]) // WORD)
        for name, a in arrays.items()
    )
    axes = [
        (n, a // WORD, b // WORD)
        for n, a, b in zip(source.shape, source.strides, target.strides, strict=True)
        if n > 1
    ]
    axes = [(1, 0, 0)] * (4 - len(axes)) + axes
    outer, inner = axes[:-4], axes[-4:]
    count, dimensions = prod(n for n, _, _ in inner), [Dimension(divisor(n), a, b) for n, a, b in inner]

    def launch(index: tuple[int, ...]) -> Launch:
        a, b = (sum(i * axis[side] for i, axis in zip(index, outer, strict=True)) for side in (1, 2))
        return over(count, catalogue.REARRANGE, read + a, written.for_writing() + b, *dimensions, count)

    memory = Memory(source.driver, {}, {name: array.span[0] for name, array in arrays.items()})
    memory.run([launch(index) for index in np.ndindex(*(n for n, _, _ in outer))])
