"""Plans one pass of stride-1 convolution by Winograd or FFT. For each tile of the result,

    y = collect(Σ_c spread(window of x) ⊙ spread(w))

where the sum over channels is one matrix product for each point. dx is the same convolution of dy with the
flipped filters. dw is the derivative of that convolution's dot product with x, so both share dy's transform.

Each thread gets a portion: some tiles, and some channels of the result. It takes them through all the steps a
chunk at a time, so that the transformed data stays in its caches and it waits for no other thread. The
result's channels are cut into strips, and the source's channels into blocks.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import NamedTuple

from ...problems import Pair
from ..matmul.indexed import add_up
from ..runtime.compiler import Launch
from ..runtime.copying import swap_last_axes
from ..runtime.memory import Array, Workspace, carve, ceil_div, steps
from ..runtime.partition import groups, pieces
from ..runtime.plan import Stage
from ..runtime.sink import Sink, channels_of, part_of
from ..runtime.tasks import Series, in_parallel, repeated, series
from ..simd.target import LANES
from .transform_basis import Basis, Collect, Pooled, Role, Spread, Tiling, add_tiles
from .transform_cost import Cut
from .transform_product import STRIP, Domain, domain_in, domain_size, multiply

_UNPOOLED = Pooled()


class Grid(NamedTuple):
    """Says how tiles cover one image. The first tile starts `pad` pixels above and to the left of it."""

    tile: Pair
    size: Pair  # This counts the tiles down and across.
    pad: Pair = (0, 0)


def grid_for(basis: Basis, source: Pair, pad: Pair, result: Pair) -> Grid:
    tile = basis.tile(source, pad, result)
    return Grid(tile, (ceil_div(result[0], tile[0]), ceil_div(result[1], tile[1])), pad)


def _tiling(maps: Array, grid: Grid, tiles: range) -> Tiling:
    (_, h, w, channels), (image, row, pixel, _) = maps.shape, steps(maps)
    return Tiling(
        h, w, channels, image, row, pixel, *grid.tile, *grid.pad, *grid.size, tiles.start, len(tiles)
    )


def _as_slice(channels: range) -> slice:
    return slice(channels.start, channels.stop)


class Gradients(NamedTuple):
    w: Sink
    bias: Sink


class _Memory(NamedTuple):
    """The temporary arrays of one portion."""

    windows: Array
    sums: Array
    block: Array  # This holds one block of transformed filters, or of their gradient.
    swapped: Array  # This holds filters with their last two axes swapped, for the backward pass.
    xs: Array


@dataclass(frozen=True)
class TransformPass:
    """Plans one pass from `source` to `result`, both (n, h, w, channels), with weights (r, s, c, k).

    If `x` is given it is the backward pass, whose source is dy. Filters are read before their gradient is
    stored, so the gradient's sink may update w itself.
    """

    space: Workspace
    basis: Basis
    grid: Grid
    cut: Cut
    source: Array
    w: Array
    result: Sink
    pooled: Pooled = _UNPOOLED
    x: Array | None = None

    def stages(self, gradients: Gradients | None = None) -> list[Stage]:
        cut = self.cut
        tile_groups = groups(len(self.source) * prod(self.grid.size), cut.tile_groups)
        channel_groups = groups(self.result.values.shape[3], cut.channel_groups, LANES)
        before, ready = self._transform_filters(
            [each for group in channel_groups for each in pieces(group, STRIP)]
        )
        after: Stage = []
        parts: Sequence[Gradients | None] = [None] * len(tile_groups)
        if gradients:
            after, parts = self._partial_gradients(gradients, len(tile_groups))
        shares = product(zip(tile_groups, parts, strict=True), channel_groups)
        portions = [
            self._portion(i, tiles, channels, ready, part)
            for i, ((tiles, part), channels) in enumerate(shares)
        ]
        return [before, [in_parallel(portions)], after]

    def _partial_gradients(self, whole: Gradients, count: int) -> tuple[Stage, list[Gradients]]:
        """Returns the stage that adds up the gradients of `count` groups of tiles, and each group's sinks."""
        biases = self.space.temporary("partial bias gradients", (count, 1, self._depth))
        stage, sinks = add_up(self.space, biases, part_of(whole.bias, None)), [whole.w]
        if count > 1:
            weights = self.space.temporary("partial gradients", (count, *self.w.shape))
            rows = whole.w._replace(values=whole.w.values.reshape(-1, self._depth))
            stage += add_up(self.space, weights.reshape(count, -1, self._depth), rows)
            sinks = list(map(Sink, weights))
        return stage, list(map(Gradients, sinks, map(Sink, biases)))

    @property
    def _depth(self) -> int:
        return int(self.source.shape[3])

    def _memory(self, portion: int) -> _Memory:
        points, chunk = self.basis.points, self.cut.chunk
        width = min(self.result.values.shape[3], STRIP)
        block = max(
            domain_size(points, min(self._depth, STRIP), width),
            domain_size(points, width, min(self._depth, STRIP)),
        )
        sums, backward = domain_size(points, chunk, width), self.x is not None
        sizes = (
            domain_size(points, chunk, self._depth),
            sums,
            block if backward or self.cut.filters == "inline" else 0,
            prod(self.w.shape[:2]) * STRIP * STRIP * backward,
            sums * backward,
        )
        return _Memory(*carve(self.space.temporary(f"portion {portion}", (sum(sizes),)), sizes))

    def _transform_filters(self, strips: list[range]) -> tuple[Stage, dict[range, Domain]]:
        """Returns the stage that transforms all the filters ahead, and the result for each strip.

        The stage is empty if the filters are prepared. Both are empty if the filters are transformed inline.
        """
        if self.cut.filters == "inline":
            return [], {}
        space, prepared = self.space, self.cut.filters == "prepared"
        sizes = [domain_size(self.basis.points, self._depth, len(strip)) for strip in strips]
        memory = space.lasting((sum(sizes),)) if prepared else space.temporary("filters", (sum(sizes),))
        ready = {
            strip: domain_in(part, self._depth, len(strip))
            for strip, part in zip(strips, carve(memory, sizes), strict=True)
        }
        rows = min(STRIP, ceil_div(self._depth * len(strips), space.threads))
        blocks = list(product(strips, pieces(range(self._depth), rows)))
        portions = [
            series(
                [
                    launch
                    for strip, block in blocks[_as_slice(share)]
                    for launch in self._filters(
                        strip, block, ready[strip].from_row(block.start), self._memory(portion)
                    )
                ]
            )
            for portion, share in enumerate(groups(len(blocks), space.threads))
        ]
        if prepared:
            space.preparation.append([in_parallel(portions)])
            return [], ready
        return [in_parallel(portions)], ready

    def _filters(self, strip: range, block: range, out: Domain, memory: _Memory) -> list[Launch]:
        """Transform the filters from the source's channels in `block` to the result's in `strip`."""
        launches, kernel = [], (self.w.shape[0], self.w.shape[1])
        if self.x is None:
            filters = self.w[:, :, _as_slice(block), _as_slice(strip)]
        else:
            swapped = memory.swapped.reshape(*kernel, STRIP, STRIP)[:, :, : len(block), : len(strip)]
            launches.append(swap_last_axes(self.w[:, :, _as_slice(strip), _as_slice(block)], swapped))
            filters = swapped[::-1, ::-1]
        maps = filters.transpose(2, 0, 1, 3)
        tiling = _tiling(maps, Grid(kernel, (1, 1)), range(len(block)))
        return [*launches, self.basis.spread(Role.FILTER, Spread(maps, tiling, out))]

    def _portion(
        self,
        number: int,
        tiles: range,
        channels: range,
        ready: dict[range, Domain],
        gradients: Gradients | None,
    ) -> Series:
        """Plans one thread's work. `ready` holds any filters that were transformed ahead."""
        basis, points, memory = self.basis, self.basis.points, self._memory(number)
        chunks, strips = pieces(tiles, self.cut.chunk), pieces(channels, STRIP)
        blocks = pieces(range(self._depth), STRIP)
        totals: dict[tuple[range, range], Array] = {}  # This sums each block's gradient over the chunks.
        if gradients and len(chunks) > 1:
            sizes = [domain_size(points, len(strip), len(block)) for strip, block in product(strips, blocks)]
            parts = carve(self.space.temporary(f"gradients {number}", (sum(sizes),)), sizes)
            totals = dict(zip(product(strips, blocks), parts, strict=True))

        def chunk(index: int) -> list[Launch]:
            some, count = chunks[index], len(chunks[index])
            windows = domain_in(memory.windows, count, self._depth)
            launches = [
                basis.spread(Role.WINDOW, Spread(self.source, _tiling(self.source, self.grid, some), windows))
            ]
            if gradients and channels.start == 0:  # Sum the bias gradient while dy is in the cache.
                launches.append(
                    add_tiles(self.source, self._partition(some), gradients.bias.values, add=index > 0)
                )
            for strip in strips:
                sums, xs = (domain_in(each, count, len(strip)) for each in (memory.sums, memory.xs))
                if ready:
                    launches.append(
                        multiply(windows, ready[strip], sums, points, (count, len(strip), self._depth))
                    )
                if self.x is not None:
                    x = self.x[..., _as_slice(strip)]
                    launches.append(
                        basis.spread(
                            Role.TILE, Spread(x, _tiling(x, self.grid._replace(pad=(0, 0)), some), xs)
                        )
                    )
                for j, block in enumerate(blocks):
                    part = windows.strip(j)
                    if not ready:
                        u = domain_in(memory.block, len(block), len(strip))
                        launches += self._filters(strip, block, u, memory)
                        launches.append(
                            multiply(part, u, sums, points, (count, len(strip), len(block)), add=j > 0)
                        )
                    if gradients:
                        du = domain_in(totals.get((strip, block), memory.block), len(strip), len(block))
                        sizes = len(strip), len(block), count
                        launches.append(multiply(xs, part, du, points, sizes, add=index > 0, transposed=True))
                        if index == len(chunks) - 1:
                            launches.append(self._deliver_gradient(du, gradients.w, strip, block))
                launches.append(self._deliver(sums, some, strip))
            return launches

        return repeated(chunk, range(len(chunks)))

    def _partition(self, tiles: range) -> Tiling:
        """Returns tiles, numbered as the grid's are, that cover each pixel of the source exactly once."""
        (_, h, w, _), (down, across) = self.source.shape, self.grid.size
        return _tiling(self.source, Grid((ceil_div(h, down), ceil_div(w, across)), (down, across)), tiles)

    def _deliver(self, sums: Domain, tiles: range, strip: range) -> Launch:
        sink, pooled, (tall, wide) = channels_of(self.result, strip), self.pooled, self.grid.tile
        if pooled.winners is not None:
            pooled = pooled._replace(winners=pooled.winners[..., _as_slice(strip)])
        grid = Grid((tall // pooled.size, wide // pooled.size), self.grid.size)
        return self.basis.collect(Role.TILE, Collect(sink, pooled, _tiling(sink.values, grid, tiles), sums))

    def _deliver_gradient(self, du: Domain, dw: Sink, strip: range, block: range) -> Launch:
        maps = dw.values[::-1, ::-1, _as_slice(strip), _as_slice(block)].transpose(2, 0, 1, 3)
        tiling = _tiling(maps, Grid((maps.shape[1], maps.shape[2]), (1, 1)), range(len(strip)))
        return self.basis.collect(Role.FILTER, Collect(dw._replace(values=maps), _UNPOOLED, tiling, du))
