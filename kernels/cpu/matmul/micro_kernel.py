"""The micro-kernel: the innermost loop of the matrix products, which adds up one register tile.

The products around it differ in how they lay out their operands, what they prefetch and how they store the
tile. They describe their memory as `Walk`s: pairs of a start and either a stride or a table of offsets. The
types of the arguments select the code, so the choice costs nothing at run time.
"""

from ..runtime.compiler import macro
from ..simd.blocks import Block, width
from ..simd.load_store import ALL, broadcast, load, store
from ..simd.pointers import Floats, Walk, prefetch_along, stepped
from ..simd.target import LANES


@macro
def multiply_tile(
    tile: Block,
    a: Walk,
    b: Walk,
    depth: int,
    readable: int = ALL,
    pack_to: Floats = None,
    fetch: tuple[Walk, ...] = (),
    fetch_if_wide: tuple[Walk, ...] = (),
) -> Block:
    """Returns tile + a(rows, depth) b(depth, columns), where the tile's shape gives the rows and columns.

    Step k of `a` points to column k in each of its rows. Step k of `b` points to its row k, of which only the
    first `readable` floats are loaded. If `pack_to` is given, the rows of b are copied there without gaps.

    Each step prefetches one cache line from every walk in `fetch`. That costs nothing among the FMAs, while a
    burst of prefetches would stall the core. A tile that is one vector wide is limited by its loads rather
    than by its FMAs, so it leaves out the walks in `fetch_if_wide`.
    """
    for k in range(depth):
        prefetch_along(fetch, k)
        if width(tile) > LANES:
            prefetch_along(fetch_if_wide, k)
        row = load(stepped(b, k), readable, tile)
        if pack_to is not None:
            store(pack_to + k * width(tile), ALL, row)
        tile += broadcast(stepped(a, k)) * row
    return tile
