"""Sum, mean, max and min along the middle axis of a contiguous a(outer, length, inner).

A long axis is cut into pieces whose results are reduced in turn. That keeps float32 sums accurate, and gives
threads something to share when there are few results.
"""

from math import inf, nan
from typing import NamedTuple

from ..problems import ReduceFn
from .compiler import Kernel, inline
from .memory import TASK_CYCLES, Array, Workspace, ceil_div, empty, round_up
from .plan import Stage
from .pointers import Floats, prefetch, spaced
from .simd import (
    ALL,
    Block,
    flip,
    full,
    load,
    max_of_lanes,
    max_of_rows,
    maximum,
    min_of_lanes,
    min_of_rows,
    minimum,
    store,
    sum_of_lanes,
    sum_of_rows,
)
from .target import LANES

_SUM, _MAX, _MIN = range(3)
_OPERATIONS = {"sum": (_SUM, 0.0), "mean": (_SUM, 0.0), "max": (_MAX, -inf), "min": (_MIN, inf)}

_ROWS = 4  # that are reduced side by side when inner is 1
_STACK = 8  # rows that are combined in registers when it is not
_CHAIN = 256  # the most values that one accumulator takes
_STRIP = 2048  # the most columns in one piece
_VECTOR_CYCLES = 1.5
_AHEAD = 256  # floats between a load and its prefetch


class _Reduction(NamedTuple):
    a: Floats
    out: Floats
    operation: int
    identity: float
    scale: float
    outer: int
    length: int
    inner: int
    piece: int  # of the length
    strip: int  # of inner
    items: int
    items_per_task: int


@inline
def _combine(operation: int, a: Block, b: Block) -> Block:
    return a + b if operation == _SUM else maximum(a, b) if operation == _MAX else minimum(a, b)


@inline
def _of_rows(operation: int, a: Block) -> Block:
    return sum_of_rows(a) if operation == _SUM else max_of_rows(a) if operation == _MAX else min_of_rows(a)


@inline
def _of_lanes(operation: int, a: Block) -> Block:
    return sum_of_lanes(a) if operation == _SUM else max_of_lanes(a) if operation == _MAX else min_of_lanes(a)


@Kernel
def _along_rows(p: _Reduction, task: int, scratch: Floats) -> None:
    """out(pieces, outer), for inner = 1. An item is one piece of a few rows."""
    blank = full(1, 1, p.identity)
    ahead = _AHEAD if p.length > _STRIP else max(_ROWS * p.length, 4 * _AHEAD)  # short rows: later ones
    first = task * p.items_per_task
    group, piece = divmod(first, max((p.length + p.piece - 1) // p.piece, 1))
    for _ in range(first, min(first + p.items_per_task, p.items)):
        i, start = group * _ROWS, piece * p.piece
        count = min(p.piece, p.length - start)
        rows = spaced(p.a + (i * p.length + start), p.length, p.outer - i, _ROWS)
        totals, whole = full(_ROWS, 1, p.identity), count - count % LANES
        for j in range(0, whole, LANES):
            prefetch(rows + (j + ahead))
            totals = _combine(p.operation, totals, load(rows + j, ALL, blank))
        if whole < count:
            totals = _combine(p.operation, totals, load(rows + whole, count - whole, blank))
        results = _of_lanes(p.operation, flip(totals)) * p.scale
        store(p.out + (piece * p.outer + i), min(_ROWS, p.outer - i), results)
        group, piece = (group, piece + 1) if start + count < p.length else (group + 1, 0)


@Kernel
def _down_columns(p: _Reduction, task: int, scratch: Floats) -> None:
    """out(outer, pieces, inner). An item is one piece of a strip of columns."""
    blank = full(1, 1, p.identity)
    for item in range(task * p.items_per_task, min((task + 1) * p.items_per_task, p.items)):
        slab, strip = divmod(item, (p.inner + p.strip - 1) // p.strip)
        i, piece = divmod(slab, max((p.length + p.piece - 1) // p.piece, 1))
        left, start = strip * p.strip, piece * p.piece
        columns, count = min(p.strip, p.inner - left), min(p.piece, p.length - start)
        a, whole = p.a + ((i * p.length + start) * p.inner + left), count - count % _STACK
        for j in range(0, columns, LANES):
            store(scratch + j, ALL, blank)
        for row in range(0, whole, _STACK):
            rows = spaced(a + row * p.inner, p.inner, ALL, _STACK)
            for j in range(0, columns, LANES):
                prefetch(rows + (j + _STACK * p.inner))
                stack = _of_rows(p.operation, load(rows + j, columns - j, blank))
                store(scratch + j, ALL, _combine(p.operation, load(scratch + j, ALL, blank), stack))
        for j in range(0, columns, LANES):
            total = load(scratch + j, ALL, blank)
            for row in range(whole, count):
                total = _combine(p.operation, total, load(a + (row * p.inner + j), columns - j, blank))
            store(p.out + (slab * p.inner + left + j), columns - j, total * p.scale)


def reduce(space: Workspace, a: Array, out: Array, fn: ReduceFn) -> list[Stage]:
    """out(outer, inner), which is contiguous, ← fn of a(outer, length, inner)."""
    length = a.shape[1]
    scale = 1.0 if fn != "mean" else 1 / length if length else nan
    return _stages(space, a, out, fn, scale) if out.size else []


def _stages(space: Workspace, a: Array, out: Array, fn: ReduceFn, scale: float) -> list[Stage]:
    outer, length, inner = a.shape
    strip = round_up(ceil_div(inner, ceil_div(inner, _STRIP)), LANES)
    if inner == 1:
        kernel, groups, piece = _along_rows, ceil_div(outer, _ROWS), _CHAIN * LANES
        cost = _ROWS * (ceil_div(min(piece, length), LANES) + 2) * _VECTOR_CYCLES
    else:
        kernel, groups = _down_columns, outer * ceil_div(inner, strip)
        row_cost = strip // LANES * _VECTOR_CYCLES
        shared = ceil_div(length, ceil_div(4 * space.threads, groups)) if space.threads > 1 else length
        piece = min(round_up(max(shared, int(TASK_CYCLES / row_cost), 2), _STACK), _CHAIN * _STACK)
        cost = (min(piece, length) + 4) * row_cost
    pieces = max(ceil_div(length, piece), 1)
    items = groups * pieces
    each = space.share(items, cost)

    def stage(target: Array, scale: float) -> Stage:
        reduction = _Reduction(
            a, target, *_OPERATIONS[fn], scale, outer, length, inner, piece, strip, items, each
        )
        return [kernel.launch(reduction, ceil_div(items, each))]

    if pieces == 1:
        return [stage(out, scale)]
    parts = empty((1, pieces, outer) if inner == 1 else (outer, pieces, inner))
    return [stage(parts, 1.0), *_stages(space, parts, out, fn, scale)]
