"""The kernels of `strassen.py`. They follow a table of products, and know nothing of the scheme behind it.

A row of the table describes one product. Its left factor is a signed sum of some parts of x, its right
factor is a signed sum of some parts of the weights, and it is added with a sign to some parts of y.
"""

from typing import NamedTuple

from ..runtime.compiler import Kernel, inline, outline
from ..runtime.powers import gated
from ..runtime.sink import Sink, clipped
from ..simd.blocks import Block, full, rows_of, transpose
from ..simd.load_store import ALL, load, store, store_columns
from ..simd.pointers import Floats, Integers, prefetch, prefetch_to_write, present, spaced
from ..simd.target import LANES, LINE, TILE_COLUMNS, TILE_ROWS, TILE_VECTORS
from .micro_kernel import FASTEST_PACE, multiply_tile
from .tile_shapes import tall_tiles

# A part is five words: its first row and column, its sign, and whether this is the first and the last product
# that is added to it. A list is its length, and then room for MOST_PARTS parts.
_ROW, _COLUMN, _SIGN, _IS_FIRST, _IS_LAST, PART_WORDS = range(6)
MOST_PARTS = 4
LIST_WORDS = 1 + MOST_PARTS * PART_WORDS
_OF_X, _OF_W, _OF_Y, _PRODUCT_WORDS = range(0, 4 * LIST_WORDS, LIST_WORDS)
_TOGETHER = 4 // TILE_VECTORS  # An activation takes this many rows at once, to hide the latency of its steps.
TILE_FLOATS = TILE_ROWS * TILE_COLUMNS


class Panels(NamedTuple):
    """The right factors, as an array (products, panels, depth, TILE_COLUMNS), and the table of products."""

    values: Floats
    table: Integers
    products: int
    panels: int
    depth: int
    n: int  # The weights are a matrix (n, k).
    k: int


class Packing(NamedTuple):
    w: Floats
    to: Panels


class Product(NamedTuple):
    x: Floats
    x_step: int
    w: Panels
    y: Sink  # It must have a bias, an alpha of 1, a beta of 0 or 1, and no mask.
    y_step: int
    gate: Floats  # the activation that follows the sink's steps, if any
    m: int
    pitch: int  # This many floats lie between the rows of a left factor in scratch memory.
    tasks: Integers  # Each task has the first and end row, and the first and end panel, within every part.


@inline
def _parts(entry: Integers) -> range:
    """Returns where each part of a list starts."""
    return range(1, 1 + entry[0] * PART_WORDS, PART_WORDS)


@Kernel
def pack(p: Packing, task: int, scratch: Floats) -> None:
    """Fills one panel of every right factor. What lies outside the weights counts as zero."""
    to, blank, left = p.to, full(1, 1, 0), task * TILE_COLUMNS
    for product in range(to.products):
        entry = to.table + (product * _PRODUCT_WORDS + _OF_W)
        panel = to.values + (product * to.panels + task) * to.depth * TILE_COLUMNS
        for j in range(0, TILE_COLUMNS, LANES):
            for k in range(0, to.depth, LANES):
                for i in range(LANES):
                    total = blank
                    for at in _parts(entry):
                        row, column = entry[at + _ROW] + left + j + i, entry[at + _COLUMN] + k
                        count = to.k - column if row < to.n else 0
                        total += load(p.w + (row * to.k + column), count, blank) * entry[at + _SIGN]
                    store(scratch + i * LANES, ALL, total)
                square = transpose(load(spaced(scratch, LANES, ALL, LANES), ALL, blank))
                store(spaced(panel + (k * TILE_COLUMNS + j), TILE_COLUMNS, ALL, LANES), ALL, square)


@inline
def _row_of_x(p: Product, part: Integers, i: int) -> tuple[Floats, int]:
    """Returns row i of a part of x, and how many floats of it exist."""
    row, column = part[_ROW] + i, part[_COLUMN]
    return p.x + (row * p.x_step + column), p.w.k - column if row < p.m else 0


@outline
def _sum_rows(p: Product, entry: Integers, top: int, bottom: int, factor: Floats) -> None:
    """Writes some rows of a left factor. What lies outside x counts as zero."""
    blank, share = full(1, 4, 0), 1.0 if entry[0] > 1 else 0.5  # A lone part is taken as two halves.
    for i in range(top, bottom):
        out = factor + (i - top) * p.pitch
        for at in range(1, 1 + entry[0] * PART_WORDS, 2 * PART_WORDS):
            one, other = entry + at, entry + (at + PART_WORDS * (entry[0] > 1))
            (a, a_count), (b, b_count) = _row_of_x(p, one, i), _row_of_x(p, other, i)
            a_sign, b_sign = full(1, 1, share * one[_SIGN]), full(1, 1, share * other[_SIGN])
            for k in range(0, p.w.depth, 4 * LANES):
                for line in range(0, 4 * LANES, LINE):
                    prefetch(a + (p.x_step + k + line))
                    prefetch(b + (p.x_step + k + line))
                term = load(a + k, a_count - k, blank) * a_sign + load(b + k, b_count - k, blank) * b_sign
                store(out + k, ALL, term if at == 1 else term + load(out + k, ALL, blank))


@outline
def _add_at_edge(y: Floats, step: int, rows: int, columns: int, tile: Floats, adds: bool) -> None:
    """Stores or adds as much of a tile as lies inside y."""
    blank = full(1, TILE_VECTORS, 0)
    for i in range(rows):
        old = load(y + i * step, columns, blank) if adds else blank
        store(y + i * step, columns, old + load(tile + i * TILE_COLUMNS, ALL, blank))


@outline
def _finish(p: Product, top: int, bottom: int, left: int) -> None:
    """Applies the bias and the activation to some rows of a panel's width of y."""
    blank, count = full(1, TILE_VECTORS, 0), p.w.n - left
    if present(p.gate):
        for i in range(top, bottom, _TOGETHER):
            bias = load(p.y.bias + left, count, blank)  # The gate leaves no registers to keep it in.
            rows = spaced(p.y.values + (i * p.y_step + left), p.y_step, bottom - i, _TOGETHER)
            store(rows, count, gated(load(rows, count, blank) + bias, p.gate))
    else:
        bias = load(p.y.bias + left, count, blank)
        for i in range(top, bottom):
            row = p.y.values + (i * p.y_step + left)
            store(row, count, clipped(load(row, count, blank) + bias, p.y.low, p.y.high))


class _Pass(NamedTuple):
    """One pass of a task's rows over one panel."""

    entry: Integers  # the parts of y
    factor: Floats  # where row 0 of the left factor would lie
    panel: Floats
    left: int
    bottom: int
    pace: int  # The prefetch of the next panel moves on by this many floats at each step.
    tile: Floats


@outline
def _sweep(blank: Block, p: Product, s: _Pass, top: int, tiles: int, ahead: Floats) -> Floats:
    """Computes some tiles. It prefetches weights from `ahead` on, and returns how far it has come."""
    height = rows_of(blank)
    for i in range(top, top + tiles * height, height):
        for at in _parts(s.entry):
            y = p.y.values + ((s.entry[at + _ROW] + i) * p.y_step + s.entry[at + _COLUMN] + s.left)
            for line in range(0, TILE_COLUMNS, LINE):
                prefetch_to_write(spaced(y + line, p.y_step, ALL, height))
        rows = spaced(s.factor + i * p.pitch, p.pitch, s.bottom - i, height)
        tile, _, (ahead, _, _), _ = multiply_tile(
            blank, (rows, 1, 0), (s.panel, TILE_COLUMNS, 0), 0, p.w.depth, fetch_one=(ahead, s.pace, 0)
        )
        sign = 1
        for at in _parts(s.entry):
            part = s.entry + at
            if part[_SIGN] != sign:
                tile, sign = tile * -1, -sign
            row, column, adds = part[_ROW] + i, part[_COLUMN] + s.left, p.y.beta != 0 or not part[_IS_FIRST]
            y, inside = p.y.values + (row * p.y_step + column), min(s.bottom - i, p.m - row)
            if inside >= height and column + TILE_COLUMNS <= p.w.n:
                store_columns(spaced(y, p.y_step, ALL, height), LANES, tile, adds)
            else:
                store(spaced(s.tile, TILE_COLUMNS, ALL, height), ALL, tile)
                _add_at_edge(y, p.y_step, min(inside, height), p.w.n - column, s.tile, adds)
                tile = load(spaced(s.tile, TILE_COLUMNS, ALL, height), ALL, full(1, TILE_VECTORS, 0))
    return ahead


@Kernel
def multiply(p: Product, task: int, scratch: Floats) -> None:
    limits, w, factor = p.tasks + 4 * task, p.w, scratch + TILE_FLOATS
    top, bottom, size = limits[0], limits[1], w.depth * TILE_COLUMNS
    sixes, fives, fours = tall_tiles(bottom - top)
    pace = min((TILE_COLUMNS - 1) // (sixes + fives + fours) + 1, FASTEST_PACE)
    for product in range(w.products):
        entry, panels = w.table + product * _PRODUCT_WORDS, w.values + product * w.panels * size
        _sum_rows(p, entry + _OF_X, top, bottom, factor)
        for j in range(limits[2], limits[3]):
            s = _Pass(
                entry + _OF_Y,
                factor + -top * p.pitch,
                panels + j * size,
                j * TILE_COLUMNS,
                bottom,
                pace,
                scratch,
            )
            ahead = panels + (j + 1 if j + 1 < limits[3] else w.panels + limits[2]) * size
            ahead = _sweep(full(TILE_ROWS, TILE_VECTORS, 0), p, s, top, sixes, ahead)
            ahead = _sweep(full(5, TILE_VECTORS, 0), p, s, top + sixes * TILE_ROWS, fives, ahead)
            _sweep(full(4, TILE_VECTORS, 0), p, s, top + sixes * TILE_ROWS + 5 * fives, fours, ahead)
            for at in _parts(s.entry):
                part = s.entry + at
                if part[_IS_LAST]:
                    _finish(p, part[_ROW] + top, min(part[_ROW] + bottom, p.m), part[_COLUMN] + s.left)
