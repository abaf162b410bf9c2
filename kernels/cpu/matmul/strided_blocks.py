"""The kernel that multiplies two strided matrices, one block of b after another.

The first row of tiles reads a block where it lies, and leaves it packed for the others. a is read in place
if its rows are contiguous. Otherwise each band of rows is copied first. The first band prefetches the next
block, and later bands the next rows of a.
"""

from typing import NamedTuple

from ..runtime.compiler import Kernel, inline, outline
from ..runtime.plan import SCRATCH
from ..simd.blocks import full, transpose
from ..simd.load_store import ALL, load, store
from ..simd.pointers import Floats, spaced
from ..simd.target import LANES, LINE, TILE_COLUMNS, TILE_ROWS
from .strided_sweeps import (
    BAND,
    SPARE,
    Matrix,
    Panels,
    Prefetches,
    Sweep,
    Target,
    sweep_and_pack,
    sweep_dots,
    sweep_edge,
    sweep_panels,
)


class Cut(NamedTuple):
    """The sizes of a task, and of a block within it."""

    rows: int
    columns: int
    depth: int  # If this is less than k, tasks give partial sums, which lie in c one below another.
    block_depth: int
    block_columns: int
    dot_columns: int  # This many last columns are dot products, as they would waste most of a vector.


class Product(NamedTuple):
    a: Matrix
    b: Matrix
    c: Target
    m: int
    n: int
    k: int
    cut: Cut
    a_ahead: Prefetches
    b_ahead: Prefetches


@inline
def _submatrix(x: Matrix, i: int, j: int) -> Matrix:
    """Returns the submatrix x[i:, j:]."""
    return Matrix(x.values + (i * x.row_step + j * x.column_step), x.row_step, x.column_step)


@outline
def _pack(x: Matrix, rows: int, columns: int, out: Floats, pitch: int) -> None:
    """Sets out[i × pitch + j] = x[i, j]. It may write past either size, up to a multiple of LANES."""
    blank = full(1, 1, 0)
    if x.column_step == 1:
        for i in range(rows):
            for j in range(0, columns, LANES):
                store(out + (i * pitch + j), ALL, load(x.values + (i * x.row_step + j), columns - j, blank))
    elif x.row_step == 1:
        for j in range(0, columns, LANES):
            sources = spaced(x.values + j * x.column_step, x.column_step, columns - j, LANES)
            for i in range(0, rows, LANES):
                square = transpose(load(sources + i, rows - i, blank))
                store(spaced(out + (i * pitch + j), pitch, ALL, LANES), ALL, square)
    else:
        for i in range(rows):
            store(out + (i * pitch + (columns - 1) // LANES * LANES), ALL, blank)
            for j in range(columns):
                out[i * pitch + j] = _submatrix(x, i, j).values[0]


@inline
def _whole_vectors(floats: int) -> int:
    return (floats + LANES - 1) // LANES * LANES


@inline
def _from_column(c: Target, j: int) -> Target:
    """Returns the target for columns j and later."""
    return Target(c.values + j, c.row_step, c.alpha, c.beta)


@outline
def _pack_rest(
    b: Matrix, rows: int, depth: int, tiled: int, columns: int, packed: Floats
) -> tuple[Panels, Panels]:
    """Packs the parts of a block of b that the first row of tiles will not pack.

    Of its `columns`, the first `tiled` go to register tiles and the rest to dot products. Returns the last,
    narrower panel of the tiled columns, and then the columns for the dot products.
    """
    whole, pitch = tiled - tiled % TILE_COLUMNS, _whole_vectors(tiled % TILE_COLUMNS)
    if b.column_step == 1 and rows <= TILE_ROWS:
        edge = Panels(b.values + whole, b.row_step, 0, tiled - whole)
    else:
        edge = Panels(packed + whole * depth, pitch, 0, pitch)
        for j in range(whole if b.column_step == 1 else 0, tiled, TILE_COLUMNS):
            count = min(TILE_COLUMNS, tiled - j)
            _pack(_submatrix(b, 0, j), depth, count, packed + j * depth, _whole_vectors(count))
    if b.row_step == 1:
        return edge, Panels(_submatrix(b, 0, tiled).values, 1, b.column_step, 1)
    turned = packed + (whole + pitch) * depth
    for j in range(columns - tiled):
        for k in range(depth):
            turned[j * depth + k] = _submatrix(b, k, tiled + j).values[0]
    return edge, Panels(turned, 1, depth, 1)


@Kernel
def multiply_blocks(p: Product, task: int, scratch: Floats) -> None:
    cut = p.cut
    rest, across = divmod(task, (p.n + cut.columns - 1) // cut.columns)
    term, down = divmod(rest, (p.m + cut.rows - 1) // cut.rows)
    top, start, near = down * cut.rows, across * cut.columns, term * cut.depth
    rows, end, far = min(cut.rows, p.m - top), min(start + cut.columns, p.n), min(near + cut.depth, p.k)
    corner, packed = p.c.values + (term * p.m + top) * p.c.row_step, scratch + SPARE
    even = rows - rows % TILE_ROWS
    turned = scratch + SCRATCH * 5 // 8  # A copied band of a lies here, past the largest block of b.

    for left in range(start, end, cut.block_columns):
        columns = min(cut.block_columns, end - left)
        tiled = min(columns, p.n - cut.dot_columns - left)
        whole = tiled - tiled % TILE_COLUMNS
        for k in range(near, far, cut.block_depth):
            depth = min(cut.block_depth, far - k)
            a, b = _submatrix(p.a, top, k), _submatrix(p.b, k, left)
            c = Target(corner + left, p.c.row_step, p.c.alpha, p.c.beta if k == near else 1.0)
            coming = (
                _submatrix(b, depth, 0) if k + depth < far else _submatrix(p.b, near, (left + columns) % p.n)
            )
            panels = Panels(packed, TILE_COLUMNS, TILE_COLUMNS * depth, TILE_COLUMNS)
            edge, dots = _pack_rest(b, rows, depth, tiled, columns, packed)

            # A last band takes any leftover rows.
            for band in range(0, even + (BAND if even < rows else 0), BAND):
                first, last = (band, min(band + BAND, even)) if band < even else (even, rows)
                done = first
                prefetch_base, ahead = (coming.values, p.b_ahead) if first == 0 else (a.values, p.a_ahead)
                if p.a.column_step != 1:
                    pitch, source = _whole_vectors(depth) + LINE, _submatrix(p.a, top + first, k)
                    _pack(source, last - first, depth, turned, pitch)
                    a = Matrix(turned + -first * pitch, pitch, 1)
                    if first:
                        before = first // TILE_ROWS * ahead.row_step
                        prefetch_base = source.values + (BAND * source.row_step - before)
                if whole and first == 0 and b.column_step == 1:
                    in_place = Panels(b.values, b.row_step, TILE_COLUMNS, TILE_COLUMNS)
                    s, done = (
                        Sweep(a, in_place, c, depth, whole, prefetch_base, ahead, scratch),
                        min(TILE_ROWS, rows),
                    )
                    if done < rows:
                        sweep_and_pack(s, first, done)
                    else:
                        sweep_panels(s, first, done)
                if whole and done < last:
                    sweep_panels(Sweep(a, panels, c, depth, whole, prefetch_base, ahead, scratch), done, last)
                if whole < tiled:
                    s = Sweep(
                        a, edge, _from_column(c, whole), depth, tiled - whole, prefetch_base, ahead, scratch
                    )
                    sweep_edge(s, first, last)
                if tiled < columns:
                    s = Sweep(
                        a, dots, _from_column(c, tiled), depth, columns - tiled, prefetch_base, ahead, scratch
                    )
                    sweep_dots(s, first, last)
