"""Winograd's F(m × m, r × r) as a `Basis`. A tile t becomes M t Mᵀ, where M depends on its role."""

from dataclasses import dataclass
from functools import cache, cached_property
from math import isqrt

import numpy as np

from ...problems import Pair
from ...toom_cook import Matrix, transforms, transposed
from ..runtime.compiler import Kernel, Launch, macro, specialised
from ..runtime.sink import emit_pixels
from ..simd.blocks import full
from ..simd.linear_maps import linear_map
from ..simd.load_store import ALL, load, store
from ..simd.pointers import Floats, bounded, prefetch, prefetch_to_write, present, spaced
from ..simd.target import LANES, LINE
from .transform_basis import Collect, Role, Spread, corner_of, deliver
from .transform_product import STRIP

# These are the finite points that round least for each n = m + r − 1. Past n = 8, too many digits are lost.
_POINTS = {
    4: (0, 1, -1),
    5: (0.375, -0.375, 1.25, -1.25),
    6: (0, 0.625, -0.625, 1.5, -1.5),
    7: (0.25, -0.25, 0.875, -0.875, 1.75, -1.75),
    8: (0, 1, -1, 2, -2, 0.5, -0.5),
}
# Each filter size r offers these tile sizes m.
_TILES = {2: (5,), 3: (2, 4, 5, 6), 4: (5,), 5: (2, 4), 7: (2,)}


@dataclass(frozen=True)
class Winograd:
    m: int
    r: int
    stride: int = 1

    @property
    def name(self) -> str:
        return f"Winograd F({self.m},{self.r})" + (f" at stride {self.stride}" if self.stride > 1 else "")

    @property
    def points(self) -> int:
        return ((self.m - 1) * self.stride + self.r) ** 2

    @cached_property
    def filter_points(self) -> tuple[int, ...]:
        rows = len(_matrices(self)[Role.FILTER])
        along = [min(i, rows - 1) for i in range(isqrt(self.points))]  # The last row serves all the rest.
        return tuple(i * rows + j for i in along for j in along)

    @property
    def taps(self) -> int:
        return self.r**2

    @property
    def costs(self) -> tuple[float, float]:
        return 11, 8 if LANES > 8 else 6

    def tile(self, source: Pair, pad: Pair, result: Pair) -> Pair:
        return self.m, self.m

    def spread(self, role: Role, arguments: Spread) -> Launch:
        return _spreader(_matrices(self)[role]).launch(arguments, 1)

    def collect(self, role: Role, arguments: Collect) -> Launch:
        matrix = transposed(_matrices(self)[role])
        return _collector(matrix, arguments.pooled.size > 1).launch(arguments, 1)


def bases(kernel: Pair) -> list[Winograd]:
    r, s = kernel
    return [Winograd(m, r) for m in _TILES.get(r, ())] if r == s else []


def strided_bases(kernel: Pair, stride: Pair) -> list[Winograd]:
    """Returns the bases that read a strided layer's maps where they lie. They serve only the forward pass."""
    return [Winograd(4, 3, stride=2)] if (kernel, stride) == ((3, 3), (2, 2)) else []


@cache
def _matrices(basis: Winograd) -> dict[Role, Matrix]:
    m, r = basis.m, basis.r
    if basis.stride == 1:
        matrices = transforms(m, r, _POINTS[m + r - 1])
        return {Role.WINDOW: matrices.window, Role.FILTER: matrices.filter, Role.TILE: matrices.tile}
    # The outer taps meet only the even pixels, which is F(m, 2). The middle tap meets the m odd pixels, and
    # each of those is a point as it stands. So 2m + 1 products give m results, in place of 3m.
    outer = transforms(m, 2, _POINTS[m + 1])
    window, filters = np.zeros((2 * m + 1, 2 * m + 1)), np.zeros((m + 2, 3))
    window[: m + 1, ::2], window[m + 1 :, 1::2] = outer.window, np.eye(m)
    filters[:-1, ::2], filters[-1, 1] = outer.filter, 1
    arrays = {Role.WINDOW: window, Role.FILTER: filters, Role.TILE: np.vstack([outer.tile, np.eye(m)])}
    return {role: tuple(map(tuple, array.tolist())) for role, array in arrays.items()}


@cache
def _spreader(matrix: Matrix) -> Kernel[Spread]:
    """Returns the kernel that takes each tile t of some maps to the points M t Mᵀ, for the matrix M."""
    n, size, transform = len(matrix), len(matrix[0]), linear_map(matrix)

    def spread(p: Spread, task: int, scratch: Floats) -> None:
        tiling, domain, blank = p.tiling, p.domain, full(1, 1, 0)
        zeros, half = scratch, scratch + STRIP  # half(n, size, STRIP) = M tile
        for c in range(0, STRIP, LANES):
            store(zeros + c, ALL, blank)
        for strip in range(0, tiling.channels, STRIP):
            count, out = (
                min(STRIP, tiling.channels - strip),
                domain.values + strip // STRIP * domain.strip_step,
            )
            for tile in range(tiling.tiles):
                y, x, corner = corner_of(tiling, tile)
                ahead = corner_of(tiling, tile + 1)[2] - corner
                for j in range(size):
                    end = tiling.h - y if 0 <= x + j < tiling.w else 0
                    top = p.maps + (corner + j * tiling.pixel_step + strip)
                    column = bounded(top, tiling.row_step, -y, end, zeros, size)
                    for c in range(0, count, LANES):
                        if c % LINE == 0:
                            prefetch(column + (c + ahead))
                        result = transform(load(column + c, count - c, blank))
                        store(spaced(half + (j * STRIP + c), size * STRIP, ALL, n), ALL, result)
                for i in range(n):
                    row = spaced(out + (i * n * domain.point_step + tile * STRIP), domain.point_step, ALL, n)
                    for c in range(0, count, LANES):
                        if c % LINE == 0:
                            prefetch_to_write(row + (c + STRIP))
                        values = load(spaced(half + (i * size * STRIP + c), STRIP, ALL, size), ALL, blank)
                        store(row + c, ALL, transform(values))

    return Kernel(specialised(spread, matrix))


@cache
def _collector(matrix: Matrix, pools: bool) -> Kernel[Collect]:
    """Returns the kernel that takes the points p of each tile to the pixels M p Mᵀ, and stores those."""
    size, n, transform = len(matrix), len(matrix[0]), linear_map(matrix)

    def pool(p: Collect, tile: int, half: Floats, pixels: Floats) -> None:
        for i in range(size):
            for c in range(0, p.tiling.channels, LANES):
                values = load(spaced(half + (i * n * STRIP + c), STRIP, ALL, n), ALL, full(1, 1, 0))
                store(spaced(pixels + (i * size * STRIP + c), STRIP, ALL, size), ALL, transform(values))
        deliver(p, pixels, size, tile)

    def store_rows(p: Collect, tile: int, half: Floats, spare: Floats) -> None:
        tiling, sink = p.tiling, p.maps
        y, x, corner = corner_of(tiling, tile)
        ahead, step = corner_of(tiling, tile + 1)[2] - corner, tiling.pixel_step
        for i in range(min(size, tiling.h - y)):
            for c in range(0, tiling.channels, LANES):
                at = corner + i * tiling.row_step + c
                if c % LINE == 0:
                    prefetch_to_write(spaced(sink.values + (at + ahead), step, ALL, size))
                    if present(sink.mask):
                        prefetch(spaced(sink.mask + (at + ahead), step, ALL, size))
                row = transform(load(spaced(half + (i * n * STRIP + c), STRIP, ALL, n), ALL, full(1, 1, 0)))
                if x + size <= tiling.w and c + LANES <= tiling.channels:
                    emit_pixels(sink, row, at, step, ALL, c, ALL, spare)
                else:
                    emit_pixels(sink, row, at, step, tiling.w - x, c, tiling.channels - c, spare)

    finish = macro(pool if pools else store_rows)

    def collect(p: Collect, task: int, scratch: Floats) -> None:
        domain, blank = p.domain, full(1, 1, 0)
        half = scratch + size * size * STRIP  # half(size, n, STRIP) = M points
        for tile in range(p.tiling.tiles):
            for j in range(n):
                first = domain.values + (j * domain.point_step + tile * STRIP)
                column = spaced(first, n * domain.point_step, ALL, n)
                for c in range(0, p.tiling.channels, LANES):
                    if c % LINE == 0:
                        prefetch(column + (c + STRIP))
                    result = transform(load(column + c, ALL, blank))
                    store(spaced(half + (j * STRIP + c), n * STRIP, ALL, size), ALL, result)
            finish(p, tile, half, scratch)

    return Kernel(specialised(collect, (matrix, pools)))
