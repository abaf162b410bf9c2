"""The matrix product that direct convolution and large fully connected layers run on.

    c[c_rows[i] + j] = Σ_k a[a_rows[i] + a_columns[k]] × b[b_rows[k] + b_columns[j]]

Tables of offsets let a matrix be a transposed view, or the patches of an image, without a copy. A task packs
a block of b into panels that stay in the L2 cache, and sweeps a register tile over it. a is read in place,
unless it is transposed: then a tile would use only part of each cache line, so its rows are packed too.
"""

from typing import NamedTuple

from ..runtime.compiler import Kernel, inline, outline
from ..runtime.plan import SCRATCH
from ..runtime.sink import Sink, emit, finished
from ..simd.blocks import Block, full, transpose, width
from ..simd.load_store import ALL, load, store
from ..simd.pointers import Floats, Integers, Rows, listed, prefetch, prefetch_to_write, present, spaced
from ..simd.target import LANES, LINE, TILE_COLUMNS, TILE_ROWS, TILE_VECTORS
from .micro_kernel import multiply_tile

_PREFETCH_ROWS = 8  # Packing prefetches this many rows of b ahead.
_TILE_FLOATS = TILE_ROWS * TILE_COLUMNS
MAX_PACKED_FLOATS = SCRATCH // 2  # A block of b has at most this many floats.
_BAND = 8 * TILE_ROWS  # This many rows of a are packed at a time.
_TALL_VECTORS = -(-TILE_ROWS // LANES)  # This many vectors hold one column of a tile.
_SLACK = 2  # A packed tile of a is followed by this many spare columns.


class Operand(NamedTuple):
    """Element (i, j) of matrix g is values[g × batch_step + rows[i] + columns[j]]."""

    values: Floats
    rows: Integers
    columns: Integers
    batch_step: int = 0


class Result(NamedTuple):
    """Element (i, j) of matrix g is at offset g × batch_step + rows[i] + j, in channel g × n + j."""

    sink: Sink
    rows: Integers
    batch_step: int = 0


class Split(NamedTuple):
    """The sizes of the tasks into which a product is cut."""

    rows: int
    columns: int
    depth: int  # If this is less than k, tasks give partial sums, which count as further matrices of c.
    block_depth: int  # This many rows of b are packed at a time.


class Product(NamedTuple):
    a: Operand
    b: Operand
    c: Result
    m: int
    n: int
    k: int
    split: Split
    packed_columns: Integers = None  # If a is to be packed, these are the multiples of TILE_ROWS.


@inline
def _adjacent(offsets: Integers, count: int) -> bool:
    """Tells whether the first `count` offsets are consecutive."""
    gaps = 0
    for i in range(count):
        gaps |= offsets[i] - offsets[0] - i
    return gaps == 0


@inline
def _pack(b: Floats, rows: Integers, columns: Integers, depth: int, n: int, panels: Floats) -> None:
    """Copies b(depth, n) into panels(depth, TILE_COLUMNS). The last panel has only the vectors it needs."""
    whole = n - n % TILE_COLUMNS
    last_pitch = (n - whole + LANES - 1) // LANES * LANES
    wide, blank = full(1, TILE_VECTORS, 0), full(1, 1, 0)
    if _adjacent(columns, n):
        for k in range(depth):
            row, ahead = (
                b + (rows[k] + columns[0]),
                b + (rows[min(k + _PREFETCH_ROWS, depth - 1)] + columns[0]),
            )
            for j in range(0, whole, TILE_COLUMNS):
                for line in range(0, TILE_COLUMNS, LINE):
                    prefetch(ahead + (j + line))
                store(panels + (j * depth + k * TILE_COLUMNS), ALL, load(row + j, ALL, wide))
            for j in range(whole, n, LANES):
                prefetch(ahead + j)
                store(panels + (whole * depth + k * last_pitch + j - whole), ALL, load(row + j, n - j, blank))
        return
    for j in range(0, n, LANES):
        strip = panels + (j // TILE_COLUMNS * TILE_COLUMNS * depth + j % TILE_COLUMNS)
        pitch = TILE_COLUMNS if j < whole else last_pitch
        sources = listed(b, columns + j, n - j, LANES)
        for k in range(0, depth, LANES):
            count = min(LANES, depth - k)
            if count == LANES and _adjacent(rows + k, LANES):
                square = transpose(load(sources + rows[k], ALL, blank))
                store(spaced(strip + k * pitch, pitch, ALL, LANES), ALL, square)
                continue
            for row in range(k, k + count):
                store(strip + row * pitch, ALL, blank)
                for lane in range(min(LANES, n - j)):
                    strip[row * pitch + lane] = b[rows[row] + columns[j + lane]]


@inline
def _pack_rows(a: Floats, columns: Integers, depth: int, rows: int, out: Floats) -> None:
    """Copies adjacent rows of a into out(tiles, depth + _SLACK, TILE_ROWS)."""
    blank = full(1, _TALL_VECTORS, 0)
    for k in range(depth):
        source, ahead = a + columns[k], a + columns[min(k + _PREFETCH_ROWS, depth - 1)]
        for line in range(0, _BAND + 1, LINE):
            prefetch(ahead + line)
        for i in range(0, rows, TILE_ROWS):  # The next step overwrites what this one stores past its tile.
            store(out + (i * (depth + _SLACK) + k * TILE_ROWS), ALL, load(source + i, rows - i, blank))


@inline
def _multiply(tile: Block, a: Rows, columns: Integers, panel: Floats, depth: int, out: Floats) -> None:
    """Stores a(TILE_ROWS, depth) times a panel as wide as `tile` in out(TILE_ROWS, TILE_COLUMNS)."""
    tile = multiply_tile(tile, (a, columns), (panel, width(tile)), 0, depth)[0]
    store(spaced(out, TILE_COLUMNS, ALL, TILE_ROWS), ALL, tile)


@outline
def _multiply_narrow(a: Rows, columns: Integers, panel: Floats, depth: int, n: int, out: Floats) -> None:
    """Multiplies with the narrowest tile that covers n columns, which do not need a whole panel."""
    if TILE_VECTORS > 3 and n > 2 * LANES:
        _multiply(full(TILE_ROWS, 3, 0), a, columns, panel, depth, out)
    elif TILE_VECTORS > 2 and n > LANES:
        _multiply(full(TILE_ROWS, 2, 0), a, columns, panel, depth, out)
    else:
        _multiply(full(TILE_ROWS, 1, 0), a, columns, panel, depth, out)


@inline
def _piece(task: int, size: int, each: int) -> tuple[int, int, int]:
    """Takes one axis off a task's number. Returns the remaining number, and the task's range on the axis."""
    pieces = max((size + each - 1) // each, 1)
    start = task % pieces * each
    return task // pieces, start, min(start + each, size)


@Kernel
def multiply(p: Product, task: int, scratch: Floats) -> None:
    rest, left, right = _piece(task, p.n, p.split.columns)
    slab, top, bottom = _piece(rest, p.m, p.split.rows)
    g, near, far = _piece(slab, p.k, p.split.depth)
    a, b = p.a.values + g * p.a.batch_step, p.b.values + g * p.b.batch_step
    corner, sink, packed = slab * p.c.batch_step, p.c.sink, scratch + (_TILE_FLOATS + MAX_PACKED_FLOATS)
    tile, panels, blank = scratch, scratch + _TILE_FLOATS, full(1, TILE_VECTORS, 0)
    store(spaced(tile, TILE_COLUMNS, ALL, TILE_ROWS), ALL, full(TILE_ROWS, TILE_VECTORS, 0))

    for k in range(near, max(far, near + 1), p.split.block_depth):  # This runs once even if the sum is empty.
        depth = min(p.split.block_depth, far - k)
        first, last = k == near, k + depth == far
        _pack(b, p.b.rows + k, p.b.columns + left, depth, right - left, panels)
        for band in range(top, bottom, _BAND):
            rows, columns = min(_BAND, bottom - band), p.a.columns + k
            is_packed = present(p.packed_columns) and _adjacent(p.a.rows + band, rows)
            if is_packed:
                _pack_rows(a + p.a.rows[band], columns, depth, rows, packed)
                columns = p.packed_columns
            for i in range(band, band + rows, TILE_ROWS):
                a_rows = listed(a, p.a.rows + i, bottom - i, TILE_ROWS)
                if is_packed:
                    a_rows = spaced(packed + (i - band) * (depth + _SLACK), 1, bottom - i, TILE_ROWS)
                c_rows = listed(sink.values + corner, p.c.rows + i, bottom - i, TILE_ROWS)
                masks = listed(sink.mask + corner, p.c.rows + i, bottom - i, TILE_ROWS)
                for j in range(left, right, TILE_COLUMNS):
                    for line in range(0, TILE_COLUMNS, LINE):
                        prefetch_to_write(c_rows + (j + line))
                        if present(sink.mask):
                            prefetch(masks + (j + line))
                    panel, count = panels + (j - left) * depth, right - j
                    if count > TILE_COLUMNS - LANES:
                        term = full(TILE_ROWS, TILE_VECTORS, 0)
                        term = multiply_tile(term, (a_rows, columns), (panel, TILE_COLUMNS), 0, depth)[0]
                    else:
                        _multiply_narrow(a_rows, columns, panel, depth, count, tile)
                        term = load(spaced(tile, TILE_COLUMNS, ALL, TILE_ROWS), ALL, blank)
                    term = finished(sink, term, c_rows + j, masks + j, g * p.n + j, count, first, last)
                    store(c_rows + j, count, term)


class PartialSums(NamedTuple):
    parts: Floats  # (batch, terms, m, n)
    c: Result
    terms: int
    m: int
    n: int
    rows_per_task: int


@Kernel
def add_partial_sums(p: PartialSums, task: int, scratch: Floats) -> None:
    g, top, bottom = _piece(task, p.m, p.rows_per_task)
    blank = full(1, TILE_VECTORS, 0)
    for i in range(top, bottom):
        for j in range(0, p.n, width(blank)):
            total = blank
            for term in range(g * p.terms, (g + 1) * p.terms):
                total += load(p.parts + ((term * p.m + i) * p.n + j), p.n - j, blank)
            emit(p.c.sink, total, g * p.c.batch_step + p.c.rows[i] + j, g * p.n + j, p.n - j)
