"""Register tiles for the product of two strided matrices, which prefetch as they compute.

A burst of prefetches stalls a core as loads do. One for each step of a loop of FMAs costs nothing.

A sweep covers the rows of c from `top` to `bottom`, which are either whole tiles or less than one.
"""

from collections.abc import Callable
from typing import NamedTuple

from ..runtime.compiler import inline, outline, specialised
from ..simd.blocks import Block, flip, full, sum_of_lanes, width
from ..simd.load_store import ALL, load, store
from ..simd.pointers import Floats, Integers, Rows, prefetch, spaced
from ..simd.target import LANES, LINE, TILE_COLUMNS, TILE_ROWS, TILE_VECTORS
from .micro_kernel import multiply_tile

BAND = 12 * TILE_ROWS  # the most rows in a sweep
SPARE = 512  # floats that a sweep needs for itself: a tile, or a column of a band
LONE_COLUMNS = 2  # so few dot products are taken one column at a time
_LONE_ROWS = min(8, LANES)


class Matrix(NamedTuple):
    values: Floats
    row_step: int
    column_step: int


class Target(NamedTuple):
    """values = alpha × product + beta × values. With beta = 0 the old values are not read."""

    values: Floats
    row_step: int
    alpha: float
    beta: float


class Panels(NamedTuple):
    """Element (k, j) of panel t is values[t × panel_step + k × row_step + j]."""

    values: Floats
    row_step: int
    panel_step: int
    readable: int  # floats in a row of a panel


class Ahead(NamedTuple):
    """At step k, tile t of the i-th row of tiles prefetches i × row_step + t × panel_step + offsets[k]."""

    offsets: Integers
    row_step: int
    panel_step: int


class Sweep(NamedTuple):
    """c ← a(·, depth) b(depth, columns)"""

    a: Matrix
    b: Panels
    c: Target
    depth: int
    columns: int
    wanted: Floats  # what `ahead` counts from
    ahead: Ahead
    spare: Floats  # SPARE floats, and then the packed panels


@inline
def _update(c: Target, out: Floats, count: int, product: Block) -> None:
    value = c.alpha * product
    if c.beta != 0:
        value += c.beta * load(out, count, product)
    store(out, count, value)


@inline
def _deliver(s: Sweep, blank: Block, top: int, rows: int, left: int, count: int) -> None:
    """c[top : top + rows, left : left + count] ← the tile that lies in `spare`."""
    for row in range(rows):
        out = s.c.values + ((top + row) * s.c.row_step + left)
        _update(s.c, out, count, load(s.spare + row * TILE_COLUMNS, ALL, blank))


def _sweeper(
    height: int, vectors: int, *, ragged: bool = False, packs: bool = False
) -> Callable[[Sweep, int, int], None]:
    """A sweep with tiles of one shape: over whole panels, or over one that is `ragged`."""

    def sweep(s: Sweep, top: int, bottom: int) -> None:
        a = spaced(s.a.values + top * s.a.row_step, s.a.row_step, bottom - top, height)
        c = spaced(s.c.values + top * s.c.row_step, s.c.row_step, bottom - top, height)
        for i in range(top, bottom, height):
            for t in range(1 if ragged else s.columns // TILE_COLUMNS):
                tile, out = full(height, vectors, 0), c + t * TILE_COLUMNS
                b = s.b.values + t * s.b.panel_step
                ahead = s.wanted + (i // TILE_ROWS * s.ahead.row_step + t * s.ahead.panel_step)
                for line in range(0, width(tile), LINE):
                    prefetch(out + line)
                tile = multiply_tile(
                    tile,
                    (a, s.a.column_step, 0),
                    (b, s.b.row_step),
                    0,
                    s.depth,
                    readable=s.b.readable if ragged else ALL,
                    pack_to=s.spare + (SPARE + t * s.depth * TILE_COLUMNS) if packs else None,
                    fetch_one=(ahead, s.ahead.offsets),
                )[0]
                if ragged and s.c.beta == 0:
                    store(out, s.columns, tile * s.c.alpha)
                elif ragged:
                    store(spaced(s.spare, TILE_COLUMNS, ALL, height), ALL, tile)
                    _deliver(s, full(1, vectors, 0), i, min(height, bottom - i), 0, s.columns)
                else:
                    tile *= s.c.alpha
                    if s.c.beta != 0:
                        tile += s.c.beta * load(out, ALL, tile)
                    store(out, ALL, tile)
            a, c = a + height * s.a.row_step, c + height * s.c.row_step

    return outline(specialised(sweep, (height, vectors, ragged, packs)))


sweep_and_pack = _sweeper(TILE_ROWS, TILE_VECTORS, packs=True)
_two_rows, _four_rows, _all_rows = (_sweeper(height, TILE_VECTORS) for height in (2, 4, TILE_ROWS))
_one_vector, _two_vectors, _three_vectors, _all_vectors = (
    _sweeper(TILE_ROWS, vectors, ragged=True) for vectors in (1, 2, 3, TILE_VECTORS)
)


@inline
def sweep_panels(s: Sweep, top: int, bottom: int) -> None:
    """For whole panels."""
    if bottom - top > 4:
        _all_rows(s, top, bottom)
    elif bottom - top > 2:
        _four_rows(s, top, bottom)
    else:
        _two_rows(s, top, bottom)


@inline
def sweep_edge(s: Sweep, top: int, bottom: int) -> None:
    """For one panel that is not whole."""
    if s.columns <= LANES:
        _one_vector(s, top, bottom)
    elif TILE_VECTORS > 2 and s.columns <= 2 * LANES:
        _two_vectors(s, top, bottom)
    elif TILE_VECTORS > 3 and s.columns <= 3 * LANES:
        _three_vectors(s, top, bottom)
    else:
        _all_vectors(s, top, bottom)


@inline
def _dots(sums: Block, a: Rows, b: Rows, depth: int) -> Block:
    """Vectors whose lanes add up to the dot products of some rows of a with some of b."""
    blank, whole = full(1, 1, 0), depth - depth % LANES
    if whole < depth:
        sums = load(a + whole, depth - whole, blank) * flip(load(b + whole, depth - whole, blank))
    for k in range(0, whole, LANES):
        sums += load(a + k, ALL, blank) * flip(load(b + k, ALL, blank))
    return sums


@outline
def _column_of_dots(a: Matrix, rows: int, b: Floats, depth: int, c: Target, spare: Floats) -> None:
    whole = rows - rows % _LONE_ROWS
    for i in range(0, whole, _LONE_ROWS):
        some = spaced(a.values + i * a.row_step, a.row_step, ALL, _LONE_ROWS)
        store(spare + i, ALL, sum_of_lanes(flip(_dots(full(_LONE_ROWS, 1, 0), some, b, depth))))
    for i in range(whole, rows):
        store(spare + i, ALL, sum_of_lanes(_dots(full(1, 1, 0), a.values + i * a.row_step, b, depth)))
    if c.row_step == 1:
        for i in range(0, rows, LANES):
            _update(c, c.values + i, rows - i, load(spare + i, rows - i, full(1, 1, 0)))
    else:
        for i in range(rows):
            out = c.values + i * c.row_step
            out[0] = c.alpha * spare[i] + (c.beta * out[0] if c.beta != 0 else 0.0)


@outline
def _tiles_of_dots(s: Sweep, top: int, bottom: int) -> None:
    a = spaced(s.a.values, s.a.row_step, bottom - top, TILE_ROWS)
    for i in range(top, bottom, TILE_ROWS):
        for j in range(0, s.columns, TILE_VECTORS):
            count = min(TILE_VECTORS, s.columns - j)
            b = spaced(s.b.values + j * s.b.panel_step, s.b.panel_step, count, TILE_VECTORS)
            sums = _dots(full(TILE_ROWS, TILE_VECTORS, 0), a + i * s.a.row_step, b, s.depth)
            store(spaced(s.spare, TILE_COLUMNS, ALL, TILE_ROWS), ALL, sum_of_lanes(sums))
            _deliver(s, full(1, 1, 0), i, min(TILE_ROWS, bottom - i), j, count)


@inline
def sweep_dots(s: Sweep, top: int, bottom: int) -> None:
    """For a few columns, each a panel of its own. They and the rows of a are adjacent floats."""
    if s.columns > LONE_COLUMNS:
        _tiles_of_dots(s, top, bottom)
        return
    a = Matrix(s.a.values + top * s.a.row_step, s.a.row_step, 1)
    for j in range(s.columns):
        c = Target(s.c.values + (top * s.c.row_step + j), s.c.row_step, s.c.alpha, s.c.beta)
        _column_of_dots(a, bottom - top, s.b.values + j * s.b.panel_step, s.depth, c, s.spare)
