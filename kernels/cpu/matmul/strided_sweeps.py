"""Sweeps register tiles over one block of b, for the product of two strided matrices.

A sweep computes the rows of c from `top` to `bottom`. These are either whole tiles, or less than one tile.
"""

from collections.abc import Callable
from typing import NamedTuple

from ..runtime.compiler import inline, macro, outline, specialised
from ..simd.blocks import Block, flip, full, sum_of_lanes, width
from ..simd.load_store import ALL, load, store
from ..simd.pointers import Floats, Integers, Rows, prefetch, spaced
from ..simd.target import LANES, LINE, TILE_COLUMNS, TILE_ROWS, TILE_VECTORS
from .micro_kernel import multiply_tile

BAND = 12 * TILE_ROWS  # A sweep covers at most this many rows.
SPARE = 512  # A sweep needs this many floats of its own, for a tile or for one column of a band.
LONE_COLUMNS = 2  # Up to this many columns of dot products are computed one column at a time.
_LONE_ROWS = min(8, LANES)


class Matrix(NamedTuple):
    values: Floats
    row_step: int
    column_step: int


class Target(NamedTuple):
    """Storing a product sets values = alpha × product + beta × values. With beta = 0 they are not read."""

    values: Floats
    row_step: int
    alpha: float
    beta: float


class Panels(NamedTuple):
    """Element (k, j) of panel t is values[t × panel_step + k × row_step + j]."""

    values: Floats
    row_step: int
    panel_step: int
    readable: int  # This many floats may be read from a row of a panel.


class Prefetches(NamedTuple):
    """In round k, tile t of row i of the tiles prefetches i × row_step + t × panel_step + offsets[k]."""

    offsets: Integers
    row_step: int
    panel_step: int


class Sweep(NamedTuple):
    """The arguments of a sweep, which computes c ← a(rows, depth) b(depth, columns)."""

    a: Matrix  # Its rows must be contiguous.
    b: Panels
    c: Target
    depth: int
    columns: int
    prefetch_base: Floats  # The offsets of `ahead` count from this address.
    ahead: Prefetches
    spare: Floats  # This holds SPARE floats, and then the packed panels.


@inline
def _update(c: Target, out: Floats, count: int, product: Block) -> None:
    value = c.alpha * product
    if c.beta != 0:
        value += c.beta * load(out, count, product)
    store(out, count, value)


@inline
def _deliver(s: Sweep, blank: Block, top: int, rows: int, left: int, count: int) -> None:
    """Stores the tile that lies in `spare` to c[top : top + rows, left : left + count]."""
    for row in range(rows):
        out = s.c.values + ((top + row) * s.c.row_step + left)
        _update(s.c, out, count, load(s.spare + row * TILE_COLUMNS, ALL, blank))


def _sweeper(
    height: int, vectors: int, *, ragged: bool = False, packs: bool = False
) -> Callable[[Sweep, int, int], None]:
    """Returns a sweep whose tiles have `height` rows of `vectors` vectors.

    It goes over whole panels, or over one narrower panel if `ragged`. If it `packs`, it also leaves a packed
    copy of the panels after the spare floats.
    """

    def sweep(s: Sweep, top: int, bottom: int) -> None:
        a = spaced(s.a.values + top * s.a.row_step, s.a.row_step, bottom - top, height)
        c = spaced(s.c.values + top * s.c.row_step, s.c.row_step, bottom - top, height)
        for i in range(top, bottom, height):
            for t in range(1 if ragged else s.columns // TILE_COLUMNS):
                tile, out = full(height, vectors, 0), c + t * TILE_COLUMNS
                b = s.b.values + t * s.b.panel_step
                ahead = s.prefetch_base + (i // TILE_ROWS * s.ahead.row_step + t * s.ahead.panel_step)
                for line in range(0, width(tile), LINE):
                    prefetch(out + line)
                tile = multiply_tile(
                    tile,
                    (a, 1),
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


@macro
def sweep_panels(s: Sweep, top: int, bottom: int) -> None:
    """Sweeps over whole panels, with the shortest tile that covers the rows."""
    if bottom - top > 4:
        _all_rows(s, top, bottom)
    elif bottom - top > 2:
        _four_rows(s, top, bottom)
    else:
        _two_rows(s, top, bottom)


@macro
def sweep_edge(s: Sweep, top: int, bottom: int) -> None:
    """Sweeps over one panel that is narrower than a whole one, with the narrowest tile that covers it."""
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
    """Returns vectors whose lanes add up to the dot products of some rows of a with some rows of b."""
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


@macro
def sweep_dots(s: Sweep, top: int, bottom: int) -> None:
    """Computes a few columns of c as dot products. Each column of b, and each row of a, is contiguous."""
    if s.columns > LONE_COLUMNS:
        _tiles_of_dots(s, top, bottom)
        return
    a = Matrix(s.a.values + top * s.a.row_step, s.a.row_step, 1)
    for j in range(s.columns):
        c = Target(s.c.values + (top * s.c.row_step + j), s.c.row_step, s.c.alpha, s.c.beta)
        _column_of_dots(a, bottom - top, s.b.values + j * s.b.panel_step, s.depth, c, s.spare)
