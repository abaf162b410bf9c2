"""The n × n discrete Fourier transform as a basis, for filters too large for Winograd's points.

Each axis gets a real FFT, whose order is (X₀, X_{n/2}, Re X₁, Im X₁, …). These are combined into the half of
the complex spectrum that a real tile needs. A complex z then becomes three real points Re(z ωʲ), with ω³ = 1:

    Re(x w y) = 4/3 Σⱼ Re(x ωʲ) Re(w ωʲ) Re(y ωʲ)

So a complex product takes three real ones, and the products over channels are plain real matrix products.
"""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from math import sqrt
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...problems import Pair
from ...toom_cook import Matrix, transposed
from ..runtime.compiler import Kernel, Launch, inline, specialised
from ..simd.blocks import Block, full
from ..simd.linear_maps import linear_map
from ..simd.load_store import ALL, load, store
from ..simd.pointers import Floats, bounded, prefetch, prefetch_to_write, spaced
from ..simd.target import LANES, REGISTERS
from .transform_basis import Collect, Role, Spread, corner_of, deliver
from .transform_product import STRIP

_SIZES = (12, 16, 24)  # A longer FFT would not fit in the registers.


class _Weights(NamedTuple):
    """The factors that turn values of the spectrum into points.

    A real value a gives the one point a × real. A complex value a + i b gives the three points a × along ×
    (1, −½, −½) + b × aside × (0, 1, −1).
    """

    real: float
    along: float
    aside: float


class _Spread(NamedTuple):
    tiles: Spread
    weights: _Weights
    tall: int  # Only `tall` × `wide` pixels of a tile are read. The rest count as zeros.
    wide: int


class _Collect(NamedTuple):
    tiles: Collect
    weights: _Weights


@dataclass(frozen=True)
class Fourier:
    n: int
    kernel: Pair
    stride = 1

    @property
    def name(self) -> str:
        return f"FFT {self.n}x{self.n}"

    @property
    def points(self) -> int:
        return 4 + 3 * (self.n**2 - 4) // 2

    @property
    def filter_points(self) -> range:
        return range(self.points)

    @property
    def taps(self) -> int:
        return self.kernel[0] * self.kernel[1]

    @property
    def costs(self) -> tuple[float, float]:
        return (12, 10) if self.n < REGISTERS - 4 else (20, 13)  # A longer transform spills registers.

    def tile(self, source: Pair, pad: Pair, result: Pair) -> Pair:
        """Returns the size of the results that one tile gives.

        The transform is circular, so a tile loses taps − 1 results. But if only padding would wrap round, one
        tile gives the whole result.
        """
        tall, wide = (
            out if self.n >= max(size + before, out, out + taps - 1 - before) else self.n - taps + 1
            for size, before, out, taps in zip(source, pad, result, self.kernel, strict=True)
        )
        return tall, wide

    def spread(self, role: Role, arguments: Spread) -> Launch:
        tiling = arguments.tiling
        size = (self.n, self.n) if role is Role.WINDOW else (tiling.tall, tiling.wide)
        return _spreader(self.n).launch(_Spread(arguments, self._weights(role), *size), 1)

    def collect(self, role: Role, arguments: Collect) -> Launch:
        return _collector(self.n).launch(_Collect(arguments, self._weights(role)), 1)

    def _weights(self, role: Role) -> _Weights:
        """Returns a role's factors. Correlation conjugates all but the window, and the filter is scaled."""
        real, along = (1 / self.n**2, 8 / 3 / self.n**2) if role is Role.FILTER else (1.0, 1.0)
        return _Weights(real, along, along * sqrt(0.75) * (-1 if role is Role.WINDOW else 1))


def bases(kernel: Pair) -> list[Fourier]:
    return [Fourier(n, kernel) for n in _SIZES if n > max(kernel) and kernel != (1, 1)]


def _real_transforms(n: int, count: int) -> NDArray[np.float64]:
    """Returns the matrix that takes the real FFT of each of the `count` interleaved parts of n values."""
    size = n // count
    spectrum = np.fft.rfft(np.eye(size), axis=0)
    rows = [spectrum[0].real] + ([] if size % 2 else [spectrum[-1].real])
    rows += [part for row in spectrum[1 : (size + 1) // 2] for part in (row.real, row.imag)]
    matrix = np.zeros((count, size, n))
    for part in range(count):
        matrix[part, :, part::count] = rows
    return matrix.reshape(n, n)


@cache
def _butterflies(n: int) -> tuple[Matrix, ...]:
    """Returns the real FFT as a sequence of sparse matrices, by decimation in time."""
    counts = [1 << power for power in reversed(range((n & -n).bit_length()))]
    levels = [np.eye(n), *(_real_transforms(n, count) for count in counts)]
    factors = (np.round(after @ np.linalg.inv(before), 10) for before, after in pairwise(levels))
    return tuple(tuple(map(tuple, factor.tolist())) for factor in factors)


@inline
def _put_points(at: Floats, step: int, ahead: int, a: Block, b: Block, weights: _Weights) -> Any:
    """Store the three points of a + i b, and give the address of the next."""
    prefetch_to_write(spaced(at + ahead, step, ALL, 3))
    store(at, ALL, a * weights.along)
    half = a * (-0.5 * weights.along)
    store(at + step, ALL, half + b * weights.aside)
    store(at + 2 * step, ALL, half - b * weights.aside)
    return at + 3 * step


@inline
def _get_points(at: Floats, step: int, ahead: int, weights: _Weights) -> tuple[Block, Block]:
    """Reads three points and returns (a, b). This is the adjoint of `_put_points`."""
    blank = full(1, 1, 0)
    prefetch(spaced(at + ahead, step, ALL, 3))
    first, second, third = load(at, ALL, blank), load(at + step, ALL, blank), load(at + 2 * step, ALL, blank)
    return (first - 0.5 * (second + third)) * weights.along, (second - third) * weights.aside


@cache
def _spreader(n: int) -> Kernel[_Spread]:
    """Returns the kernel that transforms n × n tiles of maps into points."""
    transform, line = linear_map(*_butterflies(n)), n * LANES

    def spread(q: _Spread, task: int, scratch: Floats) -> None:
        tiling, domain, weights, blank = q.tiles.tiling, q.tiles.domain, q.weights, full(1, 1, 0)
        # `half` holds the tile (n, n) with only its columns transformed, and `two` two fully transformed
        # rows.
        zeros, two, half = scratch, scratch + line, scratch + 3 * line
        store(zeros, ALL, blank)
        step = domain.point_step
        for tile in range(tiling.tiles):
            y, x, corner = corner_of(tiling, tile)
            left, right = max(-x, 0), min(q.wide, tiling.w - x)
            for j in range(n):
                if not left <= j < right:
                    store(spaced(half + j * LANES, line, ALL, n), ALL, full(n, 1, 0))
            for c in range(0, tiling.channels, LANES):
                more = c + LANES < tiling.channels
                ahead = LANES if more else corner_of(tiling, tile + 1)[2] - corner - c
                for j in range(left, right):
                    top = q.tiles.maps + (corner + j * tiling.pixel_step + c)
                    column = bounded(top, tiling.row_step, -y, min(q.tall, tiling.h - y), zeros, n)
                    prefetch(column + ahead)
                    result = transform(load(column, tiling.channels - c, blank))
                    store(spaced(half + j * LANES, line, ALL, n), ALL, result)
                at = domain.values + (c // STRIP * domain.strip_step + tile * STRIP + c % STRIP)
                ahead = STRIP - c
                if more:
                    ahead = LANES if (c + LANES) % STRIP else domain.strip_step + LANES - STRIP
                elif c >= STRIP:
                    ahead = STRIP - c % STRIP - c // STRIP * domain.strip_step
                for u in range(0, n, 2):
                    for i in range(2):
                        values = load(spaced(half + (u + i) * line, LANES, ALL, n), ALL, blank)
                        store(spaced(two + i * line, LANES, ALL, n), ALL, transform(values))
                    for v in range(0, line, 2 * LANES):
                        a, b = load(two + v, ALL, blank), load(two + (v + LANES), ALL, blank)
                        e, f = load(two + (v + line), ALL, blank), load(two + (v + line + LANES), ALL, blank)
                        if u and v:
                            at = _put_points(
                                _put_points(at, step, ahead, a - f, b + e, weights),
                                step,
                                ahead,
                                a + f,
                                e - b,
                                weights,
                            )
                        elif u:
                            at = _put_points(
                                _put_points(at, step, ahead, a, e, weights), step, ahead, b, f, weights
                            )
                        elif v:
                            at = _put_points(
                                _put_points(at, step, ahead, a, b, weights), step, ahead, e, f, weights
                            )
                        else:
                            for value in (a, b, e, f):
                                store(at, ALL, value * weights.real)
                                at += step

    return Kernel(specialised(spread, n))


@cache
def _collector(n: int) -> Kernel[_Collect]:
    """Returns the kernel that transforms points back into n × n tiles, and stores those."""
    transform, line = linear_map(*map(transposed, reversed(_butterflies(n)))), n * LANES

    def collect(q: _Collect, task: int, scratch: Floats) -> None:
        tiling, domain, weights, blank = q.tiles.tiling, q.tiles.domain, q.weights, full(1, 1, 0)
        two, half, pixels = scratch, scratch + 2 * line, scratch + (n + 2) * line
        step = domain.point_step
        for tile in range(tiling.tiles):
            for c in range(0, tiling.channels, LANES):
                at = domain.values + (tile * STRIP + c)
                ahead = LANES if c + LANES < tiling.channels else STRIP - c
                for u in range(0, n, 2):
                    for v in range(0, line, 2 * LANES):
                        if u or v:
                            a, b = _get_points(at, step, ahead, weights)
                            e, f = _get_points(at + 3 * step, step, ahead, weights)
                            at += 6 * step
                            if u and v:
                                a, b, e, f = a + e, b - f, b + f, e - a
                            elif u:
                                b, e = e, b
                        else:
                            a, b = (
                                load(at, ALL, blank) * weights.real,
                                load(at + step, ALL, blank) * weights.real,
                            )
                            e = load(at + 2 * step, ALL, blank) * weights.real
                            f = load(at + 3 * step, ALL, blank) * weights.real
                            at += 4 * step
                        store(two + v, ALL, a)
                        store(two + (v + LANES), ALL, b)
                        store(two + (v + line), ALL, e)
                        store(two + (v + line + LANES), ALL, f)
                    for i in range(2):
                        values = load(spaced(two + i * line, LANES, ALL, n), ALL, blank)
                        store(spaced(half + (u + i) * line, LANES, ALL, n), ALL, transform(values))
                for j in range(tiling.wide * q.tiles.pooled.size):
                    values = load(spaced(half + j * LANES, line, ALL, n), ALL, blank)
                    store(spaced(pixels + (j * STRIP + c), (n + 1) * STRIP, ALL, n), ALL, transform(values))
            deliver(q.tiles, pixels, n + 1, tile)

    return Kernel(specialised(collect, n))
