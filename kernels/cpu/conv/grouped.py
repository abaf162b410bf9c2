"""Convolution in groups too narrow to fill a vector, including depthwise. Vector lanes run over the groups.

Channels are reordered from (groups, c) to (c, groups), and the groups are padded to `pitch`, a whole number
of vectors. Every pass is then a matrix product, as in `direct`, but one whose elements are vectors.
"""

from itertools import product as combinations
from math import prod
from typing import NamedTuple

import numpy as np

from ...problems import Conv
from ..layers.window_axes import Axis, Run, data_gradient_axes, forward_axes, padded_extent
from ..matmul.indexed import add_up, offsets
from ..runtime.compiler import Kernel, Launch, outline
from ..runtime.copying import clear_around, reorder
from ..runtime.memory import Array, Table, Workspace, ceil_div, round_up, steps
from ..runtime.plan import Stage
from ..runtime.sink import Sink
from ..simd.blocks import Block, flip, full, vectors_of
from ..simd.load_store import ALL, load, store_columns
from ..simd.pointers import Floats, Integers, listed, spaced
from ..simd.target import LANES, TILE_ROWS, TILE_VECTORS

_BLOCK_TERMS = 96  # This many terms are summed at a time, so that their operands stay in the cache.
_REORDER_COST = 1.5  # Moving one float takes as long as this many vector FMAs.


class _Product(NamedTuple):
    """Describes c[c_rows[i] + j × pitch] = Σ_t a[a_rows[i] + a_terms[t]] × b[b_terms[t] + j × b_step]."""

    a: Floats
    a_rows: Integers
    a_terms: Integers
    b: Floats
    b_terms: Integers
    b_step: int
    c: Floats
    c_rows: Integers
    pitch: int
    m: int
    n: int
    terms: int
    rows_per_task: int
    terms_per_task: int  # If this is less than `terms`, tasks give partial sums that lie m × n × pitch apart.


@outline
def _tile(
    tile: Block, p: _Product, i: int, end: int, j: int, lane: int, near: int, far: int, out: Floats, add: bool
) -> None:
    blank, a = full(1, 1, 0), listed(p.a + lane, p.a_rows + i, end - i, TILE_ROWS)
    b = spaced(p.b + (j * p.b_step + lane), p.b_step, ALL, vectors_of(tile))
    for t in range(near, far):
        tile += load(a + p.a_terms[t], ALL, blank) * flip(load(b + p.b_terms[t], ALL, blank))
    store_columns(listed(out + (j * p.pitch + lane), p.c_rows + i, end - i, TILE_ROWS), p.pitch, tile, add)


@Kernel
def _multiply(p: _Product, task: int, scratch: Floats) -> None:
    part, rows = divmod(task, (p.m + p.rows_per_task - 1) // p.rows_per_task)
    top, first = rows * p.rows_per_task, part * p.terms_per_task
    end, last = min(top + p.rows_per_task, p.m), min(first + p.terms_per_task, p.terms)
    out, whole = p.c + part * p.m * p.n * p.pitch, p.n - p.n % TILE_VECTORS
    for near in range(first, max(last, first + 1), _BLOCK_TERMS):  # This runs once even if the sum is empty.
        far = min(near + _BLOCK_TERMS, last)
        for i in range(top, end, TILE_ROWS):
            for lane in range(0, p.pitch, LANES):
                for j in range(0, whole, TILE_VECTORS):
                    _tile(full(TILE_ROWS, TILE_VECTORS, 0), p, i, end, j, lane, near, far, out, near > first)
                for j in range(whole, p.n):
                    _tile(full(TILE_ROWS, 1, 0), p, i, end, j, lane, near, far, out, near > first)


def can_pad(conv: Conv) -> bool:
    """Tells whether the padding is small enough beside the map for a padded copy to be made."""
    sides = zip(conv.window.pad, conv.window.pad_after, (conv.h, conv.w), strict=True)
    return all(before + after <= 2 * size for before, after, size in sides)


def applies(conv: Conv) -> bool:
    """Tells whether running the lanes over the groups should be faster than direct convolution."""
    c, k, taps = conv.c // conv.groups, conv.k // conv.groups, prod(conv.window.kernel)
    by_groups = taps * c * k * ceil_div(conv.groups, LANES) * 1.2 + (conv.c + conv.k) * _REORDER_COST
    return conv.groups > 1 and can_pad(conv) and by_groups < taps * conv.c * (ceil_div(k, LANES) + 0.5)


class Grouped:
    """Plans the passes over maps (n, h, w, channels) and weights (r, s, c / groups, k)."""

    def __init__(self, space: Workspace, conv: Conv) -> None:
        self._space, self._conv, self._pitch = space, conv, round_up(conv.groups, LANES)

    def forward(self, x: Array, w: Array, y: Sink) -> list[Stage]:
        stage, filters = self._by_lanes(w, "filters")
        return self._correlate(stage, x, filters, y, forward_axes(self._conv.window, x.shape[1:3]))

    def data_gradient(self, dy: Array, w: Array, dx: Sink) -> list[Stage]:
        stage, filters = self._by_lanes(w, "filters")
        axes = data_gradient_axes(self._conv.window, dx.values.shape[1:3])
        return self._correlate(stage, dy, filters.swapaxes(2, 3), dx, axes)

    def weight_gradient(self, x: Array, dy: Array, dw: Sink) -> list[Stage]:
        space, (r, s, c, _), pitch = self._space, dw.values.shape, self._pitch
        (v,), (u,) = runs = [
            axis.runs(skip_padding=False) for axis in forward_axes(self._conv.window, x.shape[1:3])
        ]
        padding, x, top, left = self._padded(x, *runs)
        stage, dy = self._by_lanes(dy, "results")
        (n, oh, ow, k, _), (xn, xh, xw, xc, _), (yn, yh, yw, yk, _) = dy.shape, steps(x), steps(dy)
        taps, pixels = offsets((v.shifts, xh), (u.shifts, xw), (c, xc)), n * oh * ow
        windows = offsets((n, xn), (v.anchors + top, xh), (u.anchors + left, xw))
        each = space.share(pixels, len(taps) * k * pitch / LANES)
        parts = space.temporary("partial gradients", (ceil_div(pixels, each), r, s, c, k, pitch))
        total, b = (
            space.temporary("grouped filters", parts.shape[1:]),
            (dy, offsets((n, yn), (oh, yh), (ow, yw)), yk),
        )
        sizes = pitch, len(taps), k, pixels, len(taps), each
        product = _Product(x, taps, windows, *b, parts, offsets((len(taps), k * pitch)), *sizes)
        adding = add_up(space, parts.reshape(len(parts), -1, pitch), Sink(total.reshape(-1, pitch)))
        return [
            padding + stage,
            [_multiply.launch(product, len(parts))],
            adding,
            [self._restore_order(total, dw)],
        ]

    def _correlate(self, before: Stage, x: Array, w: Array, y: Sink, axes: list[Axis]) -> list[Stage]:
        """Plans y(n oh ow, k) = x(n oh ow, r s c) w(r s c, k), for w(r, s, c, k, groups)."""
        down, across = (axis.runs(skip_padding=False) for axis in axes)
        padding, x, top, left = self._padded(x, down, across)
        n, (_, _, c, k, pitch) = len(x), w.shape
        out = self._space.temporary("grouped results", (*y.values.shape[:3], k, pitch))
        (xn, xh, xw, xc, _), (yn, yh, yw, _, _), (wr, ws, wc, wk, _) = steps(x), steps(out), steps(w)
        products = []
        for v, u in combinations(down, across):
            corners = offsets((n, xn), (v.anchors + top, xh), (u.anchors + left, xw))
            a = x, corners, offsets((v.shifts, xh), (u.shifts, xw), (c, xc))
            b = w, offsets((v.terms, wr), (u.terms, ws), (c, wc)), wk
            m, terms = len(corners), len(a[2])
            each = TILE_ROWS * self._space.share(
                ceil_div(m, TILE_ROWS), TILE_ROWS * (terms + 4) * k * pitch / LANES
            )
            results = offsets((n, yn), (v.results, yh), (u.results, yw))
            product = _Product(*a, *b, out, results, pitch, m, k, terms, each, terms)
            products.append(_multiply.launch(product, ceil_div(m, each)))
        return [before + padding, products, [self._restore_order(out, y)]]

    def _order(self, channels: int) -> Table:
        """Maps each place in (c, pitch) to its channel in (groups, c). Spare lanes repeat the last group."""
        groups = self._conv.groups
        return offsets(
            (channels // groups, 1), (np.minimum(np.arange(self._pitch), groups - 1), channels // groups)
        )

    def _by_lanes(self, array: Array, role: str) -> tuple[Stage, Array]:
        """Reorders a 4-D array's channels to (c, pitch). Returns the stage, and the 5-D array it fills."""
        *outer, channels = array.shape
        if channels == self._conv.groups == self._pitch:
            return [], array[..., None, :]
        ordered = self._space.temporary(
            f"grouped {role}", (*outer, channels // self._conv.groups * self._pitch)
        )
        stage = [reorder(self._space, array, self._order(channels), Sink(ordered))]
        return stage, ordered.reshape(*outer, -1, self._pitch)

    def _padded(self, x: Array, down: list[Run], across: list[Run]) -> tuple[Stage, Array, int, int]:
        """Reorders x as `_by_lanes` does, and pads it. Returns the stage, the padded maps, and x's corner."""
        (n, h, w, channels), space = x.shape, self._space
        (size, (top, left)), order = padded_extent(down, across, (h, w)), self._order(channels)
        padded = space.temporary("padded", (n, *size, len(order)))
        stage = [reorder(space, x, order, Sink(padded[:, top : top + h, left : left + w]))]
        stage += clear_around(space, padded, (top, left), (h, w))
        return stage, padded.reshape(*padded.shape[:3], -1, self._pitch), top, left

    def _restore_order(self, by_lanes: Array, sink: Sink) -> Launch:
        """Copies results into the sink, with their channels back in the order (groups, c)."""
        order = offsets((self._conv.groups, 1), (by_lanes.shape[3], self._pitch))
        return reorder(self._space, by_lanes.reshape(*by_lanes.shape[:3], -1), order, sink)
