"""Winograd's transforms, between an NHWC image and planes (entry of a tile, tile, channel).

One thread transforms one channel of one tile. Filters are an image of one tile with c × k channels.
"""

from collections.abc import Callable
from typing import Any

from ..cook_toom import Transform, matrix
from ..launch import Pointer
from ..operands import Matrix, Output, Tiling
from .common import item_index, split, split_pixel, writer
from .intrinsics import access, device, linear_map, registers, store, unrolled, within

load_if = access(1).load_if


def _two_sided(transform: Transform, m: int, r: int) -> tuple[Any, int, int]:
    """apply(result, tile), which gives T tile Tᵀ, and the sides of the tile and the result."""
    rows = matrix(transform, m, r)
    before, after, multiply = len(rows[0]), len(rows), linear_map(rows)
    words = after * before

    @device
    def apply(result: Pointer, tile: Pointer) -> None:
        half = registers(words)  # (after, before)
        for j in unrolled(before):
            multiply(half + j, tile + j, before)
        for i in unrolled(after):
            multiply(result + i * after, half + i * before, 1)

    return apply, before, after


def _placer(side: int) -> Any:
    @device
    def place(state: tuple[Tiling, int], entry: int) -> tuple[bool, int, int]:
        """Whether an entry of this thread's tile is inside the image, its index there, and its channel."""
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
