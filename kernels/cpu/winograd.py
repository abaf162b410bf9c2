"""Winograd convolution, for square filters at stride 1. For each m × m tile of the result,

    y = Aᵀ [Σ_c (Bᵀ x B) ⊙ (G w Gᵀ)] A

where the sum over channels is one matrix product for each of the n × n points, and n = m + r − 1.

dx is the same convolution of dy with the flipped filters. dw is the derivative of that convolution's dot
product with x, so the two gradients share the transform of dy. Work goes in chunks of tiles, or in slabs of
filters where those are the larger, so that what is in Winograd's domain stays in the cache.
"""

from dataclasses import dataclass
from functools import cache
from math import prod
from typing import NamedTuple

import numpy as np

from ..problems import Conv, Pair
from .compiler import Launch
from .memory import Array, Workspace, ceil_div, round_up, steps
from .plan import Stage
from .product import matmul, side_by_side
from .simd import Matrix
from .sink import Sink
from .target import LANES, LINE, TILE_ROWS
from .transforms import STRIP, Collect, Points, Spread, Tiling, collector, spreader

# By n, and with infinity as the last. Points near ±1 round least; past n = 8 float32 loses too many digits.
_POINTS = {6: (0, 0.625, -0.625, 1.5, -1.5), 8: (0, 1, -1, 2, -2, 0.5, -0.5)}
_RESULT_TILES = {3: (4, 6), 5: (4,), 7: (2,)}  # by the filter's size

_CACHED = 1 << 21  # floats in a chunk or a slab: a fair share of an L3 cache
_FEW_TILES = 256  # with fewer in a chunk, fetching the filters again would cost more than it saves

# Costs, in the time of one vector FMA, for one vector in Winograd's domain.
_MAP_COST = 20
_FILTER_COST = 25


class _Matrices(NamedTuple):
    a: Matrix  # (n, m)
    g: Matrix  # (n, r)
    bt: Matrix  # (n, n)


@cache
def _matrices(m: int, r: int) -> _Matrices:
    """Toom–Cook: A and G evaluate polynomials at the points, and B interpolates their product."""
    points = _POINTS[m + r - 1]
    others = [[q for q in points if q != p] for p in points]
    scales = [1 / prod(p - q for q in rest) for p, rest in zip(points, others, strict=True)]

    def powers(count: int, scales: list[float]) -> Matrix:
        rows = [tuple(scale * p**i for i in range(count)) for p, scale in zip(points, scales, strict=True)]
        return (*rows, (0,) * (count - 1) + (1,))

    bt = [(*np.poly(rest)[::-1].tolist(), 0) for rest in others] + [tuple(np.poly(points)[::-1].tolist())]
    return _Matrices(powers(m, [1] * len(points)), powers(r, scales), tuple(bt))


def _transposed(matrix: Matrix) -> Matrix:
    return tuple(zip(*matrix, strict=True))


def variants(space: Workspace, conv: Conv) -> list["Winograd"]:
    r, s = conv.window.kernel
    if r != s or conv.groups != 1 or conv.window.stride != (1, 1) or conv.window.dilation != (1, 1):
        return []
    return [Winograd(space, conv, m, r) for m in _RESULT_TILES.get(r, ())]


@dataclass(frozen=True)
class Winograd:
    """F(m × m, r × r), over maps (n, h, w, channels) and weights (r, r, c, k)."""

    space: Workspace
    conv: Conv
    m: int
    r: int

    @property
    def name(self) -> str:
        return f"Winograd F({self.m},{self.r})"

    @property
    def points(self) -> int:
        return (self.m + self.r - 1) ** 2

    def cost(self, *, backward: bool) -> float:
        """In the time of one vector FMA."""
        c, k = self.conv.c, self.conv.k
        tiles = self.conv.n * prod(self._grid((self.conv.x_shape if backward else self.conv.y_shape)[2:]))
        c_vectors, k_vectors = ceil_div(c, LANES), ceil_div(k, LANES)
        rows = round_up(tiles, TILE_ROWS) + _FILTER_COST
        cost = rows * c * k_vectors + tiles * (c_vectors + k_vectors) * _MAP_COST
        if backward:
            cost += rows * k * c_vectors + tiles * c_vectors * _MAP_COST
        return self.points * cost

    def forward(self, x: Array, w: Array, y: Sink) -> list[Stage]:
        a, g, bt = _matrices(self.m, self.r)
        (_, _, c, k), grid = w.shape, self._grid(y.values.shape[1:3])
        chunks, slabs = self._cut(len(x) * prod(grid), c + k, k, c)
        stages: list[Stage] = []
        for chunk in chunks:
            v, sums = self._domain("inputs", len(chunk), c), self._domain("sums", len(chunk), k)
            spreading = [self._spread(bt, x, grid, self.conv.window.pad, chunk, v)]
            for slab in slabs:
                filters = w[..., slab].transpose(2, 0, 1, 3)  # a map of one tile for each channel
                u = self._domain("filters", c, filters.shape[3])
                if chunk is chunks[0]:
                    spreading.append(self._spread(g, filters, (1, 1), (0, 0), range(c), u))
                stages += [spreading, *matmul(self.space, v, u, Sink(sums[..., slab]))]
                spreading = []
            stages.append([self._collect(_transposed(a), sums, y, grid, chunk)])
        return stages

    def backward(self, x: Array, w: Array, dy: Array, dx: Sink, dw: Sink) -> list[Stage]:
        """Filters are read before their gradient is delivered, so `dw` may be an update of w itself."""
        a, g, bt = _matrices(self.m, self.r)
        (_, _, c, k), grid = w.shape, self._grid(x.shape[1:3])
        top, left = (self.r - 1 - pad for pad in self.conv.window.pad)
        flipped, dflipped = (each[::-1, ::-1].transpose(2, 0, 1, 3) for each in (w, dw.values))
        chunks, slabs = self._cut(len(x) * prod(grid), 2 * c + k, c, k)
        stages: list[Stage] = []
        for chunk in chunks:
            v = self._domain("inputs", len(chunk), k)
            sums, xs = self._domain("sums", len(chunk), c), self._domain("x", len(chunk), c)
            spreading = [
                self._spread(bt, dy, grid, (top, left), chunk, v),
                self._spread(a, x, grid, (0, 0), chunk, xs),
            ]
            for slab in slabs:
                channels = range(c)[slab]
                u, du = self._domain("filters", len(channels), k), self._domain("dw", len(channels), k)
                if chunk is chunks[0]:
                    spreading.append(self._spread(g, flipped, (1, 1), (0, 0), channels, u))
                data = matmul(self.space, v, u.mT, Sink(sums[..., slab]))
                weights = matmul(
                    self.space, xs[..., slab].mT, v, Sink(du, beta=float(chunk is not chunks[0]))
                )
                stages += [spreading, *side_by_side([data, weights])]
                spreading = []
                if chunk is chunks[-1]:
                    spreading.append(
                        self._collect(_transposed(g), du, dw._replace(values=dflipped), (1, 1), channels)
                    )
            stages.append([*spreading, self._collect(_transposed(a), sums, dx, grid, chunk)])
        return stages

    def _grid(self, size: tuple[int, ...]) -> Pair:
        return ceil_div(size[0], self.m), ceil_div(size[1], self.m)

    def _cut(
        self, tiles: int, per_tile: int, channels: int, per_channel: int
    ) -> tuple[list[range], list[slice]]:
        """Chunks of the tiles, and slabs of the filters' channels. One of the two is always whole."""
        room = _CACHED * max(self.space.threads // 4, 1) // self.points
        fewest = _FEW_TILES if channels * per_channel > room / 2 else _FEW_TILES // 4
        count = max(tiles // max(room // per_tile, fewest), 1)
        each = round_up(ceil_div(tiles, count), TILE_ROWS)
        chunks = [range(start, min(start + each, tiles)) for start in range(0, tiles, each)]
        slab = channels if len(chunks) > 1 else max(room // 2 // per_channel // STRIP, 1) * STRIP
        return chunks, [slice(start, start + slab) for start in range(0, channels, slab)]

    def _domain(self, role: str, tiles: int, channels: int) -> Array:
        """(points, tiles, channels), with room for whole vectors. Points are an odd number of lines apart, so
        that those of one tile fall into different cache sets."""
        pitch = round_up(channels, LINE)
        planes = self.space.temporary(f"winograd {role}", (self.points, (tiles * pitch // LINE | 1) * LINE))
        return planes[:, : tiles * pitch].reshape(self.points, tiles, pitch)[..., :channels]

    def _spread(self, matrix: Matrix, maps: Array, grid: Pair, pad: Pair, tiles: range, out: Array) -> Launch:
        tiling, points, tasks = self._arguments(maps, grid, pad, tiles, out)
        return spreader(matrix).launch(Spread(maps, tiling, points), tasks)

    def _collect(self, matrix: Matrix, sums: Array, maps: Sink, grid: Pair, tiles: range) -> Launch:
        tiling, points, tasks = self._arguments(maps.values, grid, (0, 0), tiles, sums)
        return collector(matrix).launch(Collect(maps, tiling, points), tasks)

    def _arguments(
        self, maps: Array, grid: Pair, pad: Pair, tiles: range, domain: Array
    ) -> tuple[Tiling, Points, int]:
        (_, h, w, channels), (image_step, row_step, pixel_step, _) = maps.shape, steps(maps)
        point_step, tile_step, _ = steps(domain)
        each = self.space.share(len(tiles), self.points * ceil_div(channels, LANES) * _MAP_COST)
        tiling = Tiling(h, w, channels, image_step, row_step, pixel_step, self.m, *pad, *grid)
        return (
            tiling,
            Points(domain, point_step, tile_step, tiles.start, len(tiles), each),
            ceil_div(len(tiles), each),
        )
