"""Kernels that take square tiles of maps to Winograd's domain and back: tile ← M tile Mᵀ for a constant M.

Lanes run over channels. In Winograd's domain an array is (points, tiles, channels), so that each point is
one matrix of a batched product.
"""

import zlib
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from .compiler import Kernel, inline
from .pointers import Floats, bounded, prefetch, spaced
from .simd import ALL, Matrix, full, linear_map, load, store, width
from .sink import Sink, anticipate, emit
from .target import LANES, TILE_VECTORS

STRIP = 64  # channels that are transformed together; a tile of them stays in the L1 cache


class Tiling(NamedTuple):
    """Tile (image, i, j) has its corner at pixel (i × stride − top, j × stride − left)."""

    h: int
    w: int
    channels: int
    image_step: int
    row_step: int
    pixel_step: int
    stride: int
    top: int
    left: int
    down: int
    across: int


class Points(NamedTuple):
    """Tiles [first, first + tiles), in Winograd's domain."""

    values: Floats
    point_step: int
    tile_step: int
    first: int
    tiles: int
    tiles_per_task: int


class Spread(NamedTuple):
    maps: Floats
    tiling: Tiling
    points: Points


class Collect(NamedTuple):
    maps: Sink
    tiling: Tiling
    points: Points


@inline
def _corner(tiling: Tiling, tile: int) -> tuple[int, int, int]:
    """A tile's first row and column, and their offset."""
    row, j = divmod(tile, tiling.across)
    image, i = divmod(row, tiling.down)
    y, x = i * tiling.stride - tiling.top, j * tiling.stride - tiling.left
    return y, x, image * tiling.image_step + y * tiling.row_step + x * tiling.pixel_step


@cache
def spreader(matrix: Matrix) -> Kernel[Spread]:
    """points(n × n) ← M tile(size × size) Mᵀ. Pixels outside the map count as zeros."""
    n, size, transform = len(matrix), len(matrix[0]), linear_map(matrix)

    def spread(p: Spread, task: int, scratch: Floats) -> None:
        tiling, points, blank = p.tiling, p.points, full(1, 1, 0)
        nothing, half = scratch, scratch + STRIP  # half(n, size, STRIP) = M tile
        for c in range(0, STRIP, LANES):
            store(nothing + c, ALL, blank)
        for tile in range(
            task * points.tiles_per_task, min((task + 1) * points.tiles_per_task, points.tiles)
        ):
            y, x, corner = _corner(tiling, points.first + tile)
            next_corner = _corner(tiling, points.first + tile + 1)[2]
            for strip in range(0, tiling.channels, STRIP):
                count = min(STRIP, tiling.channels - strip)
                ahead = STRIP if strip + STRIP < tiling.channels else next_corner - corner - strip
                for j in range(size):
                    end = tiling.h - y if 0 <= x + j < tiling.w else 0
                    top = p.maps + (corner + j * tiling.pixel_step + strip)
                    column = bounded(top, tiling.row_step, -y, end, nothing, size)
                    for c in range(0, count, LANES):
                        prefetch(column + (c + ahead))
                        result = transform(load(column + c, count - c, blank))
                        store(spaced(half + (j * STRIP + c), size * STRIP, ALL, n), ALL, result)
                for i in range(n):
                    first = points.values + (i * n * points.point_step + tile * points.tile_step + strip)
                    row = spaced(first, points.point_step, ALL, n)
                    for c in range(0, count, LANES):
                        prefetch(row + (c + STRIP))
                        values = load(spaced(half + (i * size * STRIP + c), STRIP, ALL, size), ALL, blank)
                        store(row + c, ALL, transform(values))

    return Kernel(_named(spread, matrix))


@cache
def collector(matrix: Matrix) -> Kernel[Collect]:
    """tile(size × size) ← M points(n × n) Mᵀ. Pixels past the end of the map are dropped."""
    size, n, transform = len(matrix), len(matrix[0]), linear_map(matrix)

    def collect(p: Collect, task: int, scratch: Floats) -> None:
        tiling, points, blank, wide = p.tiling, p.points, full(1, 1, 0), full(1, TILE_VECTORS, 0)
        pixels, half = scratch, scratch + size * STRIP  # half(size, n, STRIP) = M points
        for tile in range(
            task * points.tiles_per_task, min((task + 1) * points.tiles_per_task, points.tiles)
        ):
            y, x, corner = _corner(tiling, points.first + tile)
            next_corner = _corner(tiling, points.first + tile + 1)[2]
            for strip in range(0, tiling.channels, STRIP):
                count = min(STRIP, tiling.channels - strip)
                ahead = STRIP if strip + STRIP < tiling.channels else next_corner - corner - strip
                for j in range(n):
                    first = points.values + (j * points.point_step + tile * points.tile_step + strip)
                    column = spaced(first, n * points.point_step, ALL, n)
                    for c in range(0, count, LANES):
                        prefetch(column + (c + STRIP))
                        result = transform(load(column + c, count - c, blank))
                        store(spaced(half + (j * STRIP + c), n * STRIP, ALL, size), ALL, result)
                for i in range(min(size, tiling.h - y)):
                    for c in range(0, count, LANES):
                        values = load(spaced(half + (i * n * STRIP + c), STRIP, ALL, n), ALL, blank)
                        store(spaced(pixels + c, STRIP, ALL, size), ALL, transform(values))
                    for j in range(min(size, tiling.w - x)):
                        at = corner + i * tiling.row_step + j * tiling.pixel_step + strip
                        for c in range(0, count, width(wide)):
                            anticipate(p.maps, at + c + ahead)
                            pixel = load(pixels + (j * STRIP + c), count - c, wide)
                            emit(p.maps, pixel, at + c, strip + c, count - c)

    return Kernel(_named(collect, matrix))


def _named(function: Callable[..., None], matrix: Matrix) -> Callable[..., None]:
    """Compiled code goes by its function's name, so each matrix needs another."""
    function.__name__ = function.__qualname__ = f"{function.__name__}_{zlib.crc32(repr(matrix).encode()):08x}"
    return function
