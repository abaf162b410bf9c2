"""Lays out arrays in the Winograd or FFT domain, and multiplies their matrices at each point.

An array is (points, strips, rows, STRIP). Channels are cut into strips, so that the part of a matrix that one
product needs is contiguous. Nothing is packed, and the next point's matrices are fetched during the product.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from ..matmul.micro_kernel import FASTEST_PACE, multiply_tile
from ..matmul.tile_shapes import covering
from ..runtime.compiler import Kernel, Launch, outline, specialised
from ..runtime.memory import Array, Table, ceil_div
from ..simd.blocks import Block, rows_of, width, zeros_like
from ..simd.load_store import ALL, add_stored, store
from ..simd.pointers import Floats, Integers, bounded, prefetch_to_write, spaced
from ..simd.target import LANES, LINE, TILE_COLUMNS, TILE_ROWS

STRIP = 4 * LANES  # A strip has this many channels.
_LONGEST_SUM = 256  # A longer sum rounds too much in float32, so it is added up in parts.


class Domain(NamedTuple):
    """Row i of strip s, at point p, starts at values[p × point_step + s × strip_step + i × STRIP]."""

    values: Floats
    point_step: int
    strip_step: int

    def strip(self, index: int) -> "Domain":
        return self._replace(values=self.values[index * self.strip_step :])

    def from_row(self, index: int) -> "Domain":
        return self._replace(values=self.values[index * STRIP :])


def _steps(rows: int, channels: int) -> tuple[int, int]:
    """Returns the point_step and strip_step of a `Domain`.

    Points lie an odd number of cache lines apart, so that those of one tile fall into different cache sets.
    """
    return (ceil_div(channels, STRIP) * rows * STRIP // LINE | 1) * LINE, rows * STRIP


def domain_size(points: int, rows: int, channels: int) -> int:
    """Counts the floats of a domain. They include a few spare rows, which a register tile may read."""
    return points * _steps(rows, channels)[0] + TILE_ROWS * STRIP


def domain_in(memory: Array, rows: int, channels: int) -> Domain:
    return Domain(memory, *_steps(rows, channels))


class _Product(NamedTuple):
    a: Domain
    b: Domain
    c: Domain
    pairs: Integers  # Each row has a point of a and c, and the point of b that goes with it.
    points: int
    m: int
    n: int
    k: int
    accumulate: bool
    a_pace: int  # The prefetch of the next point's a moves on by this many floats at each step.
    b_pace: int


_Place = tuple[Integers, int, Floats]  # a row of the `pairs`, a column, and spare memory


@cache
def _pairs(of_b: Sequence[int]) -> Table:
    """Orders the points so that those which share a matrix of b are adjacent. A last row is a spare."""
    order = np.argsort(of_b, kind="stable")
    return np.array([*((point, of_b[point]) for point in order), (len(of_b), of_b[-1] + 1)], np.int64)


@cache
def _multiplier(transposed: bool) -> Kernel[_Product]:
    """Returns the kernel for one layout of a. Its steps are constants, so one register addresses a tile."""
    row_step, depth_step = (1, STRIP) if transposed else (STRIP, 1)

    def sweep(blank: Block, p: _Product, place: _Place, top: int, tiles: int) -> None:
        """Computes `tiles` tiles shaped like `blank` of a[top:] b[:, j:]. Extra rows go to `spare`."""
        pair, j, spare = place
        a, b = p.a.values + pair[0] * p.a.point_step, p.b.values + pair[1] * p.b.point_step
        c, height = p.c.values + (pair[0] * p.c.point_step + j), rows_of(blank)
        steps_before = (j // TILE_COLUMNS * p.m + top) // TILE_ROWS * p.k
        next_a = p.a.values + (pair[2] * p.a.point_step + steps_before * p.a_pace)
        next_b = p.b.values + (pair[3] * p.b.point_step + steps_before * p.b_pace)
        next_c = p.c.values + (pair[2] * p.c.point_step + j)
        for i in range(top, top + tiles * height, height):
            for line in range(0, width(blank), LINE):
                prefetch_to_write(spaced(next_c + (i * STRIP + line), STRIP, ALL, height))
            panel, corner = b + j, a + i * row_step
            for near in range(0, p.k, _LONGEST_SUM):
                tile, far = zeros_like(blank), min(near + _LONGEST_SUM, p.k)
                for start in range(near, far, _LONGEST_SUM if transposed else STRIP):
                    tile, (panel, _, _), (next_a, _, _), (next_b, _, _) = multiply_tile(
                        tile,
                        (spaced(corner, row_step, ALL, height), depth_step),
                        (panel, STRIP, 0),
                        0,
                        min(_LONGEST_SUM if transposed else STRIP, far - start),
                        fetch_one=(next_a, p.a_pace, 0),
                        fetch_two=(next_b, p.b_pace, 0),
                        always_fetch_one=True,
                    )
                    corner += _LONGEST_SUM * STRIP if transposed else p.a.strip_step
                out = bounded(c + i * STRIP, STRIP, 0, p.m - i, spare, height)
                store(out, ALL, add_stored(out, ALL, tile) if near or p.accumulate else tile)

    cover = covering(outline(specialised(sweep, transposed)))

    def multiply(p: _Product, task: int, scratch: Floats) -> None:
        for point in range(p.points):
            for j in range(0, p.n, TILE_COLUMNS):
                cover(p, (p.pairs + 2 * point, j, scratch), 0, p.m, p.n - j)

    return Kernel(specialised(multiply, transposed))


def multiply(
    a: Domain,
    b: Domain,
    c: Domain,
    points: Sequence[int],
    mnk: tuple[int, int, int],
    *,
    add: bool = False,
    transposed: bool = False,
) -> Launch:
    """Plans c(m, n) = a(m, k) b(k, n) at each point, or with `add` adds the product to c.

    `points` gives the point of b for each point of a and c. b and c must be one strip wide. If `transposed`,
    a is stored as (k, m), and must be one strip wide too.
    """
    m, n, k = mnk
    steps = ceil_div(m, TILE_ROWS) * ceil_div(n, TILE_COLUMNS) * k
    a_floats = k * STRIP if transposed else (k - 1) // STRIP * a.strip_step + m * STRIP
    paces = min(ceil_div(a_floats, steps), FASTEST_PACE), min(ceil_div(k * STRIP, steps), 2 * FASTEST_PACE)
    arguments = _Product(a, b, c, _pairs(points), len(points), m, n, k, add, *paces)
    return _multiplier(transposed).launch(arguments, 1)
