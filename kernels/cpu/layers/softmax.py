"""Softmax along the middle axis of a contiguous x(outer, length, inner): y = exp(x − max) / Σ exp(x − max).

The work is cut into items that stay in the L2 cache while they are read for the maximum, for the exponentials
and for the division. If the axis is too long for that, it is cut into pieces, and each piece subtracts its
own maximum. A second stage then works out a factor for each piece, and a third multiplies by it.

NaN and infinity need no branches. A NaN or +inf makes the sum NaN, and a sum of only −inf is 0, so in each of
these cases the whole result along the axis is NaN, as it is in NumPy.
"""

from typing import NamedTuple

import numpy as np

from ..runtime.compiler import Kernel, inline, outline
from ..runtime.machine import machine
from ..runtime.memory import Array, Workspace, ceil_div, empty, round_up
from ..runtime.plan import Stage
from ..runtime.powers import LARGEST_EXPONENT, exp_in_range
from ..simd.blocks import (
    Block,
    first_lane,
    flip,
    full,
    max_of_lanes,
    max_of_rows,
    sum_of_lanes,
    sum_of_rows,
    where_greater,
    width,
)
from ..simd.load_store import ALL, load, store
from ..simd.pointers import Floats, prefetch, prefetch_to_write, spaced
from ..simd.target import LANES, LINE, REGISTERS

VECTOR_CYCLES = 16  # One vector takes about this long, over all the steps.

# A maximum starts from the lowest finite number, so that a piece of only −inf gives zeros and not NaN.
_LOWEST = float(np.finfo(np.float32).min)
_MINUS_INFINITY = -np.inf
_CHAIN = 64  # A float32 accumulator takes about this many terms, which limits its rounding error.
_MAX_WHOLE_COLUMN = 256  # A column of up to this many terms is still added up in one piece.
_TOGETHER = REGISTERS // 8  # This many vectors are worked on at once, to hide the latency of each step.
_MAX_SHORT_ROW = 16 * LANES
_ITEM_FLOATS = 1 << 15
_MAX_STRIP = 2048  # The maxima and the sums of this many columns stay in the L1 cache.


class _Softmax(NamedTuple):
    x: Floats
    y: Floats
    maxima: Floats  # (outer, pieces, inner), or None if there is one piece
    sums: Floats  # The same shape. The second stage replaces each sum with the piece's factor.
    length: int
    inner: int
    piece: int  # The length is cut into `pieces` pieces of this size.
    pieces: int
    strip: int  # The inner axis is cut into `strips` strips of this many columns.
    strips: int
    items: int
    items_per_task: int


@inline
def _exp(x: Block) -> Block:
    """Returns eˣ for x ≤ 0. It is 0 where it would be near or below the smallest normal float32."""
    return where_greater(-LARGEST_EXPONENT, x, 0, exp_in_range(x))


@inline
def _larger(x: Block, top: Block) -> Block:
    """Returns the larger of the two in one instruction, by ignoring any NaN in x."""
    return where_greater(x, top, x, top)


@inline
def sum_of_row(row: Block) -> float:
    total: float = first_lane(sum_of_lanes(sum_of_rows(flip(row))))
    return total


@outline
def exponentiate_row(x: Floats, y: Floats, length: int) -> tuple[float, float]:
    """Sets y = exp(x − max x), and returns max x and the sum of y."""
    blank, top = full(1, _TOGETHER, 0), full(1, _TOGETHER, _LOWEST)
    whole = length - length % width(blank)
    for j in range(0, whole, width(blank)):
        top = _larger(load(x + j, ALL, blank), top)
    tail = load(x + whole, length - whole, full(1, _TOGETHER, _MINUS_INFINITY))
    maximum, total = first_lane(max_of_lanes(max_of_rows(flip(_larger(tail, top))))), 0.0

    # Prefetch the next row, unless rows are so long that it would push this one out of the cache.
    ahead = length if length <= _ITEM_FLOATS // 2 else 32 * LINE
    for start in range(0, whole, _CHAIN * width(blank)):
        sums = blank
        for j in range(start, min(start + _CHAIN * width(blank), whole), width(blank)):
            for line in range(0, width(blank), LINE):
                prefetch(x + (ahead + j + line))
                prefetch_to_write(y + (ahead + j + line))
            powers = _exp(load(x + j, ALL, blank) - maximum)
            store(y + j, ALL, powers)
            sums += powers
        total += sum_of_row(sums)
    if whole < length:
        powers = _exp(tail - maximum)
        store(y + whole, length - whole, powers)
        total += sum_of_row(powers)
    return maximum, total


@inline
def scale_row(y: Floats, length: int, factor: float) -> None:
    blank = full(1, _TOGETHER, 0)
    whole = length - length % width(blank)
    for j in range(0, whole, width(blank)):
        store(y + j, ALL, load(y + j, ALL, blank) * factor)
    if whole < length:
        store(y + whole, length - whole, load(y + whole, length - whole, blank) * factor)


@inline
def _items(p: _Softmax, task: int) -> range:
    return range(task * p.items_per_task, min((task + 1) * p.items_per_task, p.items))


@inline
def _locate(p: _Softmax, item: int) -> tuple[int, int, int, int]:
    """Returns an item's offset in x and y, its offset in `maxima` and `sums`, its rows, and its columns."""
    slab, strip = divmod(item, p.strips)
    i, piece = divmod(slab, p.pieces)
    start, left = piece * p.piece, strip * p.strip
    at = (i * p.length + start) * p.inner + left
    return at, slab * p.inner + left, min(p.piece, p.length - start), min(p.strip, p.inner - left)


@Kernel
def _short_rows(p: _Softmax, task: int, scratch: Floats) -> None:
    """Does short rows when inner is 1. It takes several at once, since each waits on its own reductions."""
    first, blank = task * p.items_per_task, full(1, 1, _MINUS_INFINITY)
    end, kept = min(first + p.items_per_task, p.items), spaced(scratch, _MAX_SHORT_ROW, ALL, _TOGETHER)
    for row in range(first, end, _TOGETHER):
        x = spaced(p.x + row * p.length, p.length, end - row, _TOGETHER)
        y = spaced(p.y + row * p.length, p.length, end - row, _TOGETHER)
        top, sums = full(_TOGETHER, 1, _LOWEST), full(_TOGETHER, 1, 0)
        for j in range(0, p.length, LANES):
            top = _larger(load(x + j, p.length - j, blank), top)
        maxima = max_of_lanes(top)  # The fold of a lone vector leaves its result in every lane.
        for j in range(0, p.length, LANES):
            prefetch(x + (_TOGETHER * p.length + j))
            prefetch_to_write(y + (_TOGETHER * p.length + j))
            powers = _exp(load(x + j, p.length - j, blank) - maxima)
            store(kept + j, ALL, powers)
            sums += powers
        factors = 1 / sum_of_lanes(sums)
        for j in range(0, p.length, LANES):
            store(y + j, p.length - j, load(kept + j, ALL, blank) * factors)


@Kernel
def _rows(p: _Softmax, task: int, scratch: Floats) -> None:
    """Does the first stage when inner is 1. Vector lanes run along the axis."""
    for item in _items(p, task):
        at, length = item * p.length, p.length
        if p.pieces > 1:
            at, _, length, _ = _locate(p, item)
        maximum, total = exponentiate_row(p.x + at, p.y + at, length)
        if p.pieces > 1:
            p.maxima[item], p.sums[item] = maximum, total
        else:
            scale_row(p.y + at, length, 1 / total)


@inline
def _scale_columns(y: Floats, step: int, rows: int, columns: int, factors: Floats) -> None:
    blank = full(1, 1, 0)
    for i in range(rows):
        for j in range(0, columns, LANES):
            at, count = y + (i * step + j), columns - j
            store(at, count, load(at, count, blank) * load(factors + j, count, blank))


@Kernel
def _columns(p: _Softmax, task: int, scratch: Floats) -> None:
    """Does the first stage when inner is not 1. Vector lanes run over the columns."""
    maxima, sums, blank = scratch, scratch + _MAX_STRIP, full(1, 1, 0)
    for item in _items(p, task):
        at, slot, rows, columns = _locate(p, item)
        for j in range(0, columns, LANES):
            store(maxima + j, ALL, full(1, 1, _LOWEST))
            store(sums + j, ALL, blank)
        for i in range(rows):
            x = p.x + (at + i * p.inner)
            for j in range(0, columns, LANES):
                store(maxima + j, ALL, _larger(load(x + j, columns - j, blank), load(maxima + j, ALL, blank)))
        for i in range(rows):
            x, y = p.x + (at + i * p.inner), p.y + (at + i * p.inner)
            for j in range(0, columns, LANES):
                prefetch_to_write(y + (p.inner + j))
                powers = _exp(load(x + j, columns - j, blank) - load(maxima + j, ALL, blank))
                store(y + j, columns - j, powers)
                store(sums + j, ALL, load(sums + j, ALL, blank) + powers)
        for j in range(0, columns, LANES):
            if p.pieces > 1:
                store(p.maxima + (slot + j), columns - j, load(maxima + j, ALL, blank))
                store(p.sums + (slot + j), columns - j, load(sums + j, ALL, blank))
            else:
                store(sums + j, ALL, 1 / load(sums + j, ALL, blank))
        if p.pieces == 1:
            _scale_columns(p.y + at, p.inner, rows, columns, sums)


@Kernel
def _find_factors(p: _Softmax, task: int, scratch: Floats) -> None:
    """Replaces each piece's sum with exp(its maximum − the overall maximum) / the overall sum.

    An item is one vector of columns, over all the pieces.
    """
    blank = full(1, 1, 0)
    for item in _items(p, task):
        i, vector = divmod(item, (p.inner + LANES - 1) // LANES)
        first, count = i * p.pieces * p.inner + vector * LANES, p.inner - vector * LANES
        end = first + p.pieces * p.inner
        top, total, excess = full(1, 1, _LOWEST), blank, blank
        for at in range(first, end, p.inner):
            top = _larger(load(p.maxima + at, count, blank), top)
        for at in range(first, end, p.inner):  # Kahan's summation stays accurate over any number of pieces.
            term = _exp(load(p.maxima + at, count, blank) - top) * load(p.sums + at, count, blank) - excess
            before, total = total, total + term
            excess = total - before - term
        for at in range(first, end, p.inner):
            store(p.sums + at, count, _exp(load(p.maxima + at, count, blank) - top) / total)


@Kernel
def _apply_factors(p: _Softmax, task: int, scratch: Floats) -> None:
    for item in _items(p, task):
        at, slot, rows, columns = _locate(p, item)
        if p.inner == 1:
            scale_row(p.y + at, rows, p.sums[slot])
        else:
            _scale_columns(p.y + at, p.inner, rows, columns, p.sums + slot)


def softmax(space: Workspace, x: Array, y: Array) -> list[Stage]:
    """Plans y ← the softmax of x(outer, length, inner) along its middle axis. Both must be contiguous."""
    if not x.size:
        return []
    outer, length, inner = x.shape
    if inner == 1:
        # A row that fills up to half of L2 is faster in one piece, if every thread gets a row.
        longest = max(machine().l2 // 2, _ITEM_FLOATS) if outer >= space.threads else _ITEM_FLOATS
        piece, strip = length if length <= longest else _ITEM_FLOATS // 2, 1
        kernel, vectors = _short_rows if length <= _MAX_SHORT_ROW else _rows, ceil_div(piece, LANES) + 2
    else:
        piece = length if length <= _MAX_WHOLE_COLUMN else _CHAIN
        strip = round_up(ceil_div(inner, ceil_div(inner, min(_ITEM_FLOATS // piece, _MAX_STRIP))), LANES)
        kernel, vectors = _columns, piece * strip // LANES
    pieces, strips = ceil_div(length, piece), ceil_div(inner, strip)
    maxima, sums = empty((2, outer, pieces, inner)) if pieces > 1 else (None, None)

    def stage(kernel: Kernel[_Softmax], items: int, vectors: int) -> Stage:
        each = space.share(items, vectors * VECTOR_CYCLES)
        arguments = _Softmax(x, y, maxima, sums, length, inner, piece, pieces, strip, strips, items, each)
        return [kernel.launch(arguments, ceil_div(items, each))]

    first = stage(kernel, outer * pieces * strips, vectors)
    if pieces == 1:
        return [first]
    factors = stage(_find_factors, outer * ceil_div(inner, LANES), 2 * pieces)
    return [first, factors, stage(_apply_factors, outer * pieces * strips, vectors)]
