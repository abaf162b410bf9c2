"""The interface that Winograd and FFT both offer, and the code that their kernels share.

A map is cut into tiles. To spread a tile is to transform it into points, where convolution becomes
multiplication. To collect is to transform points back into a tile. Vector lanes run over channels. Filters
count as maps too, with one tile for each channel of the source.
"""

from collections.abc import Hashable, Sequence
from enum import Enum, auto
from math import inf
from typing import NamedTuple, Protocol

from ...problems import Pair
from ..layers.pooling import NO_WINNER
from ..runtime.compiler import Kernel, Launch, inline
from ..runtime.memory import Array
from ..runtime.sink import Sink, emit, prefetch_sink
from ..simd.blocks import full, maximum, where_greater, width
from ..simd.load_store import load, store
from ..simd.pointers import Floats, present
from ..simd.target import TILE_VECTORS
from .transform_product import STRIP, Domain


class Tiling(NamedTuple):
    """Says where tiles lie. Tile (image, i, j) has its corner at pixel (i × tall − top, j × wide − left).

    An image has `down` × `across` tiles. A launch covers `tiles` tiles from number `first` on, and each of
    them is one row of the launch's `Domain`.
    """

    h: int
    w: int
    channels: int
    image_step: int
    row_step: int
    pixel_step: int
    tall: int
    wide: int
    top: int
    left: int
    down: int
    across: int
    first: int
    tiles: int


class Pooled(NamedTuple):
    """Describes a max pool over square windows that do not overlap, done on each tile before it is stored."""

    size: int = 1  # A size of 1 means no pooling.
    winners: Floats = None  # This receives the tap of each maximum. It has the strides of the result.
    floor: float = -inf  # A window whose result is no more than this gets no winner.


class Spread(NamedTuple):
    maps: Floats
    tiling: Tiling
    domain: Domain


class Collect(NamedTuple):
    maps: Sink
    pooled: Pooled
    tiling: Tiling  # This describes the result after pooling.
    domain: Domain  # It holds one strip of channels.


class Role(Enum):
    """Names a factor of Σ window[i + j] × filter[j] × tile[i]. Each factor has a transform of its own."""

    WINDOW = auto()
    FILTER = auto()
    TILE = auto()


class Basis(Hashable, Protocol):
    """Transforms, Winograd's or Fourier's, after which a convolution is one multiplication at each point."""

    @property
    def name(self) -> str: ...

    @property
    def points(self) -> int: ...

    @property
    def filter_points(self) -> Sequence[int]:
        """For each point, the point of the filter that multiplies it. The last is the highest."""

    @property
    def stride(self) -> int: ...

    @property
    def taps(self) -> int: ...

    @property
    def costs(self) -> tuple[float, float]:
        """The costs, in vector FMAs, of one vector of points when transforming a map, and a filter."""

    def tile(self, source: Pair, pad: Pair, result: Pair) -> Pair:
        """Returns the height and width of the results that one tile gives."""

    def spread(self, role: Role, arguments: Spread) -> Launch:
        """Transforms tiles of maps into points. Pixels outside the map count as zeros."""

    def collect(self, role: Role, arguments: Collect) -> Launch:
        """Applies the adjoint of `spread`, for a tile or a filter. Pixels past the map's end are dropped."""


@inline
def corner_of(tiling: Tiling, tile: int) -> tuple[int, int, int]:
    """Returns a tile's first row, its first column, and the offset of that pixel."""
    row, j = divmod(tiling.first + tile, tiling.across)
    image, i = divmod(row, tiling.down)
    y, x = i * tiling.tall - tiling.top, j * tiling.wide - tiling.left
    return y, x, image * tiling.image_step + y * tiling.row_step + x * tiling.pixel_step


class _Total(NamedTuple):
    maps: Floats
    tiling: Tiling
    total: Floats
    add: bool


@Kernel
def _add_tiles(p: _Total, task: int, scratch: Floats) -> None:
    tiling, blank = p.tiling, full(1, TILE_VECTORS, 0)
    for c in range(0, tiling.channels, width(blank)):
        total, count = blank, tiling.channels - c
        for tile in range(tiling.tiles):
            (y, x, corner), part = corner_of(tiling, tile), blank
            for i in range(min(tiling.tall, tiling.h - y)):
                for j in range(min(tiling.wide, tiling.w - x)):
                    part += load(
                        p.maps + (corner + i * tiling.row_step + j * tiling.pixel_step + c), count, blank
                    )
            total += part
        store(p.total + c, count, total + load(p.total + c, count, blank) if p.add else total)


def add_tiles(maps: Array, tiling: Tiling, total: Array, *, add: bool) -> Launch:
    """Sums the pixels of some tiles into total(channels), or with `add` adds the sum to it.

    The tiles must not overlap, and must not start in the padding.
    """
    return _add_tiles.launch(_Total(maps, tiling, total, add), 1)


@inline
def deliver(p: Collect, pixels: Floats, side: int, tile: int) -> None:
    """Pools the finished tile in pixels(rows, side, STRIP) if asked to, and stores it in the sink."""
    tiling, size, blank = p.tiling, p.pooled.size, full(1, TILE_VECTORS, 0)
    y, x, corner = corner_of(tiling, tile)
    ahead = corner_of(tiling, tile + 1)[2] - corner
    for c in range(0, tiling.channels, width(blank)):
        count = tiling.channels - c
        for i in range(min(tiling.tall, tiling.h - y)):
            for j in range(min(tiling.wide, tiling.w - x)):
                at = corner + i * tiling.row_step + j * tiling.pixel_step + c
                prefetch_sink(p.maps, at + ahead)
                window = pixels + ((i * side + j) * size * STRIP + c)
                best, winner = load(window, STRIP, blank), blank
                if size > 1:
                    for v in range(size):
                        for u in range(size):
                            value = load(window + (v * side + u) * STRIP, STRIP, blank)
                            if present(p.pooled.winners):
                                winner = where_greater(value, best, v * size + u, winner)
                            best = maximum(best, value)
                result = emit(p.maps, best, at, c, count)
                if present(p.pooled.winners):
                    store(
                        p.pooled.winners + at, count, where_greater(result, p.pooled.floor, winner, NO_WINNER)
                    )
