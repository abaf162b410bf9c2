"""Lays out arrays in the Winograd or FFT domain, and multiplies their matrices at each point.

An array is (points, strips, rows, pitch). Channels are cut into strips, so that the part of a matrix that one
product needs is contiguous. Nothing is packed, and the next point's matrices are fetched during the product.
"""

from typing import NamedTuple

from ..matmul.micro_kernel import multiply_tile
from ..matmul.tile_shapes import covering
from ..runtime.compiler import Kernel, Launch, outline
from ..runtime.memory import Array, ceil_div, round_up
from ..simd.blocks import Block, rows_of, width, zeros_like
from ..simd.load_store import ALL, add_stored, store
from ..simd.pointers import Floats, prefetch_to_write, spaced
from ..simd.target import LANES, LINE, TILE_COLUMNS, TILE_ROWS

STRIP = 4 * LANES  # A strip has this many channels.
_LONGEST_SUM = 256  # A longer sum rounds too much in float32, so it is added up in parts.


class Domain(NamedTuple):
    """Row i of strip s, at point p, starts at values[p × point_step + s × strip_step + i × pitch]."""

    values: Floats
    point_step: int
    strip_step: int
    pitch: int

    def strip(self, index: int) -> "Domain":
        return self._replace(values=self.values[index * self.strip_step :])

    def from_row(self, index: int) -> "Domain":
        return self._replace(values=self.values[index * self.pitch :])


def _steps(rows: int, channels: int) -> tuple[int, int, int]:
    """Returns the point_step, strip_step and pitch of a `Domain`.

    Points lie an odd number of cache lines apart, so that those of one tile fall into different cache sets.
    """
    pitch = min(round_up(channels, LINE), STRIP)
    return (ceil_div(channels, STRIP) * rows * pitch // LINE | 1) * LINE, rows * pitch, pitch


def domain_size(points: int, rows: int, channels: int) -> int:
    return points * _steps(rows, channels)[0]


def domain_in(memory: Array, rows: int, channels: int) -> Domain:
    return Domain(memory, *_steps(rows, channels))


class _Product(NamedTuple):
    a: Domain
    b: Domain
    c: Domain
    points: int
    m: int
    n: int
    k: int
    accumulate: bool
    row_step: int  # This step and the next two describe a, which may be transposed.
    depth_step: int
    strip_step: int  # a moves on by this much for each STRIP of the depth.
    a_pace: int  # The prefetch of the next point's a moves on by this many floats at each step.
    b_pace: int


@outline
def _sweep(blank: Block, p: _Product, place: tuple[int, int], top: int, tiles: int) -> None:
    """Computes `tiles` tiles shaped like `blank` of a[top:] b[:, j:], where `place` is (point, j)."""
    point, j = place
    a, b = p.a.values + point * p.a.point_step, p.b.values + point * p.b.point_step
    c, height = p.c.values + (point * p.c.point_step + j), rows_of(blank)
    steps_before = (j // TILE_COLUMNS * p.m + top) // TILE_ROWS * p.k
    next_a = a + (p.a.point_step + steps_before * p.a_pace)
    next_b = b + (p.b.point_step + steps_before * p.b_pace)
    for i in range(top, top + tiles * height, height):
        rows = spaced(a + i * p.row_step, p.row_step, p.m - i, height)
        out = spaced(c + i * p.c.pitch, p.c.pitch, p.m - i, height)
        for line in range(0, width(blank), LINE):
            prefetch_to_write(out + (p.c.point_step + line))
        panel, tile, first = b + j, zeros_like(blank), not p.accumulate
        for start in range(0, p.k, STRIP):
            tile, (panel, _, _), (next_a, _, _), (next_b, _, _) = multiply_tile(
                tile,
                (rows, p.depth_step, start // STRIP * p.strip_step),
                (panel, p.b.pitch, 0),
                0,
                min(STRIP, p.k - start),
                fetch_one=(next_a, p.a_pace, 0),
                fetch_two=(next_b, p.b_pace, 0),
                always_fetch_one=True,
            )
            if start + STRIP >= p.k or (start + STRIP) % _LONGEST_SUM == 0:
                store(out, ALL, tile if first else add_stored(out, ALL, tile))
                tile, first = zeros_like(blank), False


_cover = covering(_sweep)


@Kernel
def _multiply(p: _Product, task: int, scratch: Floats) -> None:
    for point in range(p.points):
        for j in range(0, p.n, TILE_COLUMNS):
            _cover(p, (point, j), 0, p.m, p.n - j)


def multiply(
    a: Domain,
    b: Domain,
    c: Domain,
    points: int,
    mnk: tuple[int, int, int],
    *,
    add: bool = False,
    transposed: bool = False,
) -> Launch:
    """Plans c(m, n) = a(m, k) b(k, n) at each point, or with `add` adds the product to c.

    b and c must be one strip wide. If `transposed`, a is stored as (k, m), and must be one strip wide too.
    """
    m, n, k = mnk
    steps = ceil_div(m, TILE_ROWS) * ceil_div(n, TILE_COLUMNS) * k
    if transposed:
        walk, a_floats = (1, a.pitch, STRIP * a.pitch), k * a.pitch
    else:
        walk, a_floats = (a.pitch, 1, a.strip_step), (k - 1) // STRIP * a.strip_step + m * a.pitch
    paces = min(ceil_div(a_floats, steps), LINE), min(ceil_div(k * b.pitch, steps), 2 * LINE)
    return _multiply.launch(_Product(a, b, c, points, m, n, k, add, *walk, *paces), 1)
