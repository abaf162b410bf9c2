"""Plans one pass of stride-1 convolution by Winograd or FFT. For each tile of the result,

    y = collect(Σ_c spread(window of x) ⊙ spread(w))

where the sum over channels is one matrix product for each point. dx is the same convolution of dy with the
flipped filters. dw is the derivative of that convolution's dot product with x, so both share dy's transform.

Each thread gets a portion: some tiles, and some channels of the result. It takes them through all the steps a
chunk at a time, so that the transformed data stays in its caches and it waits for no other thread. The
result's channels are cut into strips, and the source's channels into blocks. A portion is several tasks, so
that a thread which finishes early can take over the end of another's.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from math import prod
from typing import NamedTuple

from ...problems import Pair, Shape
from ..matmul.indexed import add_up
from ..runtime.compiler import Launch
from ..runtime.copying import swap_last_axes
from ..runtime.memory import TASKS_PER_THREAD, Array, Workspace, carve, ceil_div, steps
from ..runtime.partition import groups, pieces
from ..runtime.plan import Stage
from ..runtime.series import NOTHING, Piece, Series, in_parallel, joined, repeated, series
from ..runtime.sink import Sink, channels_of, part_of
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
    """The private arrays of a thread."""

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
        return [before, [in_parallel(self.space, portions)], after]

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

    def _memory(self) -> _Memory:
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
        return _Memory(*carve(self.space.private("portion", (sum(sizes),)), sizes))

    def _transform_filters(self, strips: list[range]) -> tuple[Stage, dict[range, Domain]]:
        """Returns the stage that transforms all the filters ahead, and the result for each strip.

        The stage is empty if the filters are prepared. Both are empty if the filters are transformed inline.
        """
        if self.cut.filters == "inline":
            return [], {}
        if self.cut.filters == "shared":
            return self._filter_stage(strips, partial(self.space.temporary, "filters"))

        def prepare(space: Workspace) -> dict[range, Domain]:
            stage, ready = replace(self, space=space)._filter_stage(strips, space.lasting)
            space.preparation.append(stage)
            return ready

        return [], self.space.prepared(self.w, (self.basis, *strips), prepare)

    def _filter_stage(
        self, strips: list[range], allocate: Callable[[Shape], Array]
    ) -> tuple[Stage, dict[range, Domain]]:
        space, memory = self.space, self._memory()
        sizes = [domain_size(self.basis.filter_points[-1] + 1, self._depth, len(strip)) for strip in strips]
        ready = {
            strip: domain_in(part, self._depth, len(strip))
            for strip, part in zip(strips, carve(allocate((sum(sizes),)), sizes), strict=True)
        }
        rows = min(STRIP, ceil_div(self._depth * len(strips), space.threads))
        blocks = [
            [Piece(NOTHING, series(self._filters(strip, block, ready[strip].from_row(block.start), memory)))]
            for strip, block in product(strips, pieces(range(self._depth), rows))
        ]
        return [in_parallel(space, blocks)], ready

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
    ) -> list[Piece]:
        """Plans one thread's work. `ready` holds any filters that were transformed ahead."""
        basis, points, memory = self.basis, self.basis.filter_points, self._memory()
        chunks, strips = pieces(tiles, self.cut.chunk), pieces(channels, STRIP)
        blocks = pieces(range(self._depth), STRIP)
        totals: dict[tuple[range, range], Array] = {}  # This sums each block's gradient over the chunks.
        if gradients and len(chunks) > 1:
            sizes = [
                domain_size(len(points), len(strip), len(block)) for strip, block in product(strips, blocks)
            ]
            parts = carve(self.space.temporary(f"gradients {number}", (sum(sizes),)), sizes)
            totals = dict(zip(product(strips, blocks), parts, strict=True))

        def spread(index: int) -> list[Launch]:
            windows = domain_in(memory.windows, len(chunks[index]), self._depth)
            tall, wide = (basis.stride * each for each in self.grid.tile)
            tiling = _tiling(self.source, self.grid._replace(tile=(tall, wide)), chunks[index])
            return [basis.spread(Role.WINDOW, Spread(self.source, tiling, windows))]

        def finish(index: int, strip: range) -> list[Launch]:
            some, count, launches = chunks[index], len(chunks[index]), []
            windows = domain_in(memory.windows, count, self._depth)
            if gradients and strip.start == 0:  # Sum the bias gradient while dy is in the cache.
                total = gradients.bias.values
                launches.append(add_tiles(self.source, self._partition(some), total, add=index > 0))
            sums, xs = (domain_in(each, count, len(strip)) for each in (memory.sums, memory.xs))
            if ready:
                launches.append(
                    multiply(windows, ready[strip], sums, points, (count, len(strip), self._depth))
                )
            if self.x is not None:
                x = self.x[..., _as_slice(strip)]
                tiling = _tiling(x, self.grid._replace(pad=(0, 0)), some)
                launches.append(basis.spread(Role.TILE, Spread(x, tiling, xs)))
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
            return [*launches, self._deliver(sums, some, strip)]

        def chunk(index: int) -> Series:
            return series(spread(index) + [each for strip in strips for each in finish(index, strip)])

        if totals:  # The chunks add to one sum, so one thread must do them all.
            return [Piece(NOTHING, joined(repeated(chunk, range(len(chunks)))))]
        last = len(chunks) - 1
        earlier, windows = repeated(chunk, range(last)), series(spread(last))
        return [
            *(Piece(NOTHING, joined(earlier[_as_slice(some)])) for some in groups(last, TASKS_PER_THREAD)),
            *(Piece(windows, series(finish(last, strip)), leaves=windows) for strip in strips),
        ]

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
