"""The micro-kernel: the innermost loop of the matrix products, which adds up one register tile.

The products around it differ in how they lay out their operands, what they prefetch and how they store the
tile. They describe their memory as `Walk`s, whose types select the code, so the choice costs nothing at run
time.
"""

from ..runtime.compiler import macro
from ..simd.blocks import Block, width
from ..simd.load_store import ALL, broadcast, load, store
from ..simd.pointers import Floats
from ..simd.target import LANES, LINE, TILE_VECTORS
from ..simd.walks import Walk, address, onward, prefetch_lines

ROUND = 1 if TILE_VECTORS > 2 else 2  # A round has this many steps, which make 24 FMAs in a whole tile.
FASTEST_PACE = LINE // ROUND  # `fetch_one` misses no cache line if it moves at most this far at each step.


@macro
def _step(tile: Block, a: Walk, b: Walk, k: int, readable: int, pack_to: Floats) -> Block:
    row = load(address(b, k), readable, tile)
    if pack_to is not None:
        store(pack_to + k * width(tile), ALL, row)
    return tile + broadcast(address(a, k)) * row


@macro
def multiply_tile(
    tile: Block,
    a: Walk,
    b: Walk,
    near: int,
    far: int,
    readable: int = ALL,
    pack_to: Floats = None,
    fetch_one: Walk = None,
    fetch_two: Walk = None,
    always_fetch_one: bool = False,
) -> tuple[Block, Walk, Walk, Walk]:
    """Adds a[:, near:far] b[near:far] to the tile, whose shape gives the number of rows and columns.

    Step k of `a` points to column k in each of its rows. Step k of `b` points to its row k, of which only the
    first `readable` floats are loaded. If `pack_to` is given, the rows of b are copied there without gaps.

    Each round prefetches one cache line along `fetch_one`, and two along `fetch_two`. A table for either has
    an entry for each round. That costs nothing among the FMAs, while a burst of prefetches would stall the
    core. A tile that is one vector wide is limited by its loads and not by its FMAs, so it prefetches
    nothing, or one line if `always_fetch_one` is set.

    Returns the new tile, and then `b`, `fetch_one` and `fetch_two` as they stand after the last step.
    """
    wide = width(tile) > LANES
    for first in range(near, far - ROUND + 1, ROUND):
        if wide or always_fetch_one:
            prefetch_lines(fetch_one, first // ROUND, 1)
        if wide:
            prefetch_lines(fetch_two, first // ROUND, 2)
        for step in range(ROUND):
            tile = _step(tile, a, b, first + step, readable, pack_to)
            a, b, fetch_one, fetch_two = onward(a), onward(b), onward(fetch_one), onward(fetch_two)
    if ROUND > 1 and (far - near) % ROUND:
        tile, b = _step(tile, a, b, far - 1, readable, pack_to), onward(b)
    return tile, b, fetch_one, fetch_two
