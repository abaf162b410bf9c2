"""Sum, mean, max and min along the middle axis of a contiguous a(outer, length, inner).

A long axis is cut into pieces whose results are reduced in turn. That keeps float32 sums accurate, and gives
threads something to share when there are few results. Data is read as a few long streams that lie far apart:
the hardware follows those at the full speed of its caches, which prefetch instructions would only lower.
"""

from functools import cache
from math import gcd, inf, nan
from typing import NamedTuple

from ...problems import ReduceFn
from ..runtime.compiler import Kernel, inline, specialised
from ..runtime.memory import TASKS_PER_THREAD, Array, Workspace, ceil_div, empty, round_up
from ..runtime.partition import HEAVY_WEIGHT
from ..runtime.plan import Stage
from ..simd import blocks
from ..simd.blocks import Block, flip, full, width
from ..simd.load_store import ALL, load, store
from ..simd.pointers import Floats, Rows, spaced
from ..simd.target import LANES

_STREAMS = 4  # When inner is 1, this many short rows are read side by side.
_STEP_VECTORS = 4  # A stream along a long row advances by this many vectors at each step.
_STACKED_ROWS = 8  # When inner is not 1, this many rows are combined in registers.
_CHAIN = 256  # One accumulator takes at most this many values, which limits its rounding error.
_CHAINS = 16  # One stream along a row adds up at most this many such chains.
_FEWEST_COLUMNS = 256  # Fewer columns than this are not worth a loop of their own.
_L1_STRIP, _L2_STRIP = 2048, 16_384  # The totals of a strip of this many columns stay in that cache.

# These amounts of work are counted in floats read.
_RESULT_COST = 64
_WORK_PER_THREAD = 32_000  # Less work than this is not worth another thread.
# A thread with more work gets several tasks, which others can take if it is held up.
_WORK_PER_TASK = 1 << 19


@inline
def _add(a: Block, b: Block) -> Block:
    return a + b


# Each entry has the identity, and the functions that combine two blocks, a block's rows, and its lanes. max
# and min test their first operand for NaN, so hot loops pass the running total second.
_OPERATIONS = {
    "sum": (0.0, _add, blocks.sum_of_rows, blocks.sum_of_lanes),
    "max": (-inf, blocks.maximum, blocks.max_of_rows, blocks.max_of_lanes),
    "min": (inf, blocks.minimum, blocks.min_of_rows, blocks.min_of_lanes),
}


class _Reduction(NamedTuple):
    a: Floats
    out: Floats  # (outer, pieces, inner)
    scale: float
    length: int
    inner: int
    piece: int  # The reduced axis is cut into `pieces` pieces of this length.
    pieces: int
    strip: int  # The inner axis is cut into `strips` strips of this many columns.
    strips: int
    abreast: int  # This many rows are read as one long row, so that vectors are whole and aligned.
    items: int
    items_per_task: int


@cache
def _short_rows(name: str) -> Kernel[_Reduction]:
    """Returns the kernel for short rows when inner is 1. An item is one row.

    Each of a few streams takes a run of the task's rows. The runs overlap if the rows do not divide evenly.
    """
    identity, combine, _, of_lanes = _OPERATIONS[name]

    def short_rows(p: _Reduction, task: int, scratch: Floats) -> None:
        blank, whole = full(1, 1, identity), p.length - p.length % LANES
        first = task * p.items_per_task
        items = min(p.items_per_task, p.items - first)
        apart = items // _STREAMS
        end = first + items - (_STREAMS - 1) * apart
        rows = spaced(p.a + first * p.length, apart * p.length, ALL, _STREAMS)
        for group in range(first, end, LANES):
            count = min(LANES, end - group)
            for row in range(count):
                totals = full(_STREAMS, 1, identity)
                for j in range(0, whole, LANES):
                    totals = combine(load(rows + j, ALL, blank), totals)
                if whole < p.length:
                    totals = combine(totals, load(rows + whole, p.length - whole, blank))
                store(spaced(scratch + row * LANES, LANES * LANES, ALL, _STREAMS), ALL, totals)
                rows += p.length
            for stream in range(_STREAMS):
                vectors = load(scratch + stream * LANES * LANES, ALL, full(1, LANES, 0))
                store(p.out + (group + stream * apart), count, of_lanes(vectors) * p.scale)

    return Kernel(specialised(short_rows, name))


@cache
def _long_rows(name: str) -> Kernel[_Reduction]:
    """Returns the kernel for long rows when inner is 1. An item is one piece of a row.

    Two streams are read side by side. If items are whole rows, each stream goes through half of the task's
    rows. Otherwise each reads half of one item.
    """
    identity, combine, of_rows, of_lanes = _OPERATIONS[name]

    def two_streams(streams: Rows, count: int) -> Block:
        """Reduces `count` floats of each of the two streams to one vector."""
        blank, total = full(1, _STEP_VECTORS, identity), full(2, _STEP_VECTORS, identity)
        whole = count - count % width(blank)
        for start in range(0, whole, _CHAIN * width(blank)):
            chain = full(2, _STEP_VECTORS, identity)
            for j in range(start, min(start + _CHAIN * width(blank), whole), width(blank)):
                chain = combine(load(streams + j, ALL, blank), chain)
            total = combine(total, chain)
        if whole < count:
            total = combine(total, load(streams + whole, count - whole, blank))
        return flip(of_rows(flip(total)))

    read = inline(specialised(two_streams, name))

    def long_rows(p: _Reduction, task: int, scratch: Floats) -> None:
        blank, first = full(1, 1, identity), task * p.items_per_task
        items = min(p.items_per_task, p.items - first)
        pairs = items // 2 if p.pieces == 1 else 0
        for row in range(first, first + pairs):
            totals = read(spaced(p.a + row * p.length, pairs * p.length, ALL, 2), p.length)
            store(spaced(p.out + row, pairs, ALL, 2), 1, of_lanes(totals) * p.scale)
        for item in range(first + 2 * pairs, first + items):
            row, piece = divmod(item, p.pieces)
            a, count = p.a + (row * p.length + piece * p.piece), min(p.piece, p.length - piece * p.piece)
            half = count // (2 * LANES) * LANES
            total = of_rows(read(spaced(a, half, ALL, 2), half))
            for j in range(2 * half, count, LANES):
                total = combine(total, load(a + j, count - j, blank))
            store(p.out + item, 1, of_lanes(total) * p.scale)

    return Kernel(specialised(long_rows, name))


@cache
def _down_columns(name: str) -> Kernel[_Reduction]:
    """Returns the kernel for when inner is not 1. An item is one piece of a strip of columns."""
    identity, combine, of_rows, _ = _OPERATIONS[name]

    def down_columns(p: _Reduction, task: int, scratch: Floats) -> None:
        blank, step = full(1, 1, identity), p.abreast * p.inner
        for item in range(task * p.items_per_task, min((task + 1) * p.items_per_task, p.items)):
            slab, strip = divmod(item, p.strips)
            i, piece = divmod(slab, p.pieces)
            left, start = strip * p.strip, piece * p.piece
            columns, floats = min(p.strip, p.inner - left), min(p.piece, p.length - start) * p.inner
            span = columns * p.abreast
            a, stacked = (
                p.a + ((i * p.length + start) * p.inner + left),
                floats - floats % (_STACKED_ROWS * step),
            )
            for at in range(0, stacked // _STACKED_ROWS, step):
                rows = spaced(a + at, stacked // _STACKED_ROWS, ALL, _STACKED_ROWS)
                for j in range(0, span, LANES):
                    stack = of_rows(load(rows + j, span - j, blank))
                    store(scratch + j, ALL, combine(load(scratch + j, ALL, blank), stack) if at else stack)
            if stacked < floats or not floats:
                for j in range(0, span, LANES):
                    total, at = load(scratch + j, ALL, blank) if stacked else blank, stacked + j
                    while at < floats:
                        total = combine(total, load(a + at, min(span - j, floats - at), blank))
                        at += step
                    store(scratch + j, ALL, total)
            for j in range(0, columns, LANES):
                total = load(scratch + j, ALL, blank)
                for row in range(1, p.abreast):
                    total = combine(total, load(scratch + (row * columns + j), ALL, blank))
                store(p.out + (slab * p.inner + left + j), columns - j, total * p.scale)

    return Kernel(specialised(down_columns, name))


def reduce(space: Workspace, a: Array, out: Array, fn: ReduceFn) -> list[Stage]:
    """Plans out(outer, inner) ← fn of a(outer, length, inner) along its middle axis. Both are contiguous."""
    length = a.shape[1]
    scale = 1.0 if fn != "mean" else 1 / length if length else nan
    return _stages(space, a, out, "sum" if fn == "mean" else fn, scale) if out.size else []


def _stages(space: Workspace, a: Array, out: Array, name: str, scale: float) -> list[Stage]:
    outer, length, inner = a.shape
    work = a.size + _RESULT_COST * outer
    workers = min(max(work // _WORK_PER_THREAD, 1), space.threads)
    strip, abreast = _strip(outer, length, inner, workers)
    strips = ceil_div(inner, strip)

    unit = _STEP_VECTORS * LANES if inner == 1 else _STACKED_ROWS * abreast
    pieces = ceil_div(length, _CHAIN * unit * (_CHAINS if inner == 1 else 1))
    if outer * strips < 4 * workers and length >= 4 * unit:  # Cut the length too, to share the work evenly.
        pieces = round_up(pieces, workers // gcd(workers, outer * strips))
    piece = round_up(ceil_div(length, pieces), unit) if length else unit
    pieces = max(ceil_div(length, piece), 1)

    items = outer * pieces * strips
    rounds = (
        min(work // (workers * _WORK_PER_TASK), items // (4 * workers), TASKS_PER_THREAD)
        if workers > 1
        else 1
    )
    each = ceil_div(items, workers * max(rounds, 1))
    kernel = _long_rows if inner == 1 else _down_columns
    if inner == 1 and length <= _CHAIN * LANES and pieces == 1 and each >= _STREAMS:
        kernel, each = _short_rows, round_up(each, _STREAMS)

    target, factor = (out, scale) if pieces == 1 else (empty((outer, pieces, inner)), 1.0)
    reduction = _Reduction(
        a, target, factor, length, inner, piece, pieces, strip, strips, abreast, items, each
    )
    stage = [kernel(name).launch(reduction, ceil_div(items, each), HEAVY_WEIGHT)]
    return [stage] if pieces == 1 else [stage, *_stages(space, target, out, name, scale)]


def _strip(outer: int, length: int, inner: int, workers: int) -> tuple[int, int]:
    """Returns the number of columns in an item, and how many of its rows to read as one."""
    strips = ceil_div(inner, _L1_STRIP if length < 2 * _STACKED_ROWS else _L2_STRIP)
    even = round_up(strips, workers // gcd(workers, outer))
    if outer < 4 * workers and inner >= even * _FEWEST_COLUMNS:
        strips = even
    strip, aligned = round_up(ceil_div(inner, strips), LANES), LANES // gcd(inner, LANES)
    if inner == 1 or strip < inner or aligned * inner > _L1_STRIP or length < 2 * _STACKED_ROWS * aligned:
        return strip, 1
    return strip, aligned * max(
        min(_FEWEST_COLUMNS // (aligned * inner), length // (8 * _STACKED_ROWS * aligned)), 1
    )
