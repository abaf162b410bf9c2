"""Turns a strided convolution into one of stride 1 that has a smaller filter and more channels.

Each block of stride × stride pixels becomes one pixel, in maps and filters alike. The positions within a
block are the phases of the stride. An 11 × 11 filter at stride 4 over 3 channels becomes 3 × 3 over 48, which
fills the lanes and suits Winograd.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import NamedTuple

from ...problems import Conv, Pair, Shape, Window
from ..matmul.indexed import side_by_side
from ..runtime.compiler import Kernel, Launch
from ..runtime.copying import copy, surround
from ..runtime.memory import Array, Workspace, ceil_div
from ..runtime.plan import Stage
from ..runtime.sink import Sink
from ..simd.blocks import full
from ..simd.load_store import load, store
from ..simd.pointers import Floats
from ..simd.target import LANES


def unstrided(conv: Conv) -> Conv:
    """Returns the equivalent convolution of stride 1.

    Its result may have spare rows and columns at the end, if the original's windows miss the last pixels.
    """
    window, outputs, sizes = conv.window, conv.y_shape[2:], (conv.h, conv.w)
    r, s = map(ceil_div, window.kernel, window.stride)
    h, w = (
        max(outputs[i] + (r, s)[i] - 1, ceil_div(window.pad[i] + sizes[i], window.stride[i])) for i in (0, 1)
    )
    return Conv(conv.n, conv.c * prod(window.stride), h, w, conv.k, Window((r, s)))


class _Regrouping(NamedTuple):
    source: Floats  # (matrices, rows, columns, run)
    target: Floats  # (matrices, columns, rows, run)
    matrices: int
    matrices_per_task: int
    rows: int
    columns: int
    run: int


@Kernel
def _transpose_runs(p: _Regrouping, task: int, scratch: Floats) -> None:
    """Stores whole vectors even for a short run, since the next overwrites the excess and masks are slow."""
    size, first, blank = p.rows * p.columns * p.run, task * p.matrices_per_task, full(1, 1, 0)
    at, end = first * size, min(first + p.matrices_per_task, p.matrices) * size
    for start in range(at, end, size):
        for j in range(p.columns):
            for i in range(p.rows):
                source = start + (i * p.columns + j) * p.run
                for c in range(0, p.run, LANES):
                    store(
                        p.target + (at + c),
                        end - at - c,
                        load(p.source + (source + c), end - source - c, blank),
                    )
                at += p.run


@dataclass(frozen=True)
class Phases:
    """Copies maps (n, h, w, c), padded with `pad`, to and from blocks (n, h', w', stride × stride × c)."""

    space: Workspace
    stride: Pair
    pad: Pair

    def split(self, maps: Array, blocks: Array, role: str) -> list[Stage]:
        padded = self._padded(blocks, role)
        return [surround(self.space, maps, padded, self.pad), [self._regroup(padded, blocks, splits=True)]]

    def join(self, blocks: Array, maps: Sink, role: str) -> list[Stage]:
        padded, (top, left), (_, h, w, _) = self._padded(blocks, role), self.pad, maps.values.shape
        return [
            [self._regroup(blocks, padded, splits=False)],
            [copy(self.space, padded[:, top : top + h, left : left + w], maps)],
        ]

    def _regroup(self, source: Array, target: Array, *, splits: bool) -> Launch:
        (n, h, w, c), down = (target if splits else source).shape, self.stride[0]
        each = self.space.share(n * h, w * down * (8 + 4 * ceil_div(c // down, LANES)))
        rows, columns = (down, w) if splits else (w, down)
        arguments = _Regrouping(source, target, n * h, each, rows, columns, c // down)
        return _transpose_runs.launch(arguments, ceil_div(n * h, each))

    def _padded(self, blocks: Array, role: str) -> Array:
        (n, h, w, c), (down, across) = blocks.shape, self.stride
        return self.space.temporary(role, (n, h * down, w * across, c // (down * across)))


def as_map(filters: Array) -> Array:
    """Views contiguous filters (r, s, c, k) as one image with c × k channels."""
    return filters.reshape(1, *filters.shape[:2], -1)


class Unstriding:
    """Plans the copies between a convolution's arrays and those of `inner`, its equivalent of stride 1."""

    def __init__(self, space: Workspace, conv: Conv) -> None:
        window, self._space = conv.window, space
        self.needed = window.stride != (1, 1)
        self.inner = unstrided(conv) if self.needed else conv
        self._maps = Phases(space, window.stride, window.pad)
        self._filters = Phases(space, window.stride, (0, 0))

    def operands(self, x: Array, w: Array, *, fixed: bool) -> tuple[list[Stage], Array, Array]:
        """Returns the stages to run first, and the x and w of `inner` that they fill.

        If the weights are `fixed`, w is filled by the workspace's preparation instead.
        """
        if not self.needed:
            return [], x, w
        maps = self._inner_maps("input")
        stages = self._maps.split(x, maps, "padded")
        if not fixed:
            filters = self._inner_filters(partial(self._space.temporary, "input filter phases"))
            weights = self._filters.split(as_map(w), as_map(filters), "padded filters")
            return side_by_side([stages, weights]), maps, filters

        def prepare(space: Workspace) -> Array:
            filters, phases = self._inner_filters(space.lasting), replace(self._filters, space=space)
            space.preparation += phases.split(as_map(w), as_map(filters), "padded filters")
            return filters

        return stages, maps, self._space.prepared(w, "phases", prepare)

    def gradients(self, dx: Sink, dw: Sink) -> tuple[list[Stage], Sink, Sink]:
        """Returns the stages that finally copy to dx and dw, and the sinks that `inner` fills for them."""
        if not self.needed:
            return [], dx, dw
        maps = self._inner_maps("gradient")
        filters = self._inner_filters(partial(self._space.temporary, "gradient filter phases"))
        weights = self._filters.join(as_map(filters), dw._replace(values=as_map(dw.values)), "padded filters")
        return side_by_side([self._maps.join(maps, dx, "padded"), weights]), Sink(maps), Sink(filters)

    def _inner_maps(self, role: str) -> Array:
        n, c, h, w = self.inner.x_shape
        return self._space.temporary(f"{role} phases", (n, h, w, c))

    def _inner_filters(self, allocate: Callable[[Shape], Array]) -> Array:
        k, c, r, s = self.inner.w_shape
        return allocate((r, s, c, k))
