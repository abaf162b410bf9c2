"""Plans the product of two strided matrices: whether to transpose it, and its tasks and blocks."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from ..runtime.copying import copy
from ..runtime.machine import machine
from ..runtime.memory import Array, Table, Workspace, ceil_div, empty, round_up, steps
from ..runtime.partition import HEAVY_WEIGHT, finish_time, lengths, piece_sizes
from ..runtime.plan import SCRATCH, Stage
from ..runtime.sink import Sink
from ..simd.target import LANES, LINE, TILE_COLUMNS, TILE_ROWS
from .indexed import add_up
from .micro_kernel import ROUND
from .single_row import row_product
from .strided_blocks import Cut, Product, multiply_blocks
from .strided_sweeps import BAND, LONE_COLUMNS, Matrix, Prefetches, Target

_MAX_BLOCK_DEPTH = 1024
_USUAL_DEPTH = 256  # A longer sum rounds more, so only narrow products go deeper.
_MOST_PANELS = 9  # A wider block was measured to be slower, unless it saves copying a again.
_SHALLOW_COLUMNS = 4096  # A shallow block may be this wide, so that rows of b and c are long runs of memory.
_SHORTEST_DOT, _LONGEST_DOT = 4 * LANES, 256 * LANES
_MAX_PARTIAL_FLOATS = 1 << 16  # Tasks split the depth only if the result has at most this many floats.


def gemm(space: Workspace, a: Array, b: Array, sink: Sink) -> list[Stage]:
    """Plans sink ← a(m, k) b(k, n). The sink may only scale and accumulate, and its alpha is read now."""
    (m, k), n, c = a.shape, b.shape[1], sink.values
    assert sink.bias is None and sink.mask is None
    if not c.size:
        return []
    if not k:
        return [[copy(space, np.zeros(1, np.float32), sink)]]
    if not _better_transposed(a, b):
        return _stages(space, a, b, sink)
    if 1 in c.shape and c.flags.c_contiguous:
        return _stages(space, b.T, a.T, sink._replace(values=c.T))
    turned = empty((n, m))
    return [*_stages(space, b.T, a.T, Sink(turned)), [copy(space, turned.T, sink)]]


def _matrix(array: Array) -> Matrix:
    """Describes an array to the kernel. An axis of one element gets a step of 1, so it counts as adjacent."""
    axes = zip(array.shape, steps(array), strict=True)
    return Matrix(array, *(step if size > 1 else 1 for size, step in axes))


def _better_transposed(a: Array, b: Array) -> bool:
    """Tells whether cᵀ = bᵀ aᵀ lets a skinny product read its large operand in memory order."""
    m, k, n = len(a), len(b), len(b.T)
    if n < LANES and m >= TILE_COLUMNS and _matrix(a).row_step == 1:
        return n == 1 or k >= _SHORTEST_DOT
    return m <= LANES and m < n and _matrix(b).row_step == 1 and k >= _SHORTEST_DOT


def _stages(space: Workspace, a: Array, b: Array, sink: Sink) -> list[Stage]:
    (m, k), n = a.shape, b.shape[1]
    left, right = _matrix(a), _matrix(b)
    if m == 1 < n and right.column_step == 1:
        return row_product(space, a, b, sink)
    cut = _best_cut(m, n, k, space.threads, left.column_step == 1, right.column_step == 1)
    terms = ceil_div(k, cut.depth)
    out = sink if terms == 1 else Sink(empty((terms * m, n)))
    c = Target(out.values, steps(out.values)[0], float(out.alpha[0]), float(out.beta))
    product = Product(left, right, c, m, n, k, cut, _next_rows(left, cut, n), _next_block(right, cut, m, n))
    tasks = terms * ceil_div(m, cut.rows) * ceil_div(n, cut.columns)
    stages = [[multiply_blocks.launch(product, tasks, HEAVY_WEIGHT)]]
    return stages if terms == 1 else [*stages, add_up(space, out.values.reshape(terms, m, n), sink)]


def _lines(runs: int, step: int, length: int, count: int) -> Table:
    """Returns `count` offsets spread evenly over the cache lines of `runs` runs of floats, `step` apart."""
    along = np.minimum(np.arange(0, length + LINE - 1, LINE), length - 1)  # A run may start within a line.
    lines = (np.arange(runs)[:, None] * step + along).ravel()
    return lines[np.arange(count) * len(lines) // count]


def _next_rows(a: Matrix, cut: Cut, n: int) -> Prefetches:
    """Plans how a row of tiles prefetches the rows of a that come after its own, or its share of a band."""
    down, rounds = TILE_ROWS * a.row_step, ceil_div(cut.block_depth, ROUND)
    panels = max(min(cut.block_columns, n) // TILE_COLUMNS, 1)
    if a.column_step != 1:
        return _shared_out(cut.block_depth, a.column_step, BAND, panels, BAND // TILE_ROWS, rounds)
    part = ceil_div(cut.block_depth, panels)
    return Prefetches((down + _lines(TILE_ROWS, a.row_step, part, rounds)), down, part)


def _next_block(b: Matrix, cut: Cut, m: int, n: int) -> Prefetches:
    """Plans how the tiles of the first band share out the prefetching of the next block of b."""
    columns = min(cut.block_columns, n)
    if b.column_step == 1:
        runs = cut.block_depth, b.row_step, columns
    else:
        runs = columns, b.column_step, cut.block_depth
    panels, tiles = max(columns // TILE_COLUMNS, 1), max(min(BAND, cut.rows, m) // TILE_ROWS, 1)
    return _shared_out(*runs, panels, tiles, ceil_div(cut.block_depth, ROUND))


def _shared_out(runs: int, step: int, length: int, panels: int, tiles: int, rounds: int) -> Prefetches:
    """Gives each of `tiles` × `panels` register tiles some of the runs of floats to prefetch."""
    share = ceil_div(runs, panels * tiles)
    return Prefetches(_lines(share, step, length, rounds), share * step * panels, share * step)


def _dot_columns(m: int, n: int, k: int, turns_b: bool) -> int:
    """Returns how many of the last columns to compute as dot products. `turns_b` says if they need a copy."""
    spare = n % LANES
    long_enough = k >= (4 * n if n <= LONE_COLUMNS else _SHORTEST_DOT)
    return spare if spare <= LANES // 2 and long_enough and (m > 4 * spare or not turns_b) else 0


@lru_cache(maxsize=1024)
def _best_cut(m: int, n: int, k: int, threads: int, a_adjacent: bool, b_adjacent: bool) -> Cut:
    """Returns the sizes that should finish soonest. An operand is `adjacent` if its rows are contiguous."""
    dot_columns = _dot_columns(m, n, k, b_adjacent and n > 1) if a_adjacent else 0

    block = min(machine().block, SCRATCH // 2)
    usual = max(block * 9 // 8 // _USUAL_DEPTH, TILE_COLUMNS)
    if a_adjacent:
        usual = min(usual, _MOST_PANELS * TILE_COLUMNS)

    def widest(depth: int) -> int:
        return min(max(block // 4 // depth, usual), _SHALLOW_COLUMNS)

    def duration(sizes: tuple[int, int, int]) -> float:
        """Estimates the time, in vector FMAs. The constants are the costs of fetching and storing."""
        depths, rows, columns = np.ix_(*map(lengths, (k, m, n), sizes))
        vectors = n / LANES if dot_columns == n else -(-columns // LANES)
        blocks = -(-columns // widest(sizes[0]))
        tiles = depths * vectors * (rows + rows % 2)
        b = depths * vectors * (3 if b_adjacent else 8)
        a_and_c = rows * (blocks * (depths / LANES * 4 + 30) + vectors * 6)
        start = 4 * np.minimum(depths, 256) * np.minimum(vectors, 16)  # The first block is not prefetched.
        adding = 0 if len(depths) == 1 else len(depths) * m * ceil_div(n, LANES) * 40 / threads + 2000
        return finish_time(tiles + b + a_and_c + start, threads) + adding

    depth, rows, columns = min(_task_sizes(m, n, k, threads), key=duration)
    span = min(columns, n)
    block_columns = round_up(ceil_div(span, ceil_div(span, widest(depth))), TILE_COLUMNS)
    accurate = min(max(_USUAL_DEPTH**2 // round_up(n, TILE_COLUMNS), _USUAL_DEPTH), _MAX_BLOCK_DEPTH)
    deepest = max(min(block // block_columns, accurate) // LANES, 1) * LANES
    if dot_columns == n:
        deepest = _LONGEST_DOT
    block_depth = min(round_up(ceil_div(depth, ceil_div(depth, deepest)), LANES), depth)
    return Cut(rows, columns, depth, block_depth, block_columns, dot_columns)


def _task_sizes(m: int, n: int, k: int, threads: int) -> Iterable[tuple[int, int, int]]:
    """Yields the (depth, rows, columns) of a task that are worth trying."""
    for rows, columns in piece_sizes((m, TILE_ROWS), (n, TILE_COLUMNS), threads):
        yield k, rows, columns
    if m * n <= _MAX_PARTIAL_FLOATS:
        for terms in (threads, 2 * threads, 4 * threads):
            yield round_up(ceil_div(k, terms), LANES), m, round_up(n, TILE_COLUMNS)
