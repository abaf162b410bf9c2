"""Pooling, depthwise convolution, and conversions between an image and its matrix of patches.

Each thread computes one vector. A max-pool that is given `winners` notes which tap won, counting from 1, in a
byte per lane (or a whole word at width 1).
"""

from collections.abc import Callable
from typing import Any, Literal

from ..launch import Pointer
from ..operands import VECTOR, Axis, Divisor, Matrix, Output, Patches, Sides
from .common import LOWEST, ZERO, emitter, item_index, split, split_pixel
from .intrinsics import (
    Vector,
    access,
    as_int,
    as_word,
    block_y,
    device,
    fma,
    least,
    present,
    registers,
    steps,
    store,
    unrolled,
    within,
)
from .readers import locate, window_corner

load_word_if = access(1).load_if
TAPS_AT_ONCE = 3  # how many taps of one row are loaded together


def pool(kind: Literal["maxpool", "avgpool"], width: int) -> Callable[..., None]:
    """Returns a kernel that writes the maximum or the sum of each window to y.

    A maximum that does not exceed `floor` is noted as having no winner, so it passes no gradient back.
    """
    load, load_if, splat = access(width)
    emit, maximum, words = emitter(width), kind == "maxpool", TAPS_AT_ONCE * width

    def kernel(x: Patches, y: Output, winners: Pointer, floor: float, count: int) -> None:
        item = item_index()
        if item >= count:
            return
        position, c = split(item * width, x.channels)
        n, top, left = window_corner(x, position)
        best, taps, values = registers(width), registers(width), registers(words)
        store(best, 0, splat(LOWEST if maximum else ZERO))
        store(taps, 0, splat(as_word(0)))
        across = x.across.taps.value
        for r in steps(0, x.down.taps.value, 1):
            row = top + r * x.down.dilation
            for first in steps(0, across, TAPS_AT_ONCE):
                inside = 0 * r  # a bit per tap
                for u in unrolled(TAPS_AT_ONCE):
                    column = left + (first + u) * x.across.dilation
                    wanted = within(row, x.down.size) & within(column, x.across.size) & (first + u < across)
                    index = ((n * x.down.size + row) * x.across.size + column) * x.pitch + c
                    store(values, u * width, load_if(wanted, x.data, index))
                    inside |= (1 if wanted else 0) << u
                for i in unrolled(words):
                    u, lane, value = i // width, i % width, values[i]
                    if maximum:
                        wins = (inside >> u & 1 != 0) & ((value > best[lane]) | (value != value))
                        best[lane] = value if wins else best[lane]
                        taps[lane] = as_word(r * across + first + u + 1 if wins else as_int(taps[lane]))
                    else:
                        best[lane] += value
        emit(y, 0, position, c, load(best, 0))
        if maximum and present(winners):
            packed = 0 * item
            for lane in unrolled(width):
                packed |= (as_int(taps[lane]) if best[lane] > floor else 0) << (8 * lane)
            winners[item] = as_word(packed)

    return kernel


def depthwise(width: int) -> Callable[..., None]:
    """Returns a kernel that writes the sum of x × w(tap, c) over each window to y."""
    _, load_if, splat = access(width)
    emit = emitter(width)

    def kernel(x: Patches, w: Pointer, y: Output, count: int) -> None:
        if item_index() >= count:
            return
        position, c = split(item_index() * width, x.channels)
        n, top, left = window_corner(x, position)
        total, across = splat(ZERO), x.across.taps.value
        for r in steps(0, x.down.taps.value, 1):
            row = top + r * x.down.dilation
            for first in steps(0, across, TAPS_AT_ONCE):
                for u in unrolled(TAPS_AT_ONCE):
                    column = left + (first + u) * x.across.dilation
                    wanted = within(row, x.down.size) & within(column, x.across.size) & (first + u < across)
                    index = ((n * x.down.size + row) * x.across.size + column) * x.pitch + c
                    weight = load_if(first + u < across, w, (r * across + first + u) * x.channels.value + c)
                    total = fma(load_if(wanted, x.data, index), weight, total)
        emit(y, 0, position, c, total)

    return kernel


@device
def _covering(axis: Axis, i: int) -> tuple[int, int]:
    """Returns the half-open range of positions whose window spans pixel i."""
    reach = i + axis.pad - (axis.taps.value - 1) * axis.dilation
    first, _ = split(reach + axis.stride.value - 1 if reach > 0 else 0 * i, axis.stride)
    last, _ = split(i + axis.pad, axis.stride)
    return first, least(last + 1, axis.positions.value)


@device
def _tap(axis: Axis, i: int, position: int, dilation: Divisor) -> tuple[bool, int]:
    """Returns whether the window at `position` reads pixel i, and with which tap. It must span the pixel."""
    tap, rest = split(i + axis.pad - position * axis.stride.value, dilation)
    return rest == 0, tap


def _gradient_reader(kind: str, width: int) -> Any:
    """Returns a device function that reads the gradient that one tap of one window sends to its pixel."""
    load, load_if, _ = access(width)
    tap_bits = 0xFF if width > 1 else 0x7FFFFFFF

    @device
    def avgpool(
        wanted: bool, source: Matrix, winners: Pointer, channels: int, position: int, tap: int, c: int
    ) -> Vector:
        return load_if(wanted, source.data, position * source.pitch + c)

    @device
    def maxpool(
        wanted: bool, source: Matrix, winners: Pointer, channels: int, position: int, tap: int, c: int
    ) -> Vector:
        won = as_int(load_word_if(wanted, winners, (position * channels + c) // width)[0])
        dy, values = load_if(wanted, source.data, position * source.pitch + c), registers(width)
        for lane in unrolled(width):
            values[lane] = dy[lane] if won >> (8 * lane) & tap_bits == tap + 1 else ZERO
        return load(values, 0)

    @device
    def patches(
        wanted: bool, source: Matrix, winners: Pointer, channels: int, position: int, tap: int, c: int
    ) -> Vector:
        return load_if(
            wanted, source.data, block_y() * source.stride + position * source.pitch + tap * channels + c
        )

    return {"avgpool": avgpool, "maxpool": maxpool, "patches": patches}[kind]


def fold(kind: Literal["maxpool", "avgpool", "patches"], width: int) -> Callable[..., None]:
    """Returns a kernel in which each pixel of dx adds up the gradients from all the windows over it.

    For a convolution, the block's y index is the group.
    """
    splat = access(width).splat
    emit, share = emitter(width), _gradient_reader(kind, width)

    def kernel(
        source: Matrix,
        winners: Pointer,
        dx: Output,
        down: Axis,
        across: Axis,
        dilations: Sides,
        sizes: Sides,
        channels: Divisor,
        count: int,
    ) -> None:
        if item_index() >= count:
            return
        pixel, c = split(item_index() * width, channels)
        n, y, x = split_pixel(pixel, sizes.down, sizes.across)
        top, bottom = _covering(down, y)
        left, right = _covering(across, x)
        total = splat(ZERO)
        for oy in steps(top, bottom, 1):
            hits_row, r = _tap(down, y, oy, dilations.down)
            for first in steps(left, right, TAPS_AT_ONCE):
                for u in unrolled(TAPS_AT_ONCE):
                    hits, s = _tap(across, x, first + u, dilations.across)
                    position = (n * down.positions.value + oy) * across.positions.value + first + u
                    wanted = hits_row & hits & (first + u < right)
                    total += share(
                        wanted, source, winners, channels.value, position, r * across.taps.value + s, c
                    )
        emit(dx, block_y(), pixel, c, total)

    return kernel


def unfold() -> Callable[..., None]:
    """Returns a kernel that writes out the matrix of patches, with zeros from column `terms` to the pitch."""
    load = access(VECTOR).load

    def kernel(x: Patches, matrix: Pointer, pitch: Divisor, terms: int, count: int) -> None:
        if item_index() < count:
            position, first = split(item_index() * VECTOR, pitch)
            values = registers(VECTOR)
            for lane in unrolled(VECTOR):
                inside, index = locate(x, 0, position, first + lane)
                store(values, lane, load_word_if(inside & (first + lane < terms), x.data, index))
            store(matrix, item_index() * VECTOR, load(values, 0))

    return kernel
