"""Copies strided arrays into a sink. This serves concat, sum, padding and changes of layout."""

from math import prod
from typing import NamedTuple

import numpy as np

from ...problems import Pair
from ..simd.blocks import full, transpose, width
from ..simd.load_store import ALL, gather, load, store
from ..simd.pointers import Floats, Integers, prefetch, spaced
from ..simd.target import LANES, TILE_VECTORS
from .compiler import Kernel, Launch
from .memory import Array, Table, Workspace, ceil_div, round_up, steps
from .sink import Sink, emit

_PIECE = 4096  # A long row is cut into pieces of this many floats, so that threads can share it.
_ZERO = np.zeros(1, np.float32)


class _Axis(NamedTuple):
    size: int
    source_step: int
    target_step: int


class _Copy(NamedTuple):
    source: Floats
    sink: Sink
    outer: _Axis
    middle: _Axis
    inner: _Axis
    row: _Axis
    pieces: int
    pieces_per_task: int


@Kernel
def _copy(p: _Copy, task: int, scratch: Floats) -> None:
    blank, narrow, parts = full(1, TILE_VECTORS, 0), full(1, 1, 0), (p.row.size + _PIECE - 1) // _PIECE
    first = task * p.pieces_per_task
    rest, part = divmod(first, parts)
    rest, k = divmod(rest, p.inner.size)
    i, j = divmod(rest, p.middle.size)
    for _ in range(min(p.pieces_per_task, p.pieces - first)):
        start = part * _PIECE
        count = min(_PIECE, p.row.size - start)
        at = i * p.outer.target_step + j * p.middle.target_step + k * p.inner.target_step + start
        source = p.source + (i * p.outer.source_step + j * p.middle.source_step + k * p.inner.source_step)
        source += start * p.row.source_step
        if p.row.source_step != 1:
            for c in range(count):
                scratch[c] = source[c * p.row.source_step]
            source = scratch
        if count <= LANES:
            emit(p.sink, load(source, count, narrow), at, start, count)
        else:
            for c in range(0, count, width(blank)):
                emit(p.sink, load(source + c, count - c, blank), at + c, start + c, count - c)
        part += 1
        if part == parts:
            part, k = 0, k + 1
            if k == p.inner.size:
                k, j = 0, j + 1
                if j == p.middle.size:
                    j, i = 0, i + 1


def copy(space: Workspace, source: Array, sink: Sink) -> Launch:
    """Copies the source, broadcast to the sink's shape. The sink has at most four axes, and no bias."""
    target = sink.values
    source_steps = steps(np.broadcast_to(source, target.shape))
    axes = [_Axis(1, 1, 1)]  # The innermost axis comes first. Neighbours merge where both arrays allow it.
    for axis in reversed(
        [_Axis(*each) for each in zip(target.shape, source_steps, steps(target), strict=True)]
    ):
        last = axes[-1]
        if last.size == 1 and axis.target_step == last.target_step:
            axes[-1] = axis
        elif axis[1:] == (last.size * last.source_step, last.size * last.target_step):
            axes[-1] = last._replace(size=last.size * axis.size)
        elif axis.size != 1:
            axes.append(axis)
    row, inner, middle, outer = axes + [_Axis(1, 0, 0)] * (4 - len(axes))
    pieces = prod(axis.size for axis in axes[1:]) * ceil_div(row.size, _PIECE)
    each = space.share(pieces, 10 + min(row.size, _PIECE) * (8 / LANES if row.source_step == 1 else 2))
    return _copy.launch(_Copy(source, sink, outer, middle, inner, row, pieces, each), ceil_div(pieces, each))


def clear(space: Workspace, target: Array) -> Launch:
    return copy(space, _ZERO, Sink(target))


def clear_around(space: Workspace, padded: Array, corner: Pair, size: Pair) -> list[Launch]:
    """Zeroes padded(n, h, w, channels), except for the rectangle of `size` pixels at `corner`."""
    (top, left), (h, w) = corner, size
    middle = padded[:, top : top + h]
    borders = padded[:, :top], padded[:, top + h :], middle[:, :, :left], middle[:, :, left + w :]
    return [clear(space, border) for border in borders if border.size]


def surround(space: Workspace, maps: Array, padded: Array, corner: Pair) -> list[Launch]:
    """Copies maps(n, h, w, channels) into `padded` at `corner`, and zeroes the rest of `padded`."""
    (top, left), (_, h, w, _) = corner, maps.shape
    inside = Sink(padded[:, top : top + h, left : left + w])
    return [copy(space, maps, inside), *clear_around(space, padded, corner, (h, w))]


class _Reorder(NamedTuple):
    source: Floats
    order: Integers  # It is padded to a whole number of vectors.
    sink: Sink
    images: _Axis
    down: _Axis
    across: _Axis
    channels: int
    rows_per_task: int
    in_order: bool


@Kernel
def _reorder(p: _Reorder, task: int, scratch: Floats) -> None:
    blank = full(1, TILE_VECTORS, 0)
    for row in range(task * p.rows_per_task, min((task + 1) * p.rows_per_task, p.images.size * p.down.size)):
        image, i = divmod(row, p.down.size)
        for j in range(p.across.size):
            source = p.source + (
                image * p.images.source_step + i * p.down.source_step + j * p.across.source_step
            )
            at = image * p.images.target_step + i * p.down.target_step + j * p.across.target_step
            for c in range(0, p.channels, width(blank)):
                count, values = min(p.channels - c, width(blank)), source + c
                if not p.in_order:
                    values = scratch
                    for lane in range(0, count, LANES):
                        store(scratch + lane, ALL, gather(source, p.order + (c + lane)))
                emit(p.sink, load(values, count, blank), at + c, c, count)


def reorder(space: Workspace, source: Array, order: Table, sink: Sink) -> Launch:
    """Copies source[..., order] into the sink. Both have four axes."""
    n, h, w, channels = sink.values.shape
    images, down, across = (
        _Axis(*each) for each in zip((n, h, w), steps(source), steps(sink.values), strict=False)
    )
    in_order, each = np.array_equal(order, np.arange(channels)), space.share(n * h, w * channels)
    whole = np.resize(order, round_up(channels, LANES))
    return _reorder.launch(
        _Reorder(source, whole, sink, images, down, across, channels, each, in_order), ceil_div(n * h, each)
    )


class _Swap(NamedTuple):
    source: Floats
    target: Floats
    batch: _Axis
    rows: int
    source_pitch: int
    columns: int
    target_pitch: int


@Kernel
def _swap(p: _Swap, task: int, scratch: Floats) -> None:
    blank = full(1, 1, 0)
    for matrix in range(p.batch.size):
        source, target = p.source + matrix * p.batch.source_step, p.target + matrix * p.batch.target_step
        for i in range(0, p.rows, LANES):
            rows = spaced(source + i * p.source_pitch, p.source_pitch, p.rows - i, LANES)
            for j in range(0, p.columns, LANES):
                prefetch(rows + (j + p.batch.source_step))
                square = transpose(load(rows + j, p.columns - j, blank))
                store(spaced(target + (j * p.target_pitch + i), p.target_pitch, ALL, LANES), ALL, square)


def swap_last_axes(source: Array, target: Array) -> Launch:
    """Copies source(r, s, c, k) to target(r, s, k, c) in one task.

    It writes whole squares of LANES × LANES floats, so the target must have room for c and k rounded up.
    """
    (r, s, c, k), (_, source_step, source_pitch, _), (_, target_step, target_pitch, _) = (
        source.shape,
        steps(source),
        steps(target),
    )
    return _swap.launch(
        _Swap(source, target, _Axis(r * s, source_step, target_step), c, source_pitch, k, target_pitch), 1
    )
