"""Chooses the algorithm for each pass of one convolution."""

from collections.abc import Callable, Iterator
from math import prod
from operator import ge
from typing import NamedTuple

from ...problems import Conv, Pair, Shape
from ..matmul.indexed import column_sums, offsets, side_by_side
from ..matmul.indexed_blocks import Operand
from ..runtime.memory import TASK_CYCLES, Array, Workspace, empty, steps
from ..runtime.plan import Stage
from ..runtime.sink import Sink
from ..simd.target import LANES
from . import depthwise, direct, direct_prepared, fourier, grouped, winograd
from .stride_phases import Unstriding
from .transform_basis import Basis, Pooled
from .transform_cost import Cut, best_cut
from .transform_pass import Gradients, Grid, TransformPass, grid_for

LAYOUT = "NHWC maps, RSCK filters"

_BY_GROUPS = "direct, with lanes over the groups"
_PHASE_COST = 30  # Moving one vector to or from its phase takes as long as this many vector FMAs.
_DIRECT_EFFICIENCY = 0.87  # Direct convolution runs at about this share of its rough cost's speed.
_POOL_COST = 25  # Storing one vector and reading it again for a pool takes as long as this many.


class Method(NamedTuple):
    """One way to do a pass in a transformed domain, by Winograd or FFT."""

    cost: float  # This is the estimated time of the slowest thread, in vector FMAs.
    basis: Basis
    grid: Grid
    cut: Cut


class Work(NamedTuple):
    """What the products of a transformed forward pass really do."""

    multiply_adds: int
    weights: int  # This counts the floats of weights that they read, in the form in which those are kept.


class Convolution:
    """Plans the passes over maps (n, h, w, channels) and weights (r, s, c / groups, k).

    The faster algorithms mix neighbouring pixels in ways that cancel only for finite values. `plain` rules
    them out, so that a NaN or an infinity reaches just the results whose windows hold it.
    """

    def __init__(self, space: Workspace, conv: Conv, *, plain: bool = False) -> None:
        self._space, self._conv, self._plain = space, conv, plain
        self._phases = Unstriding(space, conv)
        self._strided, self._inner = self._phases.needed, self._phases.inner
        self.chosen: dict[str, str] = {}
        self.work: Work | None = None

    def can_pool(self, size: int) -> bool:
        """Tells whether `forward` gains by also doing a max pool whose size and stride are both `size`."""
        alone, fused = self._best(backward=False), self._best(backward=False, pool=size)
        pooling = prod(self._conv.y_shape) / LANES * _POOL_COST / self._space.threads
        return bool(
            fused and fused.cost < (alone.cost if alone else self._direct_cost(backward=False)) + pooling
        )

    @property
    def is_prepared_product(self) -> bool:
        """Tells whether `forward`, without a pool, is one matrix product with weights packed beforehand."""
        return self._space.fixed and direct_prepared.applies(self._conv) and not self._best(backward=False)

    def forward(self, x: Array, w: Array, y: Sink, pooled: Pooled = Pooled()) -> list[Stage]:  # noqa: B008
        space, conv = self._space, self._conv
        if depthwise.applies(conv):
            self.chosen["y"] = "depthwise"
            return [[depthwise.forward(space, conv.window, x, w, y)]]
        if grouped.applies(conv):
            self.chosen["y"] = _BY_GROUPS
            return grouped.Grouped(space, conv).forward(x, w, y)
        if method := self._best(backward=False, pool=pooled.size):
            self.chosen["y"] = self._name(method) + (", with its pool" if pooled.size > 1 else "")
            self.work = self._work(method)
            before: list[Stage] = []
            if method.basis.stride == 1:
                before, x, w = self._phases.operands(x, w, fixed=space.fixed)
            return (
                before + TransformPass(space, method.basis, method.grid, method.cut, x, w, y, pooled).stages()
            )
        if self.is_prepared_product:
            self.chosen["y"] = "direct, weights prepared"
            return direct_prepared.forward(space, conv, x, w, y)
        return self._note("y", direct.forward(space, conv, x, w, y, bands=not self._plain))

    def backward(self, x: Array, w: Array, dy: Array, dx: Sink, dw: Sink, dbias: Sink) -> list[Stage]:
        """Plans the three gradients. dx is computed before dw is stored, so `dw` may update w itself."""
        space, conv = self._space, self._conv
        slides = depthwise.applies(conv) and grouped.can_pad(conv)
        if slides or grouped.applies(conv):
            by_groups = grouped.Grouped(space, conv)
            self.chosen["dx"] = self.chosen["dw"] = _BY_GROUPS
            if slides and all(map(ge, conv.window.kernel, conv.window.stride)):
                self.chosen["dx"] = "depthwise"
                stages = [depthwise.data_gradient(space, conv.window, dy, w, dx)]
            else:
                stages = by_groups.data_gradient(dy, w, dx)
            if slides and not self._plain:
                self.chosen["dw"] = "depthwise"
                return stages + depthwise.parameter_gradients(space, conv.window, x, dy, dw, dbias)
            stages += by_groups.weight_gradient(x, dy, dw)
        elif method := self._best(backward=True):
            self.chosen["dx"] = self.chosen["dw"] = self._name(method)
            return self._transformed_backward(method, x, w, dy, dx, Gradients(dw, dbias))
        else:
            stages = self._note("dx", direct.data_gradient(space, conv, dy, w, dx, bands=not self._plain))
            stages += self._note("dw", direct.weight_gradient(space, conv, x, dy, dw))
        *pixels, channels = zip(dy.shape, steps(dy), strict=True)
        bias = column_sums(space, Operand(dy, offsets(*pixels), offsets(channels)), dbias)
        return side_by_side([stages, bias])

    def methods(self, *, backward: bool, pool: int = 1) -> Iterator[Method]:
        """Yields each Winograd or FFT method that can do the pass, with a fused pool of size `pool`."""
        conv, inner, space = self._conv, self._inner, self._space
        if self._plain or conv.groups > 1 or conv.window.dilation != (1, 1):
            return
        kernel, pad, size = inner.window.kernel, inner.window.pad, (inner.h, inner.w)
        out: Pair = conv.y_shape[2] // pool * pool, conv.y_shape[3] // pool * pool
        sides, channels = (size, pad, out), (inner.c, inner.k)
        if backward:
            sides, channels = (
                (out, (kernel[0] - 1 - pad[0], kernel[1] - 1 - pad[1]), size),
                (inner.k, inner.c),
            )
        moved = (prod(inner.x_shape) + (0 if space.fixed else prod(inner.w_shape))) * (2 if backward else 1)
        phases = moved / LANES * _PHASE_COST / space.threads + 2 * TASK_CYCLES if self._strided else 0
        candidates: list[Basis] = [*winograd.bases(kernel), *fourier.bases(kernel)]
        for basis in candidates:
            grid = grid_for(basis, *sides)
            if grid.tile[0] % pool == grid.tile[1] % pool == 0:
                tiles = conv.n * prod(grid.size)
                cut = best_cut(basis, tiles, *channels, space.threads, backward, space.fixed)
                yield Method(cut.cost + phases, basis, grid, cut)
        for basis in () if backward else winograd.strided_bases(conv.window.kernel, conv.window.stride):
            grid = grid_for(basis, (conv.h, conv.w), conv.window.pad, out)
            if grid.tile[0] % pool == 0:
                tiles = conv.n * prod(grid.size)
                cut = best_cut(basis, tiles, conv.c, conv.k, space.threads, backward, space.fixed)
                yield Method(cut.cost, basis, grid, cut)

    def _best(self, *, backward: bool, pool: int = 1) -> Method | None:
        """Returns the cheapest method, or None if direct convolution should be faster.

        Direct convolution cannot fuse a pool, so with a pool the cheapest method is returned whatever it
        costs.
        """
        best = min(self.methods(backward=backward, pool=pool), key=lambda each: each.cost, default=None)
        return best if best and (pool > 1 or best.cost < self._direct_cost(backward=backward)) else None

    def _direct_cost(self, *, backward: bool) -> float:
        return direct.rough_cost(self._conv, backward=backward) / _DIRECT_EFFICIENCY / self._space.threads

    def _work(self, method: Method) -> Work:
        basis, conv = method.basis, self._inner if method.basis.stride == 1 else self._conv
        kept = basis.filter_points[-1] + 1 if method.cut.filters == "prepared" else basis.taps
        return Work(conv.n * prod(method.grid.size) * basis.points * conv.c * conv.k, kept * conv.c * conv.k)

    def _name(self, method: Method) -> str:
        phases = " on the phases of the stride" if self._strided and method.basis.stride == 1 else ""
        return method.basis.name + phases + (", weights prepared" if method.cut.filters == "prepared" else "")

    def _transformed_backward(
        self, method: Method, x: Array, w: Array, dy: Array, dx: Sink, gradients: Gradients
    ) -> list[Stage]:
        before, x, w = self._phases.operands(x, w, fixed=False)
        after, dx, dw = self._phases.gradients(dx, gradients.w)
        backward = TransformPass(self._space, method.basis, method.grid, method.cut, dy, w, dx, x=x)
        return before + backward.stages(gradients._replace(w=dw)) + after

    def _note(self, result: str, planned: direct.Planned) -> list[Stage]:
        """Records the algorithm that was chosen for a result, and returns its stages."""
        self.chosen[result] = planned.algorithm
        return planned.stages


def describe(chosen: dict[str, str]) -> str:
    """Names the algorithms of a layer's results in one line."""
    names = set(chosen.values())
    return names.pop() if len(names) == 1 else "; ".join(map(": ".join, chosen.items()))


def empty_maps(nchw: Shape) -> Array:
    n, c, h, w = nchw
    return empty((n, h, w, c))


def as_nchw(maps: Array) -> Array:
    return maps.transpose(0, 3, 1, 2)


def empty_filters(kcrs: Shape, allocate: Callable[[Shape], Array] = empty) -> Array:
    k, c, r, s = kcrs
    return allocate((r, s, c, k))


def as_kcrs(filters: Array) -> Array:
    return filters.transpose(3, 2, 0, 1)
