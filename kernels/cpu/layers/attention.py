"""Attention with a running softmax, so that its scores are never stored whole.

Vector lanes run over the queries. So the keys and values are read where they lie, and a query's maximum and
sum need no work across lanes. A task transposes a few panels of queries, and takes them through the keys one
block at a time. For each block it finds the scores, turns them into weights, and adds the weighted values to
the totals so far, which it first scales down if the maximum has grown.
"""

import math
from typing import NamedTuple

import numpy as np

from ..matmul.micro_kernel import multiply_tile
from ..matmul.tile_shapes import covering
from ..runtime.compiler import Kernel, inline, outline
from ..runtime.memory import TASK_CYCLES, TASKS_PER_THREAD, Array, Table, Workspace, ceil_div, round_up, steps
from ..runtime.partition import HEAVY_WEIGHT, pieces
from ..runtime.plan import Stage
from ..runtime.powers import power_of_two
from ..runtime.tasks import THREAD
from ..simd.blocks import (
    Block,
    full,
    lane_numbers,
    max_of_rows,
    rows_of,
    sum_of_rows,
    transpose,
    vectors_of,
    where_greater,
)
from ..simd.load_store import ALL, load, store
from ..simd.pointers import Floats, Integers, as_integers, bounded, present, spaced
from ..simd.target import LANES, LINE, REGISTERS, TILE_COLUMNS, TILE_ROWS

_KEYS = 22 * TILE_ROWS  # A block has at most this many keys.
_TASK_FLOATS = 1 << 14  # A task's queries and totals take about this many floats.
_TOGETHER = REGISTERS // 8  # This many exponentials are worked on at once.
_LOWEST = float(np.finfo(np.float32).min)  # A maximum starts here, so that hidden keys alone give no NaN.
_HIDDEN = -np.inf


class _Heads(NamedTuple):
    """An array (n, heads, tokens, dim), whose last axis is contiguous."""

    values: Floats
    image_step: int
    head_step: int
    step: int


class _Attention(NamedTuple):
    q: _Heads
    k: _Heads
    v: _Heads
    out: _Heads
    mask: Floats  # (n, keys), or None
    heads: int
    keys: int
    dim: int
    causal: bool
    block: int
    # Each task has its first and end head, counted over the batch, and its first and end query.
    tasks: Integers
    memory: Floats  # Each thread has `memory_step` floats here.
    memory_step: int
    panel: int


class _Product(NamedTuple):
    """The product out = out × factors + a b. Both b and out are panels, with TILE_COLUMNS floats in a row."""

    a: Floats
    row_step: int
    term_step: int
    b: Floats
    out: Floats
    factors: Floats  # It has one factor for each column, and is read only if `adds` is set.
    adds: bool
    rows: int


@outline
def _sweep(blank: Block, p: _Product, terms: int, top: int, tiles: int) -> None:
    height, row = rows_of(blank), full(1, vectors_of(blank), 0)
    for i in range(top, top + tiles * height, height):
        a = spaced(p.a + i * p.row_step, p.row_step, p.rows - i, height)
        out = spaced(p.out + i * TILE_COLUMNS, TILE_COLUMNS, ALL, height)
        tile = load(out, ALL, row) * load(p.factors, ALL, row) if p.adds else blank
        store(out, ALL, multiply_tile(tile, (a, p.term_step, 0), (p.b, TILE_COLUMNS, 0), 0, terms)[0])


_cover = covering(_sweep)


@outline
def _multiply(p: _Product, terms: int, columns: int) -> None:
    _cover(p, terms, 0, p.rows, columns)


@inline
def _hide(scores: Floats, keys: int, columns: int, mask: Floats, lead: int) -> None:
    """Hides padding, and each key from the queries before it. Key `lead` is the first query's own."""
    blank = full(1, 1, 0)
    for key in range(0 if present(mask) else min(max(lead + 1, 0), keys), keys):
        edge = TILE_COLUMNS if present(mask) and mask[key] == 0 else key - lead
        for lane in range(0, min(edge, columns), LANES):
            at = scores + (key * TILE_COLUMNS + lane)
            store(at, ALL, where_greater(edge - lane, lane_numbers(blank), _HIDDEN, load(at, ALL, blank)))


@outline
def _weigh(scores: Floats, keys: int, state: Floats) -> None:
    """Turns the scores of one vector of queries into weights, and brings their running state up to date.

    The state is three rows of a panel: the maxima, the sums of the weights, and the factors for the totals.
    """
    one = full(1, 1, 0)
    before = load(state, ALL, one)
    tops, sums = full(4, 1, 0) + before, one
    for key in range(keys, keys + -keys % 4):
        store(scores + key * TILE_COLUMNS, ALL, full(1, 1, _HIDDEN))
    for key in range(0, keys, 4):
        some = load(spaced(scores + key * TILE_COLUMNS, TILE_COLUMNS, ALL, 4), ALL, one)
        tops = where_greater(some, tops, some, tops)
    top = max_of_rows(tops)
    for key in range(0, keys, _TOGETHER):
        rows = spaced(scores + key * TILE_COLUMNS, TILE_COLUMNS, ALL, _TOGETHER)
        weights = power_of_two(load(rows, ALL, one) - top)
        store(rows, ALL, weights)
        sums += sum_of_rows(weights)
    factor = power_of_two(before - top)
    store(state, ALL, top)
    store(state + TILE_COLUMNS, ALL, load(state + TILE_COLUMNS, ALL, one) * factor + sums)
    store(state + 2 * TILE_COLUMNS, ALL, factor)


@inline
def _parts(memory: Floats, query: int, size: int) -> tuple[Floats, Floats, Floats]:
    """Returns where a task keeps one of its queries: transposed, as totals, and as its running state.

    `size` counts the floats of a panel's queries, and of its totals.
    """
    panel, column = divmod(query, TILE_COLUMNS)
    start = memory + (panel * (2 * size + 3 * TILE_COLUMNS) + column)
    return start, start + size, start + 2 * size


@inline
def _token(array: _Heads, image: int, head: int, token: int) -> Floats:
    return array.values + (image * array.image_step + head * array.head_step + token * array.step)


@outline
def _begin(q: Floats, step: int, count: int, dim: int, memory: Floats, size: int) -> None:
    """Transposes the queries, and scales them so that a weight is 2 to the power of its score."""
    blank, scale = full(1, 1, 0), math.log2(math.e) / math.sqrt(dim)
    for i in range(0, count, LANES):
        queries, _, state = _parts(memory, i, size)
        for d in range(0, dim, LANES):
            square = load(spaced(q + (i * step + d), step, count - i, LANES), dim - d, blank)
            store(
                spaced(queries + d * TILE_COLUMNS, TILE_COLUMNS, ALL, LANES), ALL, transpose(square) * scale
            )
        store(state, ALL, full(1, 1, _LOWEST))
        store(state + TILE_COLUMNS, ALL, blank)


@outline
def _end(out: Floats, step: int, count: int, dim: int, memory: Floats, size: int, spare: Floats) -> None:
    """Divides the totals by the sums, and transposes them. A query that saw no key gives zeros."""
    blank = full(1, 1, 0)
    for i in range(0, count, LANES):
        _, totals, state = _parts(memory, i, size)
        sums = load(state + TILE_COLUMNS, ALL, blank)
        factors = where_greater(sums, 0, 1 / sums, sums)
        for d in range(0, dim, LANES):
            square = load(spaced(totals + d * TILE_COLUMNS, TILE_COLUMNS, dim - d, LANES), ALL, blank)
            rows = bounded(out + (i * step + d), step, 0, count - i, spare, LANES)
            store(rows, dim - d, transpose(square * factors))


@Kernel
def _attend(p: _Attention, task: int, scratch: Floats) -> None:
    limits, memory = p.tasks + 4 * task, p.memory + as_integers(scratch)[THREAD] * p.memory_step
    first, count = limits[2], limits[3] - limits[2]
    for each in range(limits[0], limits[1]):
        image, head = divmod(each, p.heads)
        _begin(_token(p.q, image, head, first), p.q.step, count, p.dim, memory, p.panel)
        for near in range(0, min(p.keys, limits[3]) if p.causal else p.keys, p.block):
            k, v = _token(p.k, image, head, near), _token(p.v, image, head, near)
            mask = p.mask + (image * p.keys + near) if present(p.mask) else p.mask
            for i in range(0, count, TILE_COLUMNS):
                columns, keys = min(count - i, TILE_COLUMNS), min(p.block, p.keys - near)
                lead = first + i - near if p.causal else keys
                keys = min(keys, lead + columns)
                if keys > 0:
                    queries, totals, state = _parts(memory, i, p.panel)
                    factors = state + 2 * TILE_COLUMNS
                    _multiply(
                        _Product(k, p.k.step, 1, queries, scratch, factors, False, keys), p.dim, columns
                    )
                    _hide(scratch, keys, columns, mask, lead)
                    for lane in range(0, columns, LANES):
                        _weigh(scratch + lane, keys, state + lane)
                    _multiply(
                        _Product(v, 1, p.v.step, scratch, totals, factors, near > 0, p.dim), keys, columns
                    )
        _end(_token(p.out, image, head, first), p.out.step, count, p.dim, memory, p.panel, scratch)


def attention(
    space: Workspace, q: Array, k: Array, v: Array, out: Array, *, causal: bool, mask: Array | None = None
) -> list[Stage]:
    """Plans out ← softmax(q kᵀ / √dim) v for arrays (n, heads, tokens, dim), whose last axis is contiguous.

    No query sees a key whose place in the contiguous mask(n, keys) is zero.
    """
    if not q.size:
        return []
    (n, heads, queries, dim), keys = q.shape, k.shape[2]
    size, tasks = _tasks(space, n * heads, queries, dim, keys * dim * 2 // LANES)
    panel = (round_up(dim, LANES) + TILE_ROWS) * TILE_COLUMNS  # Transposes and tiles may touch spare rows.
    floats = round_up(size // TILE_COLUMNS * (2 * panel + 3 * TILE_COLUMNS), 2 * LINE)
    memory = space.temporary("attention", (space.threads, floats))
    block = round_up(ceil_div(keys, ceil_div(keys, _KEYS)), TILE_ROWS)
    arrays = _heads(q), _heads(k), _heads(v), _heads(out)
    arguments = _Attention(*arrays, mask, heads, keys, dim, causal, block, tasks, memory, floats, panel)
    return [[_attend.launch(arguments, len(tasks), HEAVY_WEIGHT if len(tasks) > 1 else 1)]]


def _heads(array: Array) -> _Heads:
    return _Heads(array, *steps(array)[:3])


def _tasks(space: Workspace, heads: int, queries: int, dim: int, cost: int) -> tuple[int, Table]:
    """Returns the most queries that a task takes at once, and the tasks. One query takes `cost` cycles."""
    wanted = max(min(TASKS_PER_THREAD * space.threads, heads * queries * cost // TASK_CYCLES), 1)
    parts = max(ceil_div(wanted, 2 * heads), ceil_div(2 * queries * dim, _TASK_FLOATS))
    size = round_up(ceil_div(queries, parts), TILE_COLUMNS)
    # In causal attention the last queries take longest. They come first, so a thread ends on short tasks.
    spans = pieces(range(queries), size)[::-1]
    together = ceil_div(heads * len(spans), 4 * wanted) if wanted > 1 else heads
    table = [(a.start, a.stop, b.start, b.stop) for a in pieces(range(heads), together) for b in spans]
    return size, np.array(table, np.int64)
