"""The cost model of convolution in a transformed domain: how to cut a pass into lanes, and how long it takes.

Costs are in the time of one vector FMA. A cut that needs much memory counts as slower than it is.
"""

from functools import lru_cache
from itertools import product
from typing import Literal, NamedTuple

from ..runtime.memory import TASK_CYCLES, ceil_div, round_up
from ..simd.target import LANES, TILE_ROWS, TILE_VECTORS
from .transform_basis import Basis
from .transform_product import STRIP

# Where a lane finds the transformed filters: it makes each block as it needs it, an earlier stage makes
# them all, or they were made once, from fixed weights.
Filters = Literal["inline", "shared", "prepared"]

_L2 = 1 << 18  # floats that stay near a core
_L3 = 1 << 21  # and those that it can count on in the shared cache
_NEAR, _FAR = 0.25 * LANES, 1.0 * LANES  # to move a vector to or from the shared cache, and memory
_TILE_COST = 3  # to store a vector of a product
_POINT_COST = 48  # the least that one point of one tile was measured to take, however few its channels
_ROOM = 3 << 22  # floats that each thread may use at no charge
_RENT = 0.1  # the share of the time that it is worth to save as much memory as there is room
_KEEPING = _FAR / 6  # for a vector of prepared filters, whose memory no other layer can share
_CHUNKS = tuple(TILE_ROWS * count for count in (1, 2, 4, 6, 8, 12, 16, 32))


class Cut(NamedTuple):
    cost: float
    tile_groups: int
    channel_groups: int
    chunk: int  # tiles
    filters: Filters


@lru_cache(maxsize=4096)
def best_cut(
    basis: Basis, tiles: int, sources: int, results: int, threads: int, backward: bool, fixed: bool
) -> Cut:
    """For a pass from `sources` channels to `results` channels. Weights that are `fixed` may be prepared."""
    splits = {(1, 1)} | {
        (min(threads // each, tiles), each) for each in range(1, min(threads, ceil_div(results, LANES)) + 1)
    }
    modes: tuple[Filters, ...] = ("inline", "prepared" if fixed else "shared")
    cuts = []
    for (tile_groups, channel_groups), filters in product(sorted(splits), modes):
        share = ceil_div(tiles, tile_groups)
        for chunk in sorted({_even(share, most) for most in _CHUNKS}):
            cut = Cut(0, tile_groups, channel_groups, chunk, filters)
            time = _cost(basis, cut, share, sources, results, threads, backward)
            excess = max(_floats(basis, cut, share, sources, results, backward) / (threads * _ROOM) - 1, 0)
            cuts.append(cut._replace(cost=time * (1 + _RENT * excess)))
    return min(cuts)


def _even(tiles: int, most: int) -> int:
    chunks = ceil_div(tiles, most)
    return tiles if chunks == 1 else min(round_up(ceil_div(tiles, chunks), 2), tiles)


def _floats(basis: Basis, cut: Cut, tiles: int, sources: int, results: int, backward: bool) -> int:
    """The memory of all the lanes, if each has so many tiles."""
    maps = cut.channel_groups * cut.chunk * (sources + (2 if backward else 1) * min(results, STRIP))
    summed_gradients = cut.tile_groups if backward and tiles > cut.chunk else 0
    filters = ((cut.filters != "inline") + summed_gradients) * sources * results
    return basis.points * (cut.tile_groups * maps + filters)


def _moving(floats: float) -> float:
    """What it costs to bring back a vector, if so much is touched between two uses of it."""
    return _NEAR * max(1 - _L2 / 2 / floats, 0) + (_FAR - _NEAR) * max(1 - _L3 / floats, 0)


def _cost(
    basis: Basis, cut: Cut, tiles: int, sources: int, results: int, threads: int, backward: bool
) -> float:
    """Of the longest lane, which has so many tiles."""
    map_cost, filter_cost = basis.costs
    points, chunks, products = basis.points, ceil_div(tiles, cut.chunk), 2 if backward else 1
    ins, outs = ceil_div(sources, LANES), ceil_div(ceil_div(results, LANES), cut.channel_groups)
    strips, filters = ceil_div(outs * LANES, STRIP), points * sources * outs
    rows = tiles if cut.chunk >= 4 and cut.chunk != 7 else chunks * (4 if cut.chunk < 4 else 8)
    if outs < TILE_VECTORS:
        rows = chunks * round_up(cut.chunk, TILE_ROWS)
    multiplying = points * rows * (sources * (outs + 0.15 * strips) + _TILE_COST * outs)
    if backward:
        channels = max(ceil_div(results, cut.channel_groups), 4)
        multiplying += points * channels * ins * (tiles * 1.05 + chunks * _TILE_COST)
    multiplying = max(multiplying, points * tiles * _POINT_COST * (1.5 if backward else 1))

    working = points * cut.chunk * LANES * (ins + products * min(outs, STRIP // LANES))
    maps = points * tiles * (ins + products * outs) * (map_cost + _moving(working))
    once = filters * (filter_cost + basis.taps / points * _FAR)
    if cut.filters == "inline":
        block = points * min(sources, STRIP) * min(outs * LANES, STRIP)
        filtering = chunks * (once + filters * _moving(block + working / ceil_div(sources, STRIP)))
    else:
        near = _moving(products * filters * LANES + working)
        first = _FAR if cut.filters == "prepared" else near
        multiplying = _overlapped(multiplying, filters * (first + (chunks * (2 * products - 1) - 1) * near))
        if cut.filters == "shared":
            filtering = (once + 2 * filters * near) * cut.channel_groups / threads + TASK_CYCLES
        else:
            filtering = _KEEPING * max(points * sources * results - _L3, 0) / LANES / threads
    if backward:
        filtering += once * (2 if cut.tile_groups > 1 else 1)
    waking = TASK_CYCLES if cut.tile_groups * cut.channel_groups > 1 else 0
    return multiplying + maps + filtering + waking


def _overlapped(first: float, second: float) -> float:
    return max(first, second) + 0.3 * min(first, second)
