"""Copies between strided arrays, through a sink: concat, sum, padding and changes of layout."""

from math import prod
from typing import NamedTuple

import numpy as np

from .compiler import Kernel, Launch
from .memory import Array, Workspace, ceil_div, steps
from .pointers import Floats
from .simd import full, load, width
from .sink import Sink, emit
from .target import LANES, TILE_VECTORS

_PIECE = 4096  # a long row is cut into pieces, so that threads can share it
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
    blank = full(1, TILE_VECTORS, 0)
    for piece in range(task * p.pieces_per_task, min((task + 1) * p.pieces_per_task, p.pieces)):
        rest, part = divmod(piece, (p.row.size + _PIECE - 1) // _PIECE)
        rest, k = divmod(rest, p.inner.size)
        i, j = divmod(rest, p.middle.size)
        start = part * _PIECE
        count = min(_PIECE, p.row.size - start)
        at = i * p.outer.target_step + j * p.middle.target_step + k * p.inner.target_step + start
        source = p.source + (i * p.outer.source_step + j * p.middle.source_step + k * p.inner.source_step)
        source += start * p.row.source_step
        if p.row.source_step != 1:
            for c in range(count):
                scratch[c] = source[c * p.row.source_step]
            source = scratch
        for c in range(0, count, width(blank)):
            emit(p.sink, load(source + c, count - c, blank), at + c, start + c, count - c)


def copy(space: Workspace, source: Array, sink: Sink) -> Launch:
    """sink ← source, which is broadcast to its shape. At most four axes, and no bias."""
    target = sink.values
    source_steps = steps(np.broadcast_to(source, target.shape))
    axes = [_Axis(1, 1, 1)]  # the innermost first; neighbours merge where both arrays allow it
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
    each = space.share(pieces, 40 + min(row.size, _PIECE) * (8 / LANES if row.source_step == 1 else 2))
    return _copy.launch(_Copy(source, sink, outer, middle, inner, row, pieces, each), ceil_div(pieces, each))


def clear(space: Workspace, target: Array) -> Launch:
    return copy(space, _ZERO, Sink(target))
