"""The product with fixed weights behind `linear` layers, by Strassen's algorithm where that pays.

One level of it cuts each matrix into 2 × 2 parts, and needs 7 products of parts in place of 8. Their right
factors are sums of weights, so they are made once, and take 7/4 of the weights' memory. A second level does
the same to each of those products. A task makes its rows of each left factor just before it uses them, and
adds each register tile straight to the parts of y.
"""

from functools import reduce
from itertools import product as pairs
from typing import NamedTuple

import numpy as np

from ...problems import Function
from ..runtime.machine import machine
from ..runtime.memory import TASK_CYCLES, Array, Table, Workspace, ceil_div, round_up, steps
from ..runtime.partition import HEAVY_WEIGHT, groups
from ..runtime.plan import Stage
from ..runtime.powers import gate_of
from ..runtime.sink import Sink
from ..simd.target import LANES, LINE, TILE_COLUMNS, TILE_ROWS, TILE_VECTORS
from .strassen_blocks import LIST_WORDS, Packing, Panels, Product, multiply, pack

# For each of the seven products, these are the signs of the parts of x(m, k), of w(k, n) and of y(m, n).
_SCHEME = np.array(
    [
        [[[1, 0], [0, 1]], [[1, 0], [0, 1]], [[1, 0], [0, 1]]],
        [[[0, 0], [1, 1]], [[1, 0], [0, 0]], [[0, 0], [1, -1]]],
        [[[1, 0], [0, 0]], [[0, 1], [0, -1]], [[0, 1], [0, 1]]],
        [[[0, 0], [0, 1]], [[-1, 0], [1, 0]], [[1, 0], [1, 0]]],
        [[[1, 1], [0, 0]], [[0, 0], [0, 1]], [[-1, 1], [0, 0]]],
        [[[-1, 0], [1, 0]], [[1, 1], [0, 0]], [[0, 0], [0, 1]]],
        [[[0, 1], [0, -1]], [[0, 0], [1, 1]], [[1, 0], [0, 0]]],
    ]
)
_MOST_DEPTH, _MOST_ROWS = 768, 16 * TILE_ROWS  # A task's share of a left factor is at most this large.
_LEAST_GAIN = 1.03  # A level must be this much faster to be worth its memory.
_MOST_LEVELS = 2
# These costs are counted in the time of one vector FMA.
_SUM_COST = 0.7  # It takes this long to add a float of x to a left factor, or twice if another core has it.
_TILE_COST = 60  # It takes this long to add a tile to a part of y, for each vector of its width.


class _Sides(NamedTuple):
    """The size of a part. Its k is `blocks` × `depth`, and each block counts as a product of its own."""

    rows: int
    panels: int
    blocks: int
    depth: int


def _sides(m: int, n: int, k: int, levels: int) -> _Sides:
    rows, columns, terms = (ceil_div(each, 2**levels) for each in (m, n, k))
    blocks = ceil_div(terms, _MOST_DEPTH)
    return _Sides(rows, ceil_div(columns, TILE_COLUMNS), blocks, round_up(ceil_div(terms, blocks), LANES))


def best_levels(space: Workspace, m: int, n: int, k: int) -> int:
    def cost(levels: int) -> float:
        sides = _sides(m, n, k, levels)
        return _LEAST_GAIN**levels * _best_cut(space, sides, levels).cost

    return min(range(_MOST_LEVELS + 1), key=cost)


def work(m: int, n: int, k: int, levels: int) -> tuple[int, int]:
    """Counts the multiply-adds that the products really do, and the floats of their right factors."""
    share = (len(_SCHEME) / 4) ** levels
    return round(m * n * k * share / 2**levels), round(n * k * share)


def describe(levels: int) -> str:
    return ("direct", "Strassen", "Strassen twice")[levels] + ", weights prepared"


def product(space: Workspace, x: Array, w: Array, y: Sink, function: Function | None, levels: int) -> Stage:
    """Plans y ← function(x(m, k) w(n, k)ᵀ), and adds the packing of w to the workspace's preparation."""
    (m, k), n = x.shape, len(w)
    sides = _sides(m, n, k, levels)
    table = _table(sides, levels)
    shape = len(table), sides.panels, sides.depth
    panels = Panels(space.lasting((*shape, TILE_COLUMNS)), table, *shape, n, k)
    space.preparation.append([pack.launch(Packing(w, panels), sides.panels, HEAVY_WEIGHT)])
    tasks = _tasks(space, sides, levels)
    pitch = round_up(sides.depth, max(4 * LANES, 2 * LINE)) + LINE
    arguments = Product(x, steps(x)[0], panels, y, steps(y.values)[0], gate_of(function), m, pitch, tasks)
    return [multiply.launch(arguments, len(tasks), HEAVY_WEIGHT)]


def _table(sides: _Sides, levels: int) -> Table:
    """Lists the products as `strassen_blocks` reads them. Each further level cuts the parts of the last."""
    scheme = [
        [reduce(np.kron, _SCHEME[[*picks], operand], np.ones((1, 1), int)) for operand in range(3)]
        for picks in pairs(range(len(_SCHEME)), repeat=levels)
    ]
    terms, columns = sides.blocks * sides.depth, sides.panels * TILE_COLUMNS
    rows = list(pairs(scheme, range(0, terms, sides.depth)))
    adders = np.array([of_y != 0 for (_, _, of_y), _ in rows])
    first, last = adders.argmax(axis=0), len(rows) - 1 - adders[::-1].argmax(axis=0)
    table = np.zeros((len(rows), 3, LIST_WORDS), np.int64)
    for index, ((of_x, of_w, of_y), near) in enumerate(rows):
        lists = (
            [(i * sides.rows, p * terms + near, of_x[i, p], 0, 0) for i, p in np.argwhere(of_x)],
            [(j * columns, p * terms + near, of_w[p, j], 0, 0) for p, j in np.argwhere(of_w)],
            [
                (i * sides.rows, j * columns, of_y[i, j], index == first[i, j], index == last[i, j])
                for i, j in np.argwhere(of_y)
            ],
        )
        for entry, parts in zip(table[index], lists, strict=True):
            words = [len(parts), *np.ravel(parts)]
            entry[: len(words)] = words
    return table


class _Cut(NamedTuple):
    cost: float  # the estimated time of the slowest thread
    down: int
    across: int


def _best_cut(space: Workspace, sides: _Sides, levels: int) -> _Cut:
    """Tasks that share out the rows fetch the same weights. Those that share out panels repeat the sums."""
    products = len(_SCHEME) ** levels * sides.blocks
    # On average a product has this many parts of x, and as many of y.
    parts = (np.count_nonzero(_SCHEME[:, 0]) / len(_SCHEME)) ** levels
    fmas = products * sides.rows * sides.panels * TILE_VECTORS * sides.depth
    threads, model = min(space.threads, ceil_div(fmas, 2 * TASK_CYCLES)), machine()
    most_rows = min(max(model.l2 // 2 // sides.depth, 4 * TILE_ROWS), _MOST_ROWS)

    def cut(across: int) -> _Cut:
        down = min(round_up(ceil_div(sides.rows, most_rows), threads // across), sides.rows)
        rows, vectors = ceil_div(sides.rows, down), ceil_div(sides.panels, across) * TILE_VECTORS
        sweep = (
            sides.depth * (max(rows, 1.5 * model.memory_cost) + 1)
            + ceil_div(rows, TILE_ROWS) * parts * _TILE_COST
        )
        sums = rows * sides.depth * parts * _SUM_COST * min(across, 2)
        return _Cut(ceil_div(down * across, threads) * products * (vectors * sweep + sums), down, across)

    return min(map(cut, range(1, min(threads, sides.panels) + 1)))


def _tasks(space: Workspace, sides: _Sides, levels: int) -> Table:
    _, down, across = _best_cut(space, sides, levels)
    cut = pairs(groups(sides.rows, down), groups(sides.panels, across))
    return np.array([(rows.start, rows.stop, panels.start, panels.stop) for rows, panels in cut], np.int64)
