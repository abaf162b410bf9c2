"""Multiplies one row by a matrix. Reading the matrix takes the time, so it is read as a few long streams."""

from typing import NamedTuple

from ..runtime.compiler import Kernel, inline
from ..runtime.memory import Array, Workspace, ceil_div, empty, round_up, steps
from ..runtime.partition import HEAVY_WEIGHT
from ..runtime.plan import Stage
from ..runtime.sink import Sink, emit
from ..simd.blocks import Block, full, sum_of_rows
from ..simd.load_store import ALL, broadcast, load, store
from ..simd.pointers import Floats, spaced
from ..simd.target import LANES, LINE
from .indexed import add_up

_STREAMS = 8
# These limit a task: the depth for accuracy, and the columns for the cache.
_MAX_DEPTH, _MAX_COLUMNS = 1024 * _STREAMS, 8192
_FLOATS_PER_THREAD = 32_000  # Fewer floats of the matrix than this are not worth another thread.
_SHORTEST_SUM = 8 * _STREAMS  # A shorter sum is not worth a partial sum of its own.


class _Row(NamedTuple):
    a: Floats
    a_step: int
    b: Floats
    b_step: int
    c: Sink  # It has one row for each partial sum.
    n: int
    k: int
    columns: int  # Each task takes this many columns, and `depth` rows of b.
    depth: int


@inline
def _add_rows(total: Block, p: _Row, a: Floats, b: Floats, near: int, far: int, count: int) -> Block:
    for k in range(near, far):
        total += broadcast(a + k * p.a_step) * load(b + k * p.b_step, count, full(1, 1, 0))
    return total


@Kernel
def _multiply(p: _Row, task: int, scratch: Floats) -> None:
    term, across = divmod(task, (p.n + p.columns - 1) // p.columns)
    near, left = term * p.depth, across * p.columns
    depth, columns = min(p.depth, p.k - near), min(p.columns, p.n - left)
    a, b = p.a + near * p.a_step, p.b + (near * p.b_step + left)
    blank, apart = full(1, 1, 0), depth // _STREAMS
    for k in range(apart):
        factors = broadcast(spaced(a + k * p.a_step, apart * p.a_step, ALL, _STREAMS))
        rows = spaced(b + k * p.b_step, apart * p.b_step, ALL, _STREAMS)
        for j in range(0, columns, LANES):
            total = sum_of_rows(factors * load(rows + j, columns - j, blank))
            store(scratch + j, ALL, total + load(scratch + j, ALL, blank) if k else total)
    for j in range(0, columns, LANES):
        total = load(scratch + j, ALL, blank) if apart else blank
        total = _add_rows(total, p, a, b + j, apart * _STREAMS, depth, columns - j)
        emit(p.c, total, term * p.n + left + j, left + j, columns - j)


def row_product(space: Workspace, a: Array, b: Array, sink: Sink) -> list[Stage]:
    """Plans sink ← a(1, k) b(k, n). The rows of b must be contiguous, and nothing may be empty."""
    k, n = b.shape
    workers = min(max(b.size // _FLOATS_PER_THREAD, 1), space.threads)
    terms, strips = ceil_div(k, _MAX_DEPTH), ceil_div(n, _MAX_COLUMNS)
    # Split the depth, since whole rows make longer streams.
    if k >= workers * _SHORTEST_SUM and strips < workers:
        terms = round_up(terms, workers // strips)
    else:
        strips = round_up(strips, workers)
    depth, columns = round_up(ceil_div(k, terms), _STREAMS), round_up(ceil_div(n, strips), LINE)
    terms = ceil_div(k, depth)
    out = sink if terms == 1 else Sink(empty((terms, 1, n)))
    row = _Row(a, steps(a)[1], b, steps(b)[0], out, n, k, columns, depth)
    stage = [_multiply.launch(row, terms * ceil_div(n, columns), HEAVY_WEIGHT)]
    return [stage] if terms == 1 else [stage, add_up(space, out.values, sink)]
