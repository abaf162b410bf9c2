"""Kernels that copy elements from one layout to another."""

from collections.abc import Callable

from ..launch import Pointer
from ..operands import Dimension, Divisor, Matrix, Output
from .common import emitter, item_index, split
from .intrinsics import access, as_int


def copy(width: int) -> Callable[..., None]:
    load = access(width).load
    emit = emitter(width)

    def kernel(source: Matrix, out: Output, columns: Divisor, count: int) -> None:
        if item_index() < count:
            row, column = split(item_index() * width, columns)
            emit(out, 0, row, column, load(source.data, row * source.pitch + column))

    return kernel


def gather() -> Callable[..., None]:
    """Returns a kernel that sets target[i] = source[places[i]] within each image. `size` is a target's."""

    def kernel(
        source: Pointer, target: Pointer, places: Pointer, size: Divisor, source_size: int, count: int
    ) -> None:
        if item_index() < count:
            image, i = split(item_index(), size)
            target[item_index()] = source[image * source_size + as_int(places[i])]

    return kernel


def rearrange() -> Callable[..., None]:
    """Returns a kernel that copies a four-dimensional array from one set of strides to another."""

    def kernel(
        source: Pointer, target: Pointer, a: Dimension, b: Dimension, c: Dimension, d: Dimension, count: int
    ) -> None:
        if item_index() < count:
            rest, q = split(item_index(), d.size)
            rest, p = split(rest, c.size)
            i, j = split(rest, b.size)
            value = source[i * a.source + j * b.source + p * c.source + q * d.source]
            target[i * a.target + j * b.target + p * c.target + q * d.target] = value

    return kernel
