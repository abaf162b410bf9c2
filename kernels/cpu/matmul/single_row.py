"""One row times a matrix. The time goes on reading the matrix, which is done as a few long streams."""

from typing import NamedTuple

from ..runtime.compiler import Kernel
from ..runtime.memory import Array, Workspace, ceil_div, empty, round_up, steps
from ..runtime.partition import HEAVY
from ..runtime.plan import Stage
from ..runtime.sink import Sink, emit
from ..simd.blocks import full, sum_of_rows
from ..simd.load_store import ALL, broadcast, load, store
from ..simd.pointers import Floats, spaced
from ..simd.target import LANES, LINE
from .indexed import add_up

_STREAMS = 8
_MAX_DEPTH, _MAX_COLUMNS = 1024 * _STREAMS, 8192  # of a task, for accuracy and for the cache
_SHARE = 32_000  # floats of the matrix; less is not worth another thread
_SHORTEST_SUM = 8 * _STREAMS  # that is worth a partial sum of its own


class _Row(NamedTuple):
    a: Floats
    a_step: int
    b: Floats
    b_step: int
    c: Sink  # one row for each partial sum
    n: int
    k: int
    columns: int  # of a task
    depth: int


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
        for k in range(apart * _STREAMS, depth):
            total += broadcast(a + k * p.a_step) * load(b + (k * p.b_step + j), columns - j, blank)
        emit(p.c, total, term * p.n + left + j, left + j, columns - j)


def row_product(space: Workspace, a: Array, b: Array, sink: Sink) -> list[Stage]:
    """sink ← a(1, k) b(k, n), where the rows of b are adjacent floats and nothing is empty."""
    k, n = b.shape
    hands = min(max(b.size // _SHARE, 1), space.threads)
    terms, strips = ceil_div(k, _MAX_DEPTH), ceil_div(n, _MAX_COLUMNS)
    if k >= hands * _SHORTEST_SUM and strips < hands:  # whole rows make longer streams
        terms = round_up(terms, hands // strips)
    else:
        strips = round_up(strips, hands)
    depth, columns = round_up(ceil_div(k, terms), _STREAMS), round_up(ceil_div(n, strips), LINE)
    terms = ceil_div(k, depth)
    out = sink if terms == 1 else Sink(empty((terms, 1, n)))
    row = _Row(a, steps(a)[1], b, steps(b)[0], out, n, k, columns, depth)
    stage = [_multiply.launch(row, terms * ceil_div(n, columns), HEAVY)]
    return [stage] if terms == 1 else [stage, add_up(space, out.values, sink)]
