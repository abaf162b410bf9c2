"""The matrix product that direct convolution and large fully connected layers run on.

    c[c_rows[i] + j] = Σ_k a[a_rows[i] + a_columns[k]] × b[b_rows[k] + b_columns[j]]

Tables of offsets let a matrix be a transposed view, or the patches of an image, without a copy. A task packs
a block of b into panels that stay in the L2 cache, and sweeps a register tile over it. a is read in place.
"""

from typing import NamedTuple

from ..runtime.compiler import Kernel, inline
from ..runtime.plan import SCRATCH
from ..runtime.sink import Sink, emit, emit_term
from ..simd.blocks import Block, full, transpose, width
from ..simd.load_store import ALL, load, store
from ..simd.pointers import Floats, Integers, Rows, listed, prefetch, prefetch_to_write, spaced
from ..simd.target import LANES, LINE, TILE_COLUMNS, TILE_ROWS, TILE_VECTORS
from .micro_kernel import multiply_tile

_AHEAD = 8  # rows of b between a load and its prefetch
_TILE = TILE_ROWS * TILE_COLUMNS
PACKED = SCRATCH - _TILE  # the most floats in a block of b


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
    """How a product is cut into tasks."""

    rows: int
    columns: int
    depth: int  # less than k if tasks give partial sums, which then count as further matrices of the batch
    block_depth: int  # rows of b that are packed at a time


class Product(NamedTuple):
    a: Operand
    b: Operand
    c: Result
    m: int
    n: int
    k: int
    split: Split


@inline
def _adjacent(offsets: Integers, count: int) -> bool:
    gaps = 0
    for i in range(count):
        gaps |= offsets[i] - offsets[0] - i
    return gaps == 0


@inline
def _pack(b: Floats, rows: Integers, columns: Integers, depth: int, n: int, panels: Floats) -> None:
    """b(depth, n) as panels(depth, TILE_COLUMNS), of which the last has only the vectors that it needs."""
    whole = n - n % TILE_COLUMNS
    last_pitch = (n - whole + LANES - 1) // LANES * LANES
    wide, blank = full(1, TILE_VECTORS, 0), full(1, 1, 0)
    if _adjacent(columns, n):
        for k in range(depth):
            row, ahead = b + (rows[k] + columns[0]), b + (rows[min(k + _AHEAD, depth - 1)] + columns[0])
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
def _multiply(tile: Block, a: Rows, columns: Integers, panel: Floats, depth: int, out: Floats) -> None:
    """out(TILE_ROWS, TILE_COLUMNS) = a(TILE_ROWS, depth) panel(depth, ·), over as many columns as `tile`."""
    tile = multiply_tile(tile, (a, columns), (panel, width(tile), 0), 0, depth)[0]
    store(spaced(out, TILE_COLUMNS, ALL, TILE_ROWS), ALL, tile)


@inline
def _multiply_narrowest(a: Rows, columns: Integers, panel: Floats, depth: int, n: int, out: Floats) -> None:
    if n > (TILE_VECTORS - 1) * LANES:
        _multiply(full(TILE_ROWS, TILE_VECTORS, 0), a, columns, panel, depth, out)
    elif TILE_VECTORS > 3 and n > 2 * LANES:
        _multiply(full(TILE_ROWS, 3, 0), a, columns, panel, depth, out)
    elif TILE_VECTORS > 2 and n > LANES:
        _multiply(full(TILE_ROWS, 2, 0), a, columns, panel, depth, out)
    else:
        _multiply(full(TILE_ROWS, 1, 0), a, columns, panel, depth, out)


@inline
def _piece(task: int, size: int, each: int) -> tuple[int, int, int]:
    """Take one axis off a task's number: what is left of the number, and the task's range on that axis."""
    pieces = max((size + each - 1) // each, 1)
    start = task % pieces * each
    return task // pieces, start, min(start + each, size)


@Kernel
def multiply(p: Product, task: int, scratch: Floats) -> None:
    rest, left, right = _piece(task, p.n, p.split.columns)
    slab, top, bottom = _piece(rest, p.m, p.split.rows)
    g, near, far = _piece(slab, p.k, p.split.depth)
    a, b = p.a.values + g * p.a.batch_step, p.b.values + g * p.b.batch_step
    corner = slab * p.c.batch_step
    tile, panels, blank = scratch, scratch + _TILE, full(1, TILE_VECTORS, 0)
    store(spaced(tile, TILE_COLUMNS, ALL, TILE_ROWS), ALL, full(TILE_ROWS, TILE_VECTORS, 0))

    for k in range(near, max(far, near + 1), p.split.block_depth):  # once even if the sum is empty
        depth = min(p.split.block_depth, far - k)
        first, last = k == near, k + depth == far
        _pack(b, p.b.rows + k, p.b.columns + left, depth, right - left, panels)
        for i in range(top, bottom, TILE_ROWS):
            a_rows = listed(a, p.a.rows + i, bottom - i, TILE_ROWS)
            c_rows = listed(p.c.sink.values + corner, p.c.rows + i, bottom - i, TILE_ROWS)
            for j in range(left, right, TILE_COLUMNS):
                for line in range(0, TILE_COLUMNS, LINE):
                    prefetch_to_write(c_rows + (j + line))
                panel = panels + (j - left) * depth
                _multiply_narrowest(a_rows, p.a.columns + k, panel, depth, right - j, tile)
                for row in range(min(TILE_ROWS, bottom - i)):
                    term = load(tile + row * TILE_COLUMNS, ALL, blank)
                    at = corner + p.c.rows[i + row] + j
                    emit_term(p.c.sink, term, at, g * p.n + j, right - j, first, last)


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
