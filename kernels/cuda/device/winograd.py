"""The kernels of Winograd's transforms, which go between an NHWC image and planes.

There is one plane for each entry of a transformed tile, and each plane is a matrix (tiles, channels). One
thread transforms one channel of one tile. Filters are treated as an image of one tile with c × k channels.
"""

from collections.abc import Callable
from typing import Any

from ... import toom_cook
from ..catalogue import Transform
from ..launch import Pointer
from ..operands import Matrix, Output, Tiling
from .common import item_index, split, split_pixel, writer
from .intrinsics import access, device, linear_map, registers, store, unrolled, within

load_if = access(1).load_if


# These are the finite interpolation points for each side of a window. Reciprocal pairs keep rounding low.
_POINTS = {4: (0, 1, -1), 6: (0, 1, -1, 0.5, -2), 8: (0, 1, -1, 0.5, -0.5, 2, -2)}


def _matrix(transform: Transform, m: int, r: int) -> toom_cook.Matrix:
    """Returns the matrix T with which this transform takes a tile t to T t Tᵀ."""
    x, w, dy = toom_cook.transforms(m, r, _POINTS[m + r - 1])
    return {"x": x, "w": w, "dy": dy, "y": toom_cook.transposed(dy), "dw": toom_cook.transposed(w)}[transform]


def _two_sided(transform: Transform, m: int, r: int) -> tuple[Any, int, int]:
    """Returns a device function that sets result = T tile Tᵀ, then the sides of the tile and the result."""
    rows = _matrix(transform, m, r)
    before, after, multiply = len(rows[0]), len(rows), linear_map(rows)
    words = after * before

    @device
    def apply(result: Pointer, tile: Pointer) -> None:
        half = registers(words)  # This holds T tile, of shape (after, before).
        for j in unrolled(before):
            multiply(half + j, tile + j, before)
        for i in unrolled(after):
            multiply(result + i * after, half + i * before, 1)

    return apply, before, after


def _placer(side: int) -> Any:
    @device
    def place(state: tuple[Tiling, int], entry: int) -> tuple[bool, int, int]:
        """Returns whether an entry of this thread's tile is in the image, its index, and its channel."""
        tiling, pitch = state
        tile, c = split(item_index(), tiling.channels)
        n, y, x = split_pixel(tile, tiling.down, tiling.across)
        top, left = tiling.top + y * tiling.step, tiling.left + x * tiling.step
        down, right = entry // side * tiling.direction, entry % side * tiling.direction
        corner = ((n * tiling.height + top) * tiling.width + left) * pitch + c
        inside = within(top + down, tiling.height) & within(left + right, tiling.width)
        return inside, corner + (down * tiling.width + right) * pitch, c

    return place


def to_planes(transform: Transform, m: int, r: int) -> Callable[..., None]:
    """Returns the kernel that transforms an image into planes. Pixels outside the image count as zeros."""
    apply, before, after = _two_sided(transform, m, r)
    place, entries, planes = _placer(before), before * before, after * after

    def kernel(image: Matrix, out: Pointer, tiling: Tiling) -> None:
        if item_index() < tiling.items:
            tile, result = registers(entries), registers(planes)
            for entry in unrolled(entries):
                inside, index, _ = place((tiling, image.pitch), entry)
                store(tile, entry, load_if(inside, image.data, index))
            apply(result, tile)
            for plane in unrolled(planes):
                out[plane * tiling.items + item_index()] = result[plane]

    return kernel


def from_planes(transform: Transform, m: int, r: int) -> Callable[..., None]:
    """Returns the kernel that transforms planes into an image. Pixels outside the image are dropped."""
    apply, before, after = _two_sided(transform, m, r)
    planes, entries = before * before, after * after
    write = writer(entries, 1, _placer(after))

    def kernel(source: Pointer, out: Output, tiling: Tiling) -> None:
        if item_index() < tiling.items:
            tile, result = registers(planes), registers(entries)
            for plane in unrolled(planes):
                tile[plane] = source[plane * tiling.items + item_index()]
            apply(result, tile)
            write(out, result, (tiling, out.pitch))

    return kernel
