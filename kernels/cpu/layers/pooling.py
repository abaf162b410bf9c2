"""Max and average pooling on maps (n, h, w, channels), and the sum of overlapping patches.

A link joins a result pixel to a source pixel that it reads. Each result pixel follows its own links, so no
two tasks write to the same place. Max pooling records each window's winner, which is the tap that held the
maximum, and the backward pass sends the gradient there.
"""

from math import inf, prod
from typing import NamedTuple

import numpy as np

from ...problems import Window
from ..runtime.compiler import Kernel, Launch
from ..runtime.memory import Array, Workspace, steps
from ..runtime.partition import Rectangles, rectangle, rectangles
from ..runtime.sink import Sink, emit
from ..simd.blocks import full, maximum, where_equal, where_greater, width
from ..simd.load_store import load, store
from ..simd.pointers import Floats, Integers, present
from ..simd.target import TILE_VECTORS
from .window_axes import Axis, data_gradient_axes, forward_axes

NO_WINNER = -1.0  # This replaces the winner of a window that passes no gradient back.
LINK_COST = 6  # Following one link takes this many cycles for each vector.


class _Links(NamedTuple):
    """The links along one axis, where result i has those from starts[i] up to starts[i + 1].

    A link between pixels combines one link from each axis, by adding their offsets, pixels and taps.
    """

    results: int
    starts: Integers
    offsets: Integers  # Each is the offset of a link's source within its image.
    pixels: Integers  # Each is the number of the source pixel within its image.
    taps: Floats  # Each is the number of the tap within the window.


class _Pooling(NamedTuple):
    source: Floats
    image_step: int
    image_pixels: int
    result: Sink
    result_pitch: int
    winners: Floats  # (n, oh, ow, channels), or None
    floor: float
    down: _Links
    across: _Links
    cut: Rectangles


@Kernel
def _largest(p: _Pooling, task: int, scratch: Floats) -> None:
    """Takes the maximum over each pixel's links, and records the winners if there is an array for them."""
    down, across, lowest = p.down, p.across, full(1, TILE_VECTORS, -inf)
    first, last, near, far = rectangle(p.cut, task)
    for row in range(first, last):
        image, i = divmod(row, down.results)
        for j in range(across.results):
            pixel = row * across.results + j
            for c in range(near, far, width(lowest)):
                best, winner, count = lowest, full(1, TILE_VECTORS, NO_WINNER), far - c
                for v in range(down.starts[i], down.starts[i + 1]):
                    line = p.source + (image * p.image_step + down.offsets[v] + c)
                    for u in range(across.starts[j], across.starts[j + 1]):
                        value = load(line + across.offsets[u], count, lowest)
                        if present(p.winners):
                            winner = where_greater(value, best, down.taps[v] + across.taps[u], winner)
                        best = maximum(best, value)
                emit(p.result, best, pixel * p.result_pitch + c, c, count)
                if present(p.winners):
                    winner = where_greater(best, p.floor, winner, NO_WINNER)
                    store(p.winners + (pixel * p.cut.channels + c), count, winner)


@Kernel
def _total(p: _Pooling, task: int, scratch: Floats) -> None:
    """Sums over each pixel's links. If there are `winners`, only the links that won count."""
    down, across, blank = p.down, p.across, full(1, TILE_VECTORS, 0)
    first, last, near, far = rectangle(p.cut, task)
    for row in range(first, last):
        image, i = divmod(row, down.results)
        for j in range(across.results):
            for c in range(near, far, width(blank)):
                total, count = blank, far - c
                for v in range(down.starts[i], down.starts[i + 1]):
                    line = p.source + (image * p.image_step + down.offsets[v] + c)
                    for u in range(across.starts[j], across.starts[j + 1]):
                        value = load(line + across.offsets[u], count, blank)
                        if present(p.winners):
                            pixel = image * p.image_pixels + down.pixels[v] + across.pixels[u]
                            winner = load(p.winners + (pixel * p.cut.channels + c), count, blank)
                            value = where_equal(winner, down.taps[v] + across.taps[u], value, 0)
                        total += value
                emit(p.result, total, (row * across.results + j) * p.result_pitch + c, c, count)


def max_pool(
    space: Workspace, window: Window, x: Array, y: Sink, winners: Array | None, floor: float
) -> Launch:
    """Plans a max pool. A window whose maximum is no more than `floor` gets no winner."""
    axes = forward_axes(window, x.shape[1:3])
    return _launch(space, _largest, axes, x, y, winners=winners, floor=floor)


def max_pool_backward(space: Workspace, window: Window, dy: Array, winners: Array, dx: Sink) -> Launch:
    return _launch(space, _total, _backward_axes(window, dx), dy, dx, winners=winners)


def average_pool(space: Workspace, window: Window, x: Array, y: Sink) -> Launch:
    return _launch(space, _total, forward_axes(window, x.shape[1:3]), x, _averaging(window, y))


def average_pool_backward(space: Workspace, window: Window, dy: Array, dx: Sink) -> Launch:
    return _launch(space, _total, _backward_axes(window, dx), dy, _averaging(window, dx))


def add_patches(space: Workspace, window: Window, patches: Array, dx: Sink) -> Launch:
    """Lay each of patches(n, oh, ow, r, s, channels) over the window that it came from, and add them up."""
    return _launch(space, _total, _backward_axes(window, dx), patches, dx, tap_steps=steps(patches)[3:5])


def _backward_axes(window: Window, dx: Sink) -> list[Axis]:
    return data_gradient_axes(window, dx.values.shape[1:3])


def _averaging(window: Window, sink: Sink) -> Sink:
    return sink._replace(alpha=np.full(1, 1 / prod(window.kernel), np.float32))


def _links(axis: Axis, source_step: int, tap_step: int, pixels_per_source: int, taps_per_tap: int) -> _Links:
    starts, sources, taps = axis.links()
    offsets, numbers = sources * source_step + taps * tap_step, (taps * taps_per_tap).astype(np.float32)
    return _Links(len(axis.source), starts, offsets, sources * pixels_per_source, numbers)


def _launch(
    space: Workspace,
    kernel: Kernel[_Pooling],
    axes: list[Axis],
    source: Array,
    result: Sink,
    *,
    winners: Array | None = None,
    floor: float = 0,
    tap_steps: tuple[int, ...] = (0, 0),
) -> Launch:
    (n, h, w, channels), (image_step, row_step, pixel_step, *_) = result.values.shape, steps(source)
    down = _links(axes[0], row_step, tap_steps[0], source.shape[2], axes[1].source.shape[1])
    across = _links(axes[1], pixel_step, tap_steps[1], 1, 1)
    links_per_row = len(down.offsets) / h * len(across.offsets)
    cut = rectangles(space, n * h, channels, (links_per_row + w) * LINK_COST)
    pixels, pitch = prod(source.shape[1:3]), steps(result.values)[2]
    pooling = _Pooling(source, image_step, pixels, result, pitch, winners, floor, down, across, cut)
    return kernel.launch(pooling, cut.tasks)
