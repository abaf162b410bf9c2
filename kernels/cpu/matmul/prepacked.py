"""The matrix product with weights that do not change between runs, and so are packed only once.

Each register tile goes straight to the sink, and the next block of weights is prefetched during the product.
"""

from math import inf
from typing import NamedTuple

import numpy as np

from ..runtime.compiler import Kernel, outline
from ..runtime.copying import copy
from ..runtime.machine import machine
from ..runtime.memory import TASK_CYCLES, Array, Workspace, ceil_div, round_up
from ..runtime.partition import groups, pieces, tapered
from ..runtime.plan import Stage
from ..runtime.sink import Sink, clipped
from ..simd.blocks import Block, rows_of, width
from ..simd.load_store import add_stored, load, store
from ..simd.pointers import Floats, Integers, listed, prefetch_to_write
from ..simd.target import LANES, LINE, TILE_COLUMNS, TILE_ROWS, TILE_VECTORS
from .indexed_blocks import Operand, Result
from .micro_kernel import FASTEST_PACE, multiply_tile
from .tile_shapes import covering

_MAX_BLOCK_DEPTH = 1024  # At most this many rows of a panel are swept at a time.
_SHORTEST_TASK = 2 * TASK_CYCLES  # A task has at least this many vector FMAs.


class _Product(NamedTuple):
    """The arguments for y[y_rows[i] + j] = Σ_k x[x_rows[i] + x_columns[k]] × w(k, j)."""

    x: Floats
    x_rows: Integers
    x_columns: Integers
    panels: Floats  # Panels (depth, TILE_COLUMNS) lie here one after another. The last may be narrower.
    y: Sink  # It must have a bias, an alpha of 1, a beta of 0 or 1, and no mask.
    y_rows: Integers
    depth: int
    block: int  # The depth is swept in blocks of this size.
    chunk: int  # This many rows go through all the panels before the next rows start.
    x_pace: int  # The prefetch of the next tile's input moves on by this many floats at each step.
    tasks: Integers  # This holds (top, bottom, left, right) for each task.


class _Block(NamedTuple):
    """One piece of work: rows [top, bottom) of x times rows [near, far) of the panel at column j."""

    top: int
    bottom: int
    j: int
    columns: int
    near: int
    far: int
    pace: int  # The prefetch of the next block of weights moves on by this many floats at each step.


@outline
def _sweep(blank: Block, p: _Product, block: _Block, top: int, tiles: int) -> None:
    height, near, far = rows_of(blank), block.near, block.far
    weights = p.panels + (block.j * p.depth + near * width(blank))
    next_w = weights + (far - near) * (width(blank) + (top - block.top) // TILE_ROWS * block.pace)
    bias = blank if near else blank + load(p.y.bias + block.j, block.columns, blank)
    low, high = (p.y.low, p.y.high) if far == p.depth else (-inf, inf)
    for i in range(top, top + tiles * height, height):
        rows = listed(p.x, p.x_rows + i, block.bottom - i, height)
        out = listed(p.y.values + block.j, p.y_rows + i, block.bottom - i, height)
        for line in range(0, width(blank), LINE):
            prefetch_to_write(out + line)
        next_x = p.x + p.x_rows[min(i + height, block.bottom - 1)]
        tile, _, _, (next_w, _, _) = multiply_tile(
            bias,
            (rows, p.x_columns),
            (weights, width(blank), 0),
            near,
            far,
            fetch_one=(next_x, p.x_pace, 0),
            fetch_two=(next_w, block.pace, 0),
        )
        if near or p.y.beta != 0:
            tile = add_stored(out, block.columns, tile)
        store(out, block.columns, clipped(tile, low, high))


_cover = covering(_sweep)


@Kernel
def _multiply(p: _Product, task: int, scratch: Floats) -> None:
    limits = p.tasks + 4 * task
    for top in range(limits[0], limits[1], p.chunk):
        bottom = min(top + p.chunk, limits[1])
        tiles = (bottom - top + TILE_ROWS - 1) // TILE_ROWS
        pace = min((TILE_COLUMNS + tiles - 1) // tiles, 2 * FASTEST_PACE)
        for j in range(limits[2], limits[3], TILE_COLUMNS):
            n = limits[3] - j
            for near in range(0, p.depth, p.block):
                block = _Block(top, bottom, j, n, near, min(near + p.block, p.depth), pace)
                _cover(p, block, top, bottom, n)


def product(
    space: Workspace, x: Operand, w: Array, y: Result, *, floats_per_row: int, prefetched_per_row: int
) -> Stage:
    """Plans y ← x(m, k) w(k, n), and adds the packing of w to the workspace's preparation.

    Rows of x may overlap, so `floats_per_row` says how much more of its memory each further row takes in.
    `prefetched_per_row` is how many floats to prefetch for each row of the next tile.
    """
    depth, n = w.shape
    shares = _shares(space, len(x.rows), n, depth)
    column_groups = tuple(dict.fromkeys(columns for _, columns in shares))
    panels = space.prepared(w, column_groups, lambda whole: _packed(whole, w, column_groups))
    block = ceil_div(depth, ceil_div(depth, min(machine().l2 // 4 // TILE_COLUMNS, _MAX_BLOCK_DEPTH)))
    longest = max(len(rows) for rows, _ in shares)
    chunks = max(round(longest / max(machine().l2 // 4 // floats_per_row, 16 * TILE_ROWS)), 1)
    chunk = round_up(ceil_div(longest, chunks), TILE_ROWS)
    queues = [_tasks(*share, chunk, depth) if len(shares) > 1 else [share] for share in shares]
    tasks = np.zeros((len(queues), max(map(len, queues)), 4), np.int64)  # Short queues end in empty tasks.
    for table, queue in zip(tasks, queues, strict=True):
        table[: len(queue)] = [
            (rows.start, rows.stop, columns.start, columns.stop) for rows, columns in queue
        ]
    pace = min(ceil_div(TILE_ROWS * prefetched_per_row, depth), FASTEST_PACE)
    arguments = _Product(
        x.values, x.rows, x.columns, panels, y.sink, y.rows, depth, block, chunk, pace, tasks
    )
    return [_multiply.launch(arguments, tasks.size // 4, weight=4)]


def _tasks(rows: range, columns: range, chunk: int, depth: int) -> list[tuple[range, range]]:
    """Cuts a thread's share into tasks that shrink towards its end, which a faster thread can take over."""
    *earlier, last = pieces(rows, chunk)
    tasks = [(each, columns) for each in tapered(rows[: len(earlier) * chunk], chunk)]
    vectors = ceil_div(len(columns), LANES)
    if vectors >= 4 * TILE_VECTORS or len(last) < 16 * TILE_ROWS:
        panels = ceil_div(_SHORTEST_TASK, len(last) * TILE_VECTORS * depth)
        return tasks + [(last, each) for each in tapered(columns, panels * TILE_COLUMNS)]
    tiles = max(ceil_div(_SHORTEST_TASK, TILE_ROWS * vectors * depth), 4)
    return tasks + [(each, columns) for each in tapered(last, tiles * TILE_ROWS)]


def _shares(space: Workspace, m: int, n: int, depth: int) -> list[tuple[range, range]]:
    """Returns the rows and the columns that each thread computes.

    A thread has to fetch the weights of its columns, which favours splitting the columns. But if they are
    split, half of each thread's input and output also has to pass between cores.
    """
    vectors = ceil_div(n, LANES)
    threads = min(space.threads, ceil_div(m * vectors * depth, TASK_CYCLES))

    def duration(across: int) -> float:
        rows, columns = ceil_div(m, threads // across), ceil_div(vectors, across)
        fetching = LANES * columns / 2 + (rows * (1 + columns * LANES / depth) if across > 1 else 0)
        return max(rows, 4) * (columns + 0.15 * ceil_div(columns, TILE_VECTORS)) + fetching

    across = min(range(1, min(threads, vectors) + 1), key=duration)
    return [(rows, columns) for rows in groups(m, threads // across) for columns in groups(n, across, LANES)]


def _packed(space: Workspace, w: Array, column_groups: tuple[range, ...]) -> Array:
    """Returns the memory of the panels, and adds the stage that fills them to the workspace's preparation."""
    depth, k = w.shape
    panels, stage = space.lasting((depth * round_up(k, LANES),)), []
    panels.fill(0)
    for group in column_groups:
        for columns in pieces(group, TILE_COLUMNS):
            panel = panels[columns.start * depth : round_up(columns.stop, LANES) * depth].reshape(depth, -1)
            stage.append(copy(space, w[:, columns.start : columns.stop], Sink(panel[:, : len(columns)])))
    space.preparation.append(stage)
    return panels
