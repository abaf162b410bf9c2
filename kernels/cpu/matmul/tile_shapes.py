"""Covers one panel of a product with the shapes of register tile that waste the least work."""

from collections.abc import Callable
from typing import TypeVar

from ..runtime.compiler import inline, macro
from ..simd.blocks import Block, full
from ..simd.target import LANES, TILE_ROWS, TILE_VECTORS

Product = TypeVar("Product")
Panel = TypeVar("Panel")


@inline
def tall_tiles(rows: int) -> tuple[int, int, int]:
    """Returns how many tiles of TILE_ROWS, of 5 and of 4 rows cover `rows` with the least waste."""
    short = -rows % TILE_ROWS
    if 5 * short <= rows:  # A taller tile loads less for each FMA.
        return (rows - 5 * short) // TILE_ROWS, short, 0
    fours = min(short // 2, (rows + 3) // 4)
    fives = short % 2 if rows > 4 * fours else 0
    return max(rows - 4 * fours - 5 * fives, 0) // TILE_ROWS, fives, fours


def covering(
    sweep: Callable[[Block, Product, Panel, int, int], None],
) -> Callable[[Product, Panel, int, int, int], None]:
    """Returns cover(product, panel, top, bottom, columns), which computes rows [top, bottom) for a panel.

    `columns` counts the product's columns from this panel on. `cover` picks the shapes of the tiles, and
    calls sweep(blank, product, panel, top, tiles) to compute `tiles` tiles shaped like `blank`, from row
    `top` down.
    """

    def cover(p: Product, panel: Panel, top: int, bottom: int, columns: int) -> None:
        tiles = (bottom - top + TILE_ROWS - 1) // TILE_ROWS
        if columns > (TILE_VECTORS - 1) * LANES:
            sixes, fives, fours = tall_tiles(bottom - top)
            if sixes:
                sweep(full(TILE_ROWS, TILE_VECTORS, 0), p, panel, top, sixes)
            if fives:
                sweep(full(5, TILE_VECTORS, 0), p, panel, top + sixes * TILE_ROWS, fives)
            if fours:
                sweep(full(4, TILE_VECTORS, 0), p, panel, top + sixes * TILE_ROWS + 5 * fives, fours)
        elif TILE_VECTORS > 3 and columns > 2 * LANES:
            sweep(full(TILE_ROWS, 3, 0), p, panel, top, tiles)
        elif TILE_VECTORS > 2 and columns > LANES:
            sweep(full(TILE_ROWS, 2, 0), p, panel, top, tiles)
        else:
            sweep(full(TILE_ROWS, 1, 0), p, panel, top, tiles)

    return macro(cover)
