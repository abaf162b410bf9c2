"""Direct convolution, where every pass is a matrix product whose operands are read through offset tables.

Maps are (n, h, w, channels) and weights (r, s, c / groups, k). Along each axis, a `Run` groups the results
that use the same taps, and each pair of a vertical and a horizontal run is one product. Padding is either
skipped, which makes more runs, or supplied by a padded copy of the source.
"""

from itertools import product as combinations
from math import prod
from typing import NamedTuple

import numpy as np

from ...problems import Conv, Window
from ..layers.pooling import LINK_COST, add_patches
from ..layers.window_axes import (
    Axis,
    Run,
    data_gradient_axes,
    forward_axes,
    padded_extent,
    weight_gradient_axes,
)
from ..matmul.indexed import PACK_COST, offsets, operand, product, side_by_side
from ..matmul.indexed_blocks import Operand, Result
from ..matmul.strided import gemm
from ..runtime.copying import copy, reorder, surround
from ..runtime.machine import machine
from ..runtime.memory import TASK_CYCLES, Array, Table, Workspace, ceil_div, empty, round_up, steps, zeros
from ..runtime.plan import Stage
from ..runtime.sink import Sink, part_of
from ..simd.target import LANES, TILE_COLUMNS, TILE_ROWS

_MAX_PATCHES = 1 << 24  # Patches are not used if those of one image would take more floats than this.
_BAND_COST = 40  # Copying the filters of one tap and channel into a band costs this many vector FMAs.
_MAX_RUNS = 16  # Skipping padding may make this many runs on an axis. Each pair of runs needs tables.


class Planned(NamedTuple):
    stages: list[Stage]
    algorithm: str
    cost: float  # This is the estimated time, in vector FMAs.


def rough_cost(conv: Conv, *, backward: bool) -> float:
    """Estimates a pass's time in vector FMAs, assuming that padding is skipped and few filters use bands."""
    n, k, oh, ow = conv.y_shape
    pixels, (r, s) = n * oh * ow, conv.window.kernel
    links = n * prod(int(axis.inside.sum()) for axis in forward_axes(conv.window, (conv.h, conv.w)))
    vectors = ceil_div(k, LANES)

    def vectors_in_bands(channels: int) -> float:
        wasted = TILE_COLUMNS / channels * conv.window.stride[1] / s
        return min(ceil_div(channels, LANES) + 0.15, 1.25 * channels / LANES * (1 + wasted))

    cost = links * conv.c * vectors_in_bands(k) + (r * s * conv.c + pixels / 2) * vectors * PACK_COST
    if backward:
        if conv.c < LANES:  # dx is computed in bands or through patches.
            cost = min(cost + links * 2 * LINK_COST, links * k * vectors_in_bands(conv.c))
        cost += links * conv.c * (vectors + 0.15) + pixels * vectors * 4 * PACK_COST
    return cost


def forward(space: Workspace, conv: Conv, x: Array, w: Array, y: Sink, *, bands: bool) -> Planned:
    if conv.window == Window((1, 1)) and conv.groups == 1 and prod(x.shape[:3]) < TILE_ROWS:
        return _unpacked(space, conv, x, w, y)
    axes = forward_axes(conv.window, (conv.h, conv.w))
    return _correlate(space, x, _by_group(w, conv.groups), y, axes, bands)


def _unpacked(space: Workspace, conv: Conv, x: Array, w: Array, y: Sink) -> Planned:
    """Plans a 1 × 1 convolution over so few pixels that packing the weights would not pay."""
    sums = space.temporary("sums", y.values.shape)
    stages = gemm(space, x.reshape(-1, conv.c), w[0, 0], Sink(sums.reshape(-1, conv.k)))
    stages.append([reorder(space, sums, np.arange(conv.k), y)])
    return Planned(stages, "direct, weights streamed", rough_cost(conv, backward=False))


def data_gradient(space: Workspace, conv: Conv, dy: Array, w: Array, dx: Sink, *, bands: bool) -> Planned:
    axes = data_gradient_axes(conv.window, (conv.h, conv.w))
    gathered = _correlate(space, dy, _by_group(w, conv.groups).swapaxes(3, 4), dx, axes, bands)
    return _through_patches(space, conv, dy, w, dx, gathered.cost) or gathered


def _through_patches(
    space: Workspace, conv: Conv, dy: Array, w: Array, dx: Sink, rival: float
) -> Planned | None:
    """Plans dx by computing patches(n oh ow, r s c) = dy(n oh ow, k) w(r s c, k)ᵀ and adding them up.

    No product is wasted on padding or on idle lanes, but every tap costs a trip through memory. Returns None
    unless that costs less than `rival`.
    """
    (n, oh, ow, k), (r, s, c, _) = dy.shape, w.shape
    per_pixel = ceil_div(r * s * c, LANES) * (k + PACK_COST) + r * s * ceil_div(c, LANES) * LINK_COST
    cost = n * oh * ow * per_pixel + (n * conv.h * conv.w + k * r * s * c / LANES) * 2 * PACK_COST
    per_image = oh * ow * r * s * c
    if conv.groups > 1 or per_image > _MAX_PATCHES or cost >= rival:
        return None
    stages, each = [], max(machine().l3 // per_image, 1)  # The patches of these images stay in the cache.
    for first in range(0, n, each):
        images = np.s_[first : first + each]
        patches = space.temporary("patches", (len(dy[images]), oh, ow, r, s, c))
        *pixels, filters = zip(dy[images].shape, steps(dy), strict=True)
        a = Operand(dy[images], offsets(*pixels), offsets(filters))
        result = Result(Sink(patches), offsets((len(a.rows), r * s * c)))
        stages += product(space, a, operand(w.reshape(-1, k).T), result)
        stages.append([add_patches(space, conv.window, patches, part_of(dx, images))])
    return Planned(stages, "direct through patches", cost)


def weight_gradient(space: Workspace, conv: Conv, x: Array, dy: Array, dw: Sink) -> Planned:
    """Plans dw(r s c, k) = x(r s c, n oh ow) dy(n oh ow, k)."""
    c, k = conv.c // conv.groups, conv.k // conv.groups
    choices = [_choices(axis) for axis in weight_gradient_axes(conv.window, (conv.h, conv.w))]
    (down, across), cost = _cheapest(choices, x, rows=c, depth=conv.n * conv.groups, columns=k)
    padding, x, top, left = _padded(space, x, down, across)
    (xn, xh, xw, _), (yn, yh, yw, _), (wr, ws, wc, _) = steps(x), steps(dy), steps(dw.values)
    products = []
    for v, u in combinations(down, across):
        taps = offsets((v.anchors + top, xh), (u.anchors + left, xw), (c, 1))
        a = Operand(x, taps, offsets((conv.n, xn), (v.shifts, xh), (u.shifts, xw)), c)
        b = Operand(dy, offsets((conv.n, yn), (v.terms, yh), (u.terms, yw)), offsets((k, 1)), k)
        result = Result(dw, offsets((v.results, wr), (u.results, ws), (c, wc)), k)
        products.append(product(space, a, b, result, conv.groups))
    return Planned([padding, *side_by_side(products)], "direct", cost)


def _by_group(w: Array, groups: int) -> Array:
    """Returns a view of w(r, s, c, k) as (groups, r, s, c, k / groups)."""
    return np.moveaxis(w.reshape(*w.shape[:3], groups, -1), 3, 0)


def _correlate(space: Workspace, x: Array, w: Array, y: Sink, axes: list[Axis], bands: bool) -> Planned:
    """Plans y(n oh ow, k) = x(n oh ow, r s c) w(r s c, k), for each group of w(groups, r, s, c, k)."""
    groups, _, _, c, k = w.shape
    n = len(x)
    choices = [_choices(axis) for axis in axes]
    dense = groups == 1 and steps(y.values)[2] == k
    pixels = _band_pixels(axes[1], k, n * len(axes[0].source)) if bands and dense else 1
    preparation: Stage = []
    if pixels > 1:
        preparation, w, y, runs = _banded(space, w[0], y, axes[1], pixels)
        choices[1] = [runs]
    (down, across), cost = _cheapest(choices, x, rows=n, depth=c * groups, columns=k * pixels)
    padding, x, top, left = _padded(space, x, down, across)
    (xn, xh, xw, _), (yn, yh, yw, _), (wg, wr, ws, wc, wk) = steps(x), steps(y.values), steps(w)
    products = []
    for v, u in combinations(down, across):
        corners = offsets((n, xn), (v.anchors + top, xh), (u.anchors + left, xw))
        a = Operand(x, corners, offsets((v.shifts, xh), (u.shifts, xw), (c, 1)), c)
        b = Operand(w, offsets((v.terms, wr), (u.terms, ws), (c, wc)), offsets((k * u.pixels, wk)), wg)
        result = Result(y, offsets((n, yn), (v.results, yh), (u.results, yw)), k)
        products.append(product(space, a, b, result, groups))
    name = "direct" if pixels == 1 else f"direct in bands of {pixels}"
    return Planned([preparation + padding, *side_by_side(products)], name, cost)


# Padding


def _choices(axis: Axis) -> list[list[Run]]:
    """Returns the runs that read the padding, and also those that skip it unless they are too many."""
    padded, skipping = axis.runs(skip_padding=False), axis.runs(skip_padding=True)
    return [padded, skipping] if len(skipping) <= max(_MAX_RUNS, len(padded)) else [padded]


def _cheapest(
    choices: list[list[list[Run]]], source: Array, *, rows: int, depth: int, columns: int
) -> tuple[tuple[list[Run], ...], float]:
    """Returns the cheapest choice of runs for the two axes, and its cost.

    In a product, each result of a run stands for `rows` rows, and each term for `depth` steps of the sum.
    """
    n, h, w, channels = source.shape

    def cost(choice: tuple[list[Run], ...]) -> float:
        down, across = choice
        area = prod(padded_extent(down, across, (h, w))[0])
        total = 0.0 if area == h * w else n * area * channels / LANES * 2 * PACK_COST + TASK_CYCLES
        for v, u in combinations(down, across):
            height = round_up(rows * len(v.results) * len(u.results), TILE_ROWS) + 2 * PACK_COST
            total += height * depth * len(v.terms) * len(u.terms) * ceil_div(columns, LANES) + TASK_CYCLES / 4
        return total

    return min(((choice, cost(choice)) for choice in combinations(*choices)), key=lambda pair: pair[1])


def _padded(space: Workspace, x: Array, down: list[Run], across: list[Run]) -> tuple[Stage, Array, int, int]:
    """Surrounds x with the zeros that the runs read. Returns the stage, the padded maps, and x's corner."""
    n, h, w, c = x.shape
    size, corner = padded_extent(down, across, (h, w))
    if size == (h, w):
        return [], x, 0, 0
    padded = space.temporary("padded", (n, *size, c))
    return surround(space, x, padded, corner), padded, *corner


# Bands. A result with few channels, such as the gradient of an RGB image, would leave most lanes idle. So
# adjacent pixels share one row of the product, each with its own shifted copy of the filter.


def _band_pixels(axis: Axis, channels: int, lines: int) -> int:
    """Returns how many pixels should share a row, when the result has `lines` lines along this axis."""
    results, taps = axis.source.shape

    def cost(rows: float, terms: int, columns: int) -> float:
        vectors = ceil_div(columns, LANES) + 0.25  # A narrow tile loads more for each FMA.
        return (lines * rows + 2 * PACK_COST) * terms * vectors

    best, least = 1, 0.8 * cost(results / axis.period, taps, channels)
    for pixels in range(max(axis.period, 2), min(2 * TILE_COLUMNS // channels, results) + 1):
        if pixels % axis.period == 0:
            linked = axis.linked[:pixels]
            terms = len(np.unique(axis.source[:pixels][linked]))
            total = cost(ceil_div(results, pixels), terms, pixels * channels) + linked.sum() * _BAND_COST
            if total < 0.95 * least:
                best, least = pixels, total
    return best


def _banded(
    space: Workspace, w: Array, y: Sink, axis: Axis, pixels: int
) -> tuple[Stage, Array, Sink, list[Run]]:
    """Plans the copy of w(r, s, c, k) into band(1, r, sources, c, pixels × k), shifted for each pixel.

    Returns that stage, the band, the sink with its bias repeated for each pixel, and the runs along the axis.
    """
    r, _, c, k = w.shape
    sources = np.unique(axis.source[:pixels][axis.linked[:pixels]])
    shifts = sources - sources[0]
    band = zeros((r, int(shifts[-1]) + 1, c, pixels, k))
    stage = []
    for pixel in range(pixels):
        taps = np.flatnonzero(axis.linked[pixel])
        if len(taps):
            places = _evenly_spaced(band[:, :, :, pixel], axis.source[pixel, taps] - sources[0])
            stage.append(copy(space, _evenly_spaced(w, taps), Sink(places)))
    if y.bias is not None:
        bias = empty((pixels, k))
        stage.append(copy(space, y.bias, Sink(bias)))
        y = y._replace(bias=bias)

    results = len(axis.source)
    starts = np.arange(0, results, pixels)
    anchors = axis.source[starts, 0] - axis.source[0, 0] + sources[0]
    whole, rest = divmod(results, pixels)
    runs = [Run(starts[:whole], shifts, anchors[:whole], shifts, pixels)]
    if rest:
        runs.append(Run(starts[whole:], shifts, anchors[whole:], shifts, rest))
    return stage, band.reshape(1, r, -1, c, pixels * k), y, runs


def _evenly_spaced(array: Array, positions: Table) -> Array:
    """Returns array[:, positions] as a view, which is possible because the positions are evenly spaced."""
    step = positions[1] - positions[0] if len(positions) > 1 else 1
    return array[:, positions[0] :: step][:, : len(positions)]
