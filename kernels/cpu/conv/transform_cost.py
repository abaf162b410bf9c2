"""The cost model of Winograd and FFT convolution, which decides how to share a pass among the threads.

A thread's portion is some of the tiles, and some of the result's channels. Costs are counted in the time of
one vector FMA. A cut that needs much memory counts as slower than it is.
"""

from functools import lru_cache
from itertools import product
from typing import Literal, NamedTuple

from ..runtime.machine import machine
from ..runtime.memory import TASK_CYCLES, ceil_div, round_up
from ..simd.target import LANES, TILE_ROWS, TILE_VECTORS
from .transform_basis import Basis
from .transform_product import STRIP

# This says when the filters are transformed: by each thread as it needs them (inline), by an earlier stage of
# the pass (shared), or only after fixed weights have changed (prepared).
Filters = Literal["inline", "shared", "prepared"]

_TILE_COST = 40  # Starting and storing one register tile of a product costs this much,
_SWEEP_COST = 100  # and starting a column of such tiles this much.
_STRIP_COST = 15  # Transforming a strip costs this much for each point, besides the cost of its vectors.
_FREE_FLOATS = 3 << 22  # Each thread may use this many floats without a penalty.
_MEMORY_PENALTY = 0.2  # Each further such amount of memory adds this share to the estimated time.
# Prepared filters pay a penalty for each float past these, as no other layer can share their memory.
_FREE_PREPARED_FLOATS, _PREPARED_PENALTY = 1 << 21, 1 / 6
_CHUNKS = tuple(TILE_ROWS * count for count in (1, 2, 4, 6, 8, 12, 16, 32))


class Cut(NamedTuple):
    """A way to share a pass among threads, which gives tile_groups × channel_groups portions."""

    cost: float
    tile_groups: int
    channel_groups: int
    chunk: int  # A thread takes this many tiles through all the steps at a time.
    filters: Filters


@lru_cache(maxsize=4096)
def best_cut(
    basis: Basis, tiles: int, sources: int, results: int, threads: int, backward: bool, fixed: bool
) -> Cut:
    """Returns the cheapest cut of a pass from `sources` channels to `results` channels.

    Its filters may be prepared only if the weights are `fixed`.
    """
    splits = {(1, 1)} | {
        (min(threads // each, tiles), each) for each in range(1, min(threads, ceil_div(results, LANES)) + 1)
    }
    modes: tuple[Filters, ...] = ("inline", "prepared" if fixed else "shared")
    # With very few channels a strip is mostly unused, so a long chunk would waste much memory.
    chunks = _CHUNKS[:2] if 2 * max(sources, results) < STRIP else _CHUNKS
    cuts = []
    for (tile_groups, channel_groups), filters in product(sorted(splits), modes):
        share = ceil_div(tiles, tile_groups)
        for chunk in sorted({_even_chunk(share, most) for most in chunks}):
            cut = Cut(0, tile_groups, channel_groups, chunk, filters)
            time = _portion_cost(basis, cut, share, sources, results, threads, backward)
            excess = max(
                _memory_floats(basis, cut, share, sources, results, backward) / (threads * _FREE_FLOATS) - 1,
                0,
            )
            cuts.append(cut._replace(cost=time * (1 + _MEMORY_PENALTY * excess)))
    return min(cuts)


def _even_chunk(tiles: int, most: int) -> int:
    """Returns a chunk size of at most `most` that cuts the tiles into chunks of about equal size."""
    chunks = ceil_div(tiles, most)
    return tiles if chunks == 1 else min(round_up(ceil_div(tiles, chunks), 2), tiles)


def _memory_floats(basis: Basis, cut: Cut, tiles: int, sources: int, results: int, backward: bool) -> int:
    """Returns the floats of memory that all the portions need, if each has `tiles` tiles."""
    maps = cut.channel_groups * cut.chunk * (round_up(sources, STRIP) + (2 if backward else 1) * STRIP)
    summed_gradients = cut.tile_groups if backward and tiles > cut.chunk else 0
    filters = ((cut.filters != "inline") + summed_gradients) * sources * results
    return basis.points * (cut.tile_groups * maps + filters)


def _refetch_cost(floats: float) -> float:
    """Returns the cost of fetching a vector again, if `floats` floats are touched between two uses of it."""
    model = machine()
    past_l2, past_l3 = max(1 - model.l2 / 2 / floats, 0), max(1 - model.l3 / floats, 0)
    return model.l3_cost * past_l2 + (model.memory_cost - model.l3_cost) * past_l3


def _portion_cost(
    basis: Basis, cut: Cut, tiles: int, sources: int, results: int, threads: int, backward: bool
) -> float:
    """Estimates the time of the thread with the largest portion, which has `tiles` tiles."""
    (map_cost, filter_cost), kept = basis.costs, basis.filter_points[-1] + 1
    points, chunks, products = basis.points, ceil_div(tiles, cut.chunk), 2 if backward else 1
    ins, outs = ceil_div(sources, LANES), ceil_div(ceil_div(results, LANES), cut.channel_groups)
    strips, filters = ceil_div(outs * LANES, STRIP), kept * sources * outs
    rows = tiles if cut.chunk >= 4 and cut.chunk != 7 else chunks * (4 if cut.chunk < 4 else 8)
    if outs < TILE_VECTORS:
        rows = chunks * round_up(cut.chunk, TILE_ROWS)
    panels, across = ceil_div(outs, TILE_VECTORS), ceil_div(ins, TILE_VECTORS)
    multiplying = points * rows * (sources * (outs + 0.15 * strips) + _TILE_COST / TILE_ROWS * panels)
    multiplying += points * chunks * panels * _SWEEP_COST
    if backward:
        channels = max(ceil_div(results, cut.channel_groups), 4)
        starting = chunks * across * (channels / TILE_ROWS * _TILE_COST + strips * _SWEEP_COST)
        multiplying += points * (channels * ins * tiles * 1.05 + starting)

    working = points * cut.chunk * LANES * (ins + products * min(outs, STRIP // LANES))
    maps = points * tiles * (ins + products * outs) * (map_cost + 1.5 * _refetch_cost(working))
    maps += points * tiles * (ceil_div(sources, STRIP) + products * strips) * _STRIP_COST
    once = filters * (filter_cost + basis.taps / kept * machine().memory_cost)
    if cut.filters == "inline":
        block = kept * min(sources, STRIP) * min(outs * LANES, STRIP)
        filtering = chunks * (once + filters * _refetch_cost(block + working / ceil_div(sources, STRIP)))
    else:
        near = _refetch_cost(products * filters * LANES + working)
        # Prepared filters come from main memory, a little slower than a plain stream, unless they are few.
        model = machine()
        far = 1.1 * model.memory_cost if kept * sources * results > model.l2 / 2 else model.l3_cost
        first = far if cut.filters == "prepared" else near
        multiplying = _overlapped(multiplying, filters * (first + (chunks * (2 * products - 1) - 1) * near))
        if cut.filters == "shared":
            filtering = (once + 2 * filters * near) * cut.channel_groups / threads + TASK_CYCLES
        else:
            excess = max(kept * sources * results - _FREE_PREPARED_FLOATS, 0)
            filtering = _PREPARED_PENALTY * excess / threads
    if backward:
        filtering += once * (2 if cut.tile_groups > 1 else 1)
    waking = TASK_CYCLES if cut.tile_groups * cut.channel_groups > 1 else 0
    return multiplying + maps + filtering + waking


def _overlapped(first: float, second: float) -> float:
    """Estimates the time of computing and fetching at once, where the longer hides most of the shorter."""
    return max(first, second) + 0.3 * min(first, second)
