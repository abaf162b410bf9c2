"""Plans products of matrices that are addressed through tables of offsets, and sums of their columns.

It cuts them into tasks that suit the caches and keep every thread busy.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import product as combinations
from itertools import zip_longest

import numpy as np

from ..runtime.machine import machine
from ..runtime.memory import TASK_CYCLES, Array, Table, Workspace, ceil_div, empty, round_up, steps
from ..runtime.plan import Stage
from ..runtime.sink import ONE, Sink
from ..simd.target import LANES, LINE, TILE_COLUMNS, TILE_ROWS
from .indexed_blocks import (
    MAX_PACKED_FLOATS,
    Operand,
    PartialSums,
    Product,
    Result,
    Split,
    add_partial_sums,
    multiply,
)

_MAX_ROWS, _MAX_COLUMNS, _MAX_DEPTH = 1536, 256, 1024
_PACKED_COLUMNS = np.arange(_MAX_DEPTH) * TILE_ROWS
_MAX_PARTIAL_FLOATS = (
    1 << 16
)  # Tasks split the depth only if the result has at most this many for each thread.

# These costs are counted in the time of one vector FMA.
PACK_COST = 10  # It takes this long to fetch and pack one vector of b.
_FETCH_COST = 0.5  # It takes this long to fetch one value of a.
_PARTIAL_COST = 40  # It takes this long to write a vector of a partial sum and add it on another core.
_FEW_ROWS = 32


def offsets(*axes: tuple[Table | int, int]) -> Table:
    """Returns the offset of every combination of positions on some axes, the last axis varying fastest.

    Each axis is (positions, step). An integer n in place of the positions means 0 to n − 1.
    """
    table = np.zeros(1, np.int64)
    for positions, step in axes:
        along = np.arange(positions) if isinstance(positions, int) else positions
        table = (table[:, None] + along * step).ravel()
    return table


def operand(matrix: Array) -> Operand:
    """Makes the tables of offsets for a matrix with any strides."""
    rows, columns = zip(matrix.shape, steps(matrix), strict=True)
    return Operand(matrix, offsets(rows), offsets(columns))


def matmul(space: Workspace, a: Array, b: Array, sink: Sink) -> list[Stage]:
    """Plans sink ← a(m, k) b(k, n)."""
    return product(space, operand(a), operand(b), Result(sink, operand(sink.values).rows))


def column_sums(space: Workspace, matrix: Operand, sink: Sink) -> list[Stage]:
    """Plans the sums of a matrix's columns, as the product of a row of ones with the matrix."""
    ones = Operand(ONE, offsets(), np.zeros_like(matrix.rows))
    return product(space, ones, matrix, Result(sink, offsets()))


def batch_sums(space: Workspace, matrix: Array, sink: Sink) -> list[Stage]:
    """Plans the sums of a matrix's columns. A few rows are simply added, since a product would pack them."""
    if matrix.size and len(matrix) <= _FEW_ROWS and matrix.flags.c_contiguous:
        return [_add_up(space, matrix[None, :, None], Result(sink, offsets()))]
    return column_sums(space, operand(matrix), sink)


def product(space: Workspace, a: Operand, b: Operand, c: Result, batch: int = 1) -> list[Stage]:
    """Plans c ← a b for each of `batch` sets of matrices."""
    m, k, n = len(a.rows), len(a.columns), len(b.columns)
    assert (len(c.rows), len(b.rows)) == (m, k)
    if not batch * m * n:
        return []
    split = _best_split(batch, m, n, k, space.threads)
    terms = max(ceil_div(k, split.depth), 1)
    tasks = batch * terms * ceil_div(m, split.rows) * ceil_div(n, split.columns)
    is_transposed = (
        m > TILE_ROWS and a.rows[1] - a.rows[0] == 1 and k > 1 and a.columns[1] - a.columns[0] >= LINE
    )
    packed = _PACKED_COLUMNS if is_transposed else None
    if terms == 1:
        return [[multiply.launch(Product(a, b, c, m, n, k, split, packed), tasks)]]
    parts = empty((batch, terms, m, n))
    partial = Result(Sink(parts), offsets((m, n)), m * n)
    return [
        [multiply.launch(Product(a, b, partial, m, n, k, split, packed), tasks)],
        _add_up(space, parts, c),
    ]


def add_up(space: Workspace, parts: Array, sink: Sink) -> Stage:
    """Plans sink ← the sum of the matrices in parts(terms, m, n), which must be contiguous."""
    return _add_up(space, parts[None], Result(sink, operand(sink.values).rows))


def _add_up(space: Workspace, parts: Array, c: Result) -> Stage:
    batch, terms, m, n = parts.shape
    rows = space.share(m, terms * ceil_div(n, LANES) * _PARTIAL_COST)
    return [add_partial_sums.launch(PartialSums(parts, c, terms, m, n, rows), batch * ceil_div(m, rows))]


def side_by_side(plans: Iterable[list[Stage]]) -> list[Stage]:
    """Merge plans that do not depend on each other, so that they share their barriers."""
    return [[launch for stage in stages if stage for launch in stage] for stages in zip_longest(*plans)]


def _piece_sizes(size: int, unit: int, largest: int, threads: int) -> Iterator[int]:
    """Yields sizes, all multiples of `unit`, that cut an axis into about equal pieces."""
    fewest = ceil_div(size, largest)
    counts = {fewest, round_up(fewest, threads), 3 * fewest, threads}
    counts |= {count << doublings for count in counts for doublings in range(1, 4)}
    yield from sorted({round_up(ceil_div(size, count), unit) for count in counts if count >= fewest})


@lru_cache(maxsize=4096)
def _best_split(batch: int, m: int, n: int, k: int, threads: int) -> Split:
    """Returns the split with the least estimated time."""
    k = max(k, 1)

    def duration(sizes: tuple[int, int, int]) -> float:
        rows, columns, depth = sizes
        down, across, terms = ceil_div(m, rows), ceil_div(n, columns), ceil_div(k, depth)
        vectors = ceil_div(n, LANES)
        work = k * (vectors * (round_up(m, TILE_ROWS) + down * PACK_COST) + across * m * _FETCH_COST)
        if terms > 1:
            work += terms * m * vectors * _PARTIAL_COST + TASK_CYCLES
        tasks = batch * down * across * terms
        longest = depth * ceil_div(min(columns, n), LANES) * (rows + PACK_COST)
        total = batch * work + tasks * TASK_CYCLES / 10
        if threads == 1 or tasks == 1:
            return total
        # Tasks seldom end together: the last keeps the other threads waiting for part of its length.
        return max(
            total / threads, longest * (tasks // threads), total / tasks * ceil_div(tasks, threads)
        ) + (longest / 4 + TASK_CYCLES)

    depths = [k]
    if threads > 1 and batch * m * n <= _MAX_PARTIAL_FLOATS * threads:
        depths += _piece_sizes(k, LANES, k, threads)
    rows, columns, depth = min(
        combinations(
            _piece_sizes(m, TILE_ROWS, _MAX_ROWS, threads),
            _piece_sizes(n, TILE_COLUMNS, _MAX_COLUMNS, threads),
            depths,
        ),
        key=duration,
    )
    block = min(machine().block, MAX_PACKED_FLOATS)
    blocks = ceil_div(depth, min(block // columns // LANES * LANES, _MAX_DEPTH))
    return Split(rows, columns, depth, round_up(ceil_div(depth, blocks), LANES))
