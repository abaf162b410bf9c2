"""Fully connected layers, which compute y(n, k) = x(n, c) w(k, c)ᵀ.

At a small batch, reading the weights takes the time. So each pass streams through them once, without packing.
"""

from typing import NamedTuple

from ..matmul import prepacked
from ..matmul.indexed import batch_sums, matmul, operand, side_by_side
from ..matmul.indexed_blocks import Result
from ..runtime.compiler import Kernel, inline
from ..runtime.memory import TASK_CYCLES, Array, Workspace, ceil_div, round_up, steps
from ..runtime.plan import SCRATCH, Stage
from ..runtime.sink import Sink, emit
from ..simd.blocks import Block, flip, full, sum_of_lanes, sum_of_rows, width, zeros_like
from ..simd.load_store import ALL, broadcast, load, store
from ..simd.pointers import Floats, Rows, prefetch, spaced
from ..simd.target import LANES, LINE, REGISTERS, TILE_ROWS, TILE_VECTORS

_STREAMED_BATCH = 3 * TILE_ROWS  # Above this batch size, packing the weights pays for itself.
# With rows up to this long, adding up each dot product's lanes costs more than using a packed copy of fixed
# weights.
_SHORT_DOT = 32 * LANES
_PREPARED = "weights prepared"
_PREFETCH_FLOATS = 16 * LINE  # Prefetching runs this many floats ahead along a row of weights.
_FETCH_CYCLES = 10  # It takes this long to stream one vector of weights from memory.

# A block of weights and its gradient fill the registers together.
_UPDATE_ROWS, _UPDATE_VECTORS = (6, 2) if REGISTERS == 32 else (4, 1)
_UPDATE_WIDTH = _UPDATE_VECTORS * LANES
_STRIP = min(1024, SCRATCH // (4 * _STREAMED_BATCH))  # A backward task takes at most this many columns of w.


class _Forward(NamedTuple):
    x: Floats
    w: Floats
    y: Sink
    y_step: int
    n: int
    c: int
    k: int
    outputs_per_task: int


@inline
def _dots(sums: Block, x: Rows, w: Rows, c: int, out: Rows) -> None:
    """Sets out[i, o] = x[i] · w[o], for as many rows of x and of w as the block `sums` has room for."""
    blank = full(1, 1, 0)
    whole = c - c % LANES
    for j in range(0, whole, LANES):
        prefetch(
            w
            + (
                j + _PREFETCH_FLOATS
                if j + _PREFETCH_FLOATS < c
                else j + _PREFETCH_FLOATS + (TILE_VECTORS - 1) * c
            )
        )
        sums += load(x + j, ALL, blank) * flip(load(w + j, ALL, blank))
    if whole < c:
        sums += load(x + whole, c - whole, blank) * flip(load(w + whole, c - whole, blank))
    store(out, ALL, sum_of_lanes(sums))


@Kernel
def _forward(p: _Forward, task: int, scratch: Floats) -> None:
    blank = full(1, 1, 0)
    end = min((task + 1) * p.outputs_per_task, p.k)
    for o in range(task * p.outputs_per_task, end, TILE_VECTORS):
        w = spaced(p.w + o * p.c, p.c, end - o, TILE_VECTORS)
        for i in range(0, p.n, TILE_ROWS):
            x, left = p.x + i * p.c, p.n - i
            if left > 3:
                rows, out = spaced(x, p.c, left, TILE_ROWS), spaced(scratch, LANES, ALL, TILE_ROWS)
                _dots(full(TILE_ROWS, TILE_VECTORS, 0), rows, w, p.c, out)
            elif left > 1:
                _dots(
                    full(3, TILE_VECTORS, 0), spaced(x, p.c, left, 3), w, p.c, spaced(scratch, LANES, ALL, 3)
                )
            else:
                _dots(full(1, TILE_VECTORS, 0), x, w, p.c, scratch)
            for row in range(min(TILE_ROWS, left)):
                sums = load(scratch + row * LANES, ALL, blank)
                emit(p.y, sums, (i + row) * p.y_step + o, o, min(TILE_VECTORS, end - o))


class _Backward(NamedTuple):
    x: Floats
    w: Floats
    dy: Floats
    dy_step: int
    dx: Sink
    rate: Floats
    n: int
    c: int
    k: int
    columns_per_task: int


@inline
def _update(w: Rows, count: int, dy: Rows, dy_step: int, pairs: Floats, n: int, rate: float) -> None:
    """Does dx += dy w and then w += rate × dyᵀ x, for a few rows of w and one or two vectors of columns.

    `pairs` holds those columns of x and of dx, alternating, for each of the n images.
    """
    blank = full(1, _UPDATE_VECTORS, 0)
    weights = load(w, count, blank)
    gradient = zeros_like(weights)
    for i in range(n):
        x, dx = pairs + 2 * i * _UPDATE_WIDTH, pairs + (2 * i + 1) * _UPDATE_WIDTH
        errors = broadcast(dy + i * dy_step)
        gradient += errors * load(x, ALL, blank)
        store(dx, ALL, load(dx, ALL, blank) + sum_of_rows(errors * weights))
    store(w, count, weights + rate * gradient)


@Kernel
def _backward(p: _Backward, task: int, scratch: Floats) -> None:
    left = task * p.columns_per_task
    columns = min(p.columns_per_task, p.c - left)
    blank, rate = full(1, _UPDATE_VECTORS, 0), p.rate[0]

    # The strips of x and dx are interleaved in scratch(columns / width, n, 2, width), to stay in L1.
    for j in range(0, columns, width(blank)):
        for i in range(p.n):
            pair = scratch + 2 * (j * p.n + i * _UPDATE_WIDTH)
            store(pair, ALL, load(p.x + (i * p.c + left + j), columns - j, blank))
            store(pair + _UPDATE_WIDTH, ALL, blank)

    whole = p.k - p.k % _UPDATE_ROWS
    for o in range(0, whole, _UPDATE_ROWS):
        w, dy = spaced(p.w + (o * p.c + left), p.c, ALL, _UPDATE_ROWS), spaced(p.dy + o, 1, ALL, _UPDATE_ROWS)
        for j in range(0, columns, width(blank)):
            ahead = (
                j + _PREFETCH_FLOATS
                if j + _PREFETCH_FLOATS < columns
                else (j + _PREFETCH_FLOATS) % columns + _UPDATE_ROWS * p.c
            )
            for line in range(0, _UPDATE_WIDTH, LINE):
                prefetch(w + (ahead + line))
            _update(w + j, columns - j, dy, p.dy_step, scratch + 2 * j * p.n, p.n, rate)
    for o in range(whole, p.k):
        for j in range(0, columns, width(blank)):
            row = p.w + (o * p.c + left + j)
            _update(row, columns - j, p.dy + o, p.dy_step, scratch + 2 * j * p.n, p.n, rate)

    for j in range(0, columns, width(blank)):
        for i in range(p.n):
            total = load(scratch + (2 * j * p.n + (2 * i + 1) * _UPDATE_WIDTH), ALL, blank)
            emit(p.dx, total, i * p.c + left + j, left + j, columns - j)


def algorithm(space: Workspace, x: Array, w: Array) -> str:
    (n, c), k = x.shape, len(w)
    if space.fixed and c <= _SHORT_DOT and k > LANES and n > 2:
        return _PREPARED
    return "streamed" if n <= _STREAMED_BATCH else "gemm"


def forward(space: Workspace, x: Array, w: Array, y: Sink) -> list[Stage]:
    """Plans the forward pass. x and w must be contiguous."""
    (n, c), k = x.shape, len(w)
    if algorithm(space, x, w) == _PREPARED:
        result = Result(y, operand(y.values).rows)
        return [prepacked.product(space, operand(x), w.T, result, floats_per_row=c, prefetched_per_row=0)]
    if n > _STREAMED_BATCH:
        return matmul(space, x, w.T, y)
    groups = space.share(ceil_div(k, TILE_VECTORS), TILE_VECTORS * ceil_div(c, LANES) * (_FETCH_CYCLES + n))
    each = groups * TILE_VECTORS
    return [[_forward.launch(_Forward(x, w, y, steps(y.values)[0], n, c, k, each), ceil_div(k, each))]]


def backward(
    space: Workspace, x: Array, w: Array, bias: Array, dy: Array, dx: Sink, rate: Array
) -> list[Stage]:
    """Plans dx from the weights as they were, and then adds rate × gradient to w and to the bias.

    x, w and dx must be contiguous.
    """
    (n, c), k = x.shape, len(w)
    update_bias = batch_sums(space, dy, Sink(bias, rate, beta=1))
    if n > _STREAMED_BATCH:
        stages = matmul(space, dy, w, dx) + matmul(space, dy.T, x, Sink(w, rate, beta=1))
        return side_by_side([stages, update_bias])
    worthwhile = max(k * ceil_div(c, LANES) * (_FETCH_CYCLES + 2 * n) // TASK_CYCLES, 1)
    strips = max(min(round_up(ceil_div(c, _STRIP), space.threads), worthwhile), ceil_div(c, _STRIP))
    each = round_up(ceil_div(c, strips), max(_UPDATE_WIDTH, LINE))
    launch = _backward.launch(_Backward(x, w, dy, steps(dy)[0], dx, rate, n, c, k, each), ceil_div(c, each))
    return side_by_side([[[launch]], update_bias])
