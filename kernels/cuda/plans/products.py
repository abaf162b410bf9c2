"""Plans matrix products: which tile to use, and into how many parts to split the sum."""

from dataclasses import dataclass
from functools import partial

from .. import catalogue
from ..launch import WORD, Launch, ceil_div, round_up
from ..operands import Filters, Matrix, Output, Patches, Sizes, divisor, placement, width_for
from ..tiles import Form, Tile
from .planner import Planner, shortlist
from .reductions import combine_parts

# Costs are estimated in clock cycles. The estimates only rank the candidates and pick those that get a trial.
_FMAS_PER_CYCLE = 128  # FMAs that a multiprocessor starts in a cycle
_BYTES_PER_CYCLE = 12  # memory bandwidth for each multiprocessor
_LAUNCH_CYCLES = 4000
_BLOCK_OVERHEAD_TERMS = 24  # starting and ending a block costs as much as this many terms of its sum
# A sum is split for speed only if each part keeps enough terms, and the parts' results stay small enough.
_MIN_TERMS_PER_PART = 32
_MAX_PARTIAL_WORDS = 2**26


@dataclass(frozen=True)
class Product:
    """The product out(m, n) = a(m, k) b(k, n), for each of `batch` sets of matrices."""

    form: Form
    a: Matrix | Patches
    b: Matrix | Filters
    out: Output
    m: int
    n: int
    k: int
    batch: int = 1
    # The most terms in one part of the sum. The rounding error grows with the square root of this number.
    longest: int = 2**18

    @property
    def width(self) -> int:
        """The floats in one access: 4 if every vector would lie within one row, tap and group, or else 1."""
        runs = [self.n]
        if isinstance(self.a, Patches):
            runs.append(self.a.channels.value)
        else:
            runs.append(self.k if self.form in ("nn", "nt", "gated") else self.m)
        if self.form == "tt":
            runs.append(self.k)
        a = [] if self.form == "bits" else placement(self.a)
        return width_for(*a, *placement(self.b), *placement(self.out), *runs)

    @property
    def task(self) -> str:
        """The key under which a trial's choice for this product is kept."""
        window = self.a[3:] if isinstance(self.a, Patches) else ()
        reads = (bool(self.out.mask.buffer), bool(self.out.beta))
        return str((self.form, self.m, self.n, self.k, self.batch, self.width, reads, window))


def multiply(planner: Planner, product: Product) -> list[Launch]:
    """Returns the launches of the product, with the best tile and the best split of its sum."""
    estimates = []
    for tile in catalogue.tiles(product.form, product.width):
        cuts = sorted(
            (_cycles(planner, product, tile, chunk), chunk) for chunk in _chunks(planner, product, tile)
        )
        for cycles, chunk in cuts[:3]:
            parts = ceil_div(product.k, chunk)
            name = f"{product.form} {tile}" + (f" split {parts}" if parts > 1 else "")
            estimates.append((cycles, name, partial(tiled, planner, product, tile, chunk)))
    return planner.best(product.task, shortlist(estimates, 9, 1.5))


def tiled(planner: Planner, product: Product, tile: Tile, chunk: int) -> list[Launch]:
    """Plans the product with this tile, and `chunk` terms (a multiple of the tile's depth) in each part."""
    m, n, k, batch = product.m, product.n, product.k, product.batch
    across, parts = ceil_div(n, tile.n), ceil_div(k, chunk)
    kernel = catalogue.product(product.form, tile, product.width)
    grid = (ceil_div(m, tile.m) * across, parts, batch)

    def launch(out: Output) -> Launch:
        sizes = Sizes(m, n, k, divisor(across), chunk, m * n if parts > 1 else 0)
        return Launch(kernel, grid, (product.a, product.b, out.for_writing(), sizes))

    if parts == 1:
        return [launch(product.out)]
    partials = planner.scratch("partials", batch * parts * m * n)
    combine = combine_parts(
        planner, Matrix(partials, m * n, parts * m * n), product.out, (batch, parts, m * n), n
    )
    return [launch(Output(partials, n, parts * m * n)), combine]


def _blocks(product: Product, tile: Tile) -> int:
    return ceil_div(product.m, tile.m) * ceil_div(product.n, tile.n) * product.batch


def _chunks(planner: Planner, product: Product, tile: Tile) -> set[int]:
    """Returns the numbers of terms per part that are worth considering.

    They give the fewest parts allowed, a few more, and about the same number of blocks on every
    multiprocessor.
    """
    multiprocessors = planner.device.multiprocessors
    even = [
        multiprocessors * each // _blocks(product, tile)
        for each in (1, 2, tile.resident, 2 * tile.resident, 4 * tile.resident)
    ]
    words = product.m * product.n * product.batch
    fewest = ceil_div(product.k, product.longest)
    most = min(product.k // _MIN_TERMS_PER_PART, _MAX_PARTIAL_WORDS // words)
    counts = {fewest, *(parts for parts in (2, 3, 4, fewest + 1, *even) if fewest < parts <= most)}
    return {round_up(ceil_div(product.k, parts), tile.depth) for parts in counts}


def _cycles(planner: Planner, product: Product, tile: Tile, chunk: int) -> float:
    """Estimates the clock cycles that the product takes with this tile and chunk."""
    multiprocessors, parts = planner.device.multiprocessors, ceil_div(product.k, chunk)
    each = ceil_div(_blocks(product, tile) * parts, multiprocessors)  # blocks on the busiest multiprocessor
    warps = min(each, tile.resident) * tile.threads / 32
    # A multiprocessor has four schedulers, and each needs spare warps to switch to while one waits.
    busy = min(1, warps / 4) * min(1, 0.6 + 0.05 * warps)
    cycles = (
        each * tile.m * tile.n * (chunk + _BLOCK_OVERHEAD_TERMS) / (_FMAS_PER_CYCLE * tile.efficiency * busy)
    )
    if parts > 1:
        traffic = (parts + 1) * product.m * product.n * product.batch * WORD
        cycles += _LAUNCH_CYCLES + traffic / (_BYTES_PER_CYCLE * multiprocessors)
    return cycles + _LAUNCH_CYCLES
