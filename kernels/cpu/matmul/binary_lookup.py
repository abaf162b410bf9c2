"""Multiplies by a matrix of signs through table lookup, which is known as the method of the four Russians.

Four rows of b have 16 signed sums. Once these lie in the L1 cache, a row of the result takes one load and one
addition where a dense product takes four FMAs.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..runtime.compiler import Kernel, inline, outline
from ..runtime.machine import machine
from ..runtime.memory import Array, Table, Workspace, ceil_div, round_up, steps
from ..runtime.partition import HEAVY_WEIGHT, finish_time, lengths, piece_sizes
from ..runtime.plan import SCRATCH, Stage
from ..runtime.sink import Sink, emit
from ..simd.blocks import Block, full, width
from ..simd.load_store import ALL, load, store
from ..simd.pointers import Floats, Integers, prefetch
from ..simd.target import LANES, LINE

WORD = 64  # A word of packed flags has this many bits.

_GROUP = 4  # This many bits choose one sum from a table.
_DEPTH = 32  # The tables of this many rows of b are in the cache at a time.
_STRIP = 2 * LINE  # A table covers a strip of this many columns.
_STRIP_VECTORS, _LINE_VECTORS = _STRIP // LANES, LINE // LANES
_TABLE = _STRIP << _GROUP
_TABLES = _DEPTH // _GROUP * _TABLE  # These floats take 16 KiB.

_SUMS = SCRATCH // 2  # A task accumulates at most this many floats of the result at a time.
_MAX_ROWS, _MAX_COLUMNS = 1024, 512  # These limit the shape of that part of the result.
# For one cache line of columns and _DEPTH rows of b, it takes this long to make the tables, and to look up
# one row of the result.
_TABLE_CYCLES, _ROW_CYCLES = 300, 12


class _Lookup(NamedTuple):
    bits: Integers  # (words, m)
    b: Floats
    b_step: int
    c: Sink
    c_step: int
    m: int
    n: int
    k: int
    rows: int  # Each task takes this many rows, and `columns` columns.
    columns: int
    block_columns: int


class _Pass(NamedTuple):
    """The arguments for applying the tables of one strip to every row of a task."""

    words: Integers
    shift: int
    rows: int
    depth: int
    tables: Floats
    sums: Floats
    first: bool
    next_b: Floats  # This strip of b is prefetched.
    b_step: int
    c: Floats  # This strip of c is prefetched, unless `c_step` is 0.
    c_step: int


@inline
def _store_four(out: Floats, high: Block, plus: Block, minus: Block) -> None:
    """Stores the four sums high ± b0 ± b1, given plus = b0 + b1 and minus = b0 − b1."""
    store(out, ALL, high - plus)
    store(out + _STRIP, ALL, high + minus)
    store(out + 2 * _STRIP, ALL, high - minus)
    store(out + 3 * _STRIP, ALL, high + plus)


@outline
def _tabulate(b: Floats, step: int, depth: int, columns: int, tables: Floats) -> None:
    """Sets tables[g, i] = Σ ±b[4g + bit], with + for the bits set in i. Rows past `depth` count as zero."""
    blank = full(1, 1, 0)
    for k in range(0, depth, _GROUP):
        for j in range(0, (columns + LINE - 1) // LINE * LINE, LANES):
            at, count = b + (k * step + j), columns - j
            b0 = load(at, count, blank)
            b1 = load(at + step, count, blank) if k + 1 < depth else blank
            b2 = load(at + 2 * step, count, blank) if k + 2 < depth else blank
            b3 = load(at + 3 * step, count, blank) if k + 3 < depth else blank
            out, plus, minus = tables + (k // _GROUP * _TABLE + j), b0 + b1, b0 - b1
            _store_four(out, blank - (b2 + b3), plus, minus)
            _store_four(out + 4 * _STRIP, b2 - b3, plus, minus)
            _store_four(out + 8 * _STRIP, b3 - b2, plus, minus)
            _store_four(out + 12 * _STRIP, b2 + b3, plus, minus)


@inline
def _chosen(tables: Floats, word: int, groups: int, blank: Block) -> Block:
    """Adds up the table entries that the first `groups` groups of bits in the word choose."""
    total = load(tables + (word & 15) * _STRIP, ALL, blank)
    for g in range(1, groups):
        total += load(tables + (g * _TABLE + (word >> (g * _GROUP) & 15) * _STRIP), ALL, blank)
    return total


@inline
def _look_up(p: _Pass, blank: Block) -> None:
    for i in range(p.rows):
        if i < 2 * _DEPTH:
            prefetch(p.next_b + ((i >> 1) * p.b_step + (i & 1) * LINE))
        if p.c_step:
            prefetch(p.c + i * p.c_step)
            prefetch(p.c + (i * p.c_step + LINE))
        word, sums = p.words[i] >> p.shift, p.sums + i * width(blank)
        if p.depth == _DEPTH:  # A constant count lets the compiler unroll the loop.
            total = _chosen(p.tables, word, _DEPTH // _GROUP, blank)
        else:
            total = _chosen(p.tables, word, (p.depth + _GROUP - 1) // _GROUP, blank)
        store(sums, ALL, total if p.first else total + load(sums, ALL, blank))


@outline
def _look_up_strip(p: _Pass) -> None:
    _look_up(p, full(1, _STRIP_VECTORS, 0))


@outline
def _look_up_line(p: _Pass) -> None:
    _look_up(p, full(1, _LINE_VECTORS, 0))


@outline
def _deliver(c: Sink, at: int, step: int, sums: Floats, rows: int, left: int, columns: int) -> None:
    blank, pitch = full(1, _LINE_VECTORS, 0), _STRIP if columns > LINE else LINE
    for i in range(rows):
        for j in range(0, columns, LINE):
            emit(c, load(sums + (i * pitch + j), ALL, blank), at + i * step + j, left + j, columns - j)


@Kernel
def _multiply(p: _Lookup, task: int, scratch: Floats) -> None:
    down, across = divmod(task, (p.n + p.columns - 1) // p.columns)
    top, start = down * p.rows, across * p.columns
    rows, end = min(p.rows, p.m - top), min(start + p.columns, p.n)
    for left in range(start, end, p.block_columns):
        right = min(left + p.block_columns, end)
        for k in range(0, p.k, _DEPTH):
            depth, words = min(_DEPTH, p.k - k), p.bits + (k // WORD * p.m + top)
            last = k + depth == p.k
            onward = right - left - k * p.b_step if last else _DEPTH * p.b_step
            c_step = p.c_step if k + _DEPTH < p.k <= k + 2 * _DEPTH else 0
            for j in range(left, right, _STRIP):
                b, columns = p.b + (k * p.b_step + j), min(_STRIP, right - j)
                sums, at = scratch + (_TABLES + (j - left) * rows), top * p.c_step + j
                _tabulate(b, p.b_step, depth, columns, scratch)
                next_b, c = b + onward, p.c.values + at
                each = _Pass(words, k % WORD, rows, depth, scratch, sums, k == 0, next_b, p.b_step, c, c_step)
                if columns > LINE:
                    _look_up_strip(each)
                else:
                    _look_up_line(each)
                if last:
                    _deliver(p.c, at, p.c_step, sums, rows, j, columns)


def lookup_product(space: Workspace, bits: Table, b: Array, sink: Sink) -> list[Stage]:
    """Plans the product by table lookup. The rows of b must be contiguous, and nothing may be empty."""
    m, (k, n) = len(bits), b.shape
    rows, columns = _best_task(m, n, k, space.threads)
    widest = max(min(min(machine().block, _SUMS) // rows, _MAX_COLUMNS) // _STRIP, 1) * _STRIP
    block = round_up(ceil_div(columns, ceil_div(columns, widest)), _STRIP)
    lookup = _Lookup(bits, b, steps(b)[0], sink, steps(sink.values)[0], m, n, k, rows, columns, block)
    return [[_multiply.launch(lookup, ceil_div(m, rows) * ceil_div(n, columns), HEAVY_WEIGHT)]]


@lru_cache(maxsize=1024)
def _best_task(m: int, n: int, k: int, threads: int) -> tuple[int, int]:
    """Returns the (rows, columns) of a task that should finish the product soonest."""

    def duration(sizes: tuple[int, int]) -> float:
        rows, columns = np.ix_(*map(lengths, (m, n), sizes))
        passes = ceil_div(k, _DEPTH) * -(-columns // LINE)
        return finish_time(passes * (_TABLE_CYCLES + rows * _ROW_CYCLES), threads)

    tallest = ceil_div(m, ceil_div(m, _MAX_ROWS))
    return min(
        ((min(rows, tallest), columns) for rows, columns in piece_sizes((m, 1), (n, _STRIP), threads)),
        key=duration,
    )
