"""Runs a depthwise convolution together with the dense ones around it, a band of rows at a time.

The maps between them are the widest of a mobile network, and depthwise convolution does little work on each
value. In a chain those maps never leave a core's L2 cache. The producer writes into a ring of two bands, so a
thread that takes consecutive bands computes no row twice.
"""

from collections.abc import Callable, Hashable
from dataclasses import replace
from math import prod
from typing import NamedTuple

import numpy as np

from ...problems import Conv, Window
from ..runtime.machine import machine
from ..runtime.memory import Array, SeriesWorkspace, Table, Workspace, ceil_div
from ..runtime.partition import pieces
from ..runtime.plan import Stage
from ..runtime.series import NOTHING, Piece, Series, in_parallel, joined, moved, series
from ..runtime.sink import Sink
from . import depthwise, direct_prepared

_CACHE_SHARE = 0.75  # The ring, a band and the weights may take this share of the L2 cache.


class Link(NamedTuple):
    """One layer of a chain. `sink` makes the layer's sink for an array."""

    conv: Conv
    w: Array
    sink: Callable[[Array], Sink]


def _height(window: Window) -> int:
    return (window.kernel[0] - 1) * window.dilation[0] + 1


def can_produce(window: Window) -> bool:
    """Tells whether every row of a dense layer's result reads some of its source, and not padding alone."""
    return max(window.pad[0], window.pad_after[0]) < _height(window)


def band_rows(producer: Conv | None, centre: Conv, consumer: Conv | None, threads: int) -> int:
    """Returns how many rows of the result a band should have, or 0 if the layers are better run apart."""
    (n, c, rows, wide), (taps, _), (stride, _) = centre.y_shape, centre.window.kernel, centre.window.stride
    cache, dense = machine().l2, [each for each in (producer, consumer) if each]
    between = prod(centre.x_shape) * bool(producer) + prod(centre.y_shape) * bool(consumer)
    weights = sum(prod(each.w_shape) for each in dense)
    if between <= threads * cache or weights > cache / 4 or taps < stride + centre.window.pad[0]:
        return 0
    fewest = max(ceil_div(taps - stride, stride), 1)
    most = min(int(cache * _CACHE_SHARE - weights) // (c * (2 * stride * centre.w + wide)), rows)
    if n * rows < 2 * threads * fewest:
        return 0

    def duration(band: int) -> float:
        """Counts the rows of the busiest thread. Starting a band costs about a tenth of a row."""
        return ceil_div(n * ceil_div(rows, band), threads) * (band + 0.1)

    return min(range(fewest, max(most, fewest) + 1), key=duration)


class Chain:
    """Plans a chain, which has a producer, a consumer or both. The consumer's window is a single pixel.

    `preparations` gets the stages that pack the weights of each layer that is there, in order.
    """

    def __init__(self, space: Workspace, producer: Link | None, centre: Link, consumer: Link | None) -> None:
        self._whole, self._space = space, SeriesWorkspace(space)
        self._producer, self._centre, self._consumer = producer, centre, consumer
        self._links = [each for each in (producer, centre, consumer) if each]
        self._planned: dict[Hashable, tuple[Series, Array]] = {}
        self.preparations: list[list[Stage]] = [[] for _ in self._links]

    def stage(self, x: Array, y: Array, band: int, tallies: Table) -> Stage:
        """Plans the way from x to y, which must not overlap. Each layer's time goes to a tally of its own."""
        conv, bands = self._centre.conv, pieces(range(y.shape[1]), band)
        (taps, _), (stride, _), (pad, _) = conv.window.kernel, conv.window.stride, conv.window.pad
        starts = [min(max(each.start * stride - pad, 0), conv.h) for each in bands]
        # Band i needs the source's rows from starts[i] up to ends[i + 1]. Those before ends[i] are not new.
        ends = [min(i * band * stride + taps - stride - pad, conv.h) for i in range(len(bands) + 1)]
        slots = np.arange(conv.h)
        if self._producer:
            ring = self._space.private("ring", (1, 2 * band * stride, conv.w, conv.c))
            slots = (slots - ends[0]) % ring.shape[1]
        tasks = []
        for image in range(len(x)):
            source, result = x[image : image + 1], y[image : image + 1]
            preludes = fresh = [NOTHING] * len(bands)
            if self._producer:
                preludes, fresh = (
                    [self._produce(source, range(*each), ring, slots) for each in zip(*edges, strict=False)]
                    for edges in ((starts, ends), (ends, ends[1:]))
                )
                source = ring
            for i, rows in enumerate(bands):
                steps = joined([fresh[i], self._finish(source, slots, result, rows)])
                tasks.append([Piece(preludes[i], steps, *preludes[i + 1 : i + 2])])
        return [in_parallel(self._whole, tasks, tallies)]

    def _produce(self, x: Array, rows: range, ring: Array, slots: Table) -> Series:
        """Plans some rows of the producer's result, whose slots in the ring are adjacent."""
        if not rows:
            return NOTHING
        conv, slot = self._links[0].conv, int(slots[rows.start])
        window = conv.window
        top = rows.start * window.stride[0] - window.pad[0]
        bottom = top + (len(rows) - 1) * window.stride[0] + _height(window)
        above, below = max(-top, 0), max(bottom - conv.h, 0)
        source = x[:, top + above : bottom - below]
        window = replace(window, pad=(above, window.pad[1]), extra_pad=(below - above, window.extra_pad[1]))
        part = replace(conv, n=1, h=source.shape[1], window=window)
        return self._dense(0, part, source, ring[:, slot : slot + len(rows)], source, slot)

    def _finish(self, x: Array, slots: Table, y: Array, rows: range) -> Series:
        """Plans some rows of the depthwise layer, and of the consumer."""
        (conv, w, sink), result = self._centre, y[:, rows.start : rows.stop]
        out = self._space.private("band", (*result.shape[:3], conv.c)) if self._consumer else result
        launch = depthwise.band(self._space, conv.window, x, slots, w, sink(out), rows.start)
        steps = series([launch], tally=int(bool(self._producer)))
        if not self._consumer:
            return steps
        part = replace(self._consumer.conv, n=1, h=len(rows))
        return joined([steps, self._dense(len(self._links) - 1, part, out, result, result)])

    def _dense(self, link: int, part: Conv, x: Array, y: Array, outer: Array, slot: int = 0) -> Series:
        """Plans a part of a dense layer. Parts that differ only in where `outer` lies share their tables."""
        if (key := (link, part, slot)) not in self._planned:
            _, w, sink = self._links[link]
            stages = direct_prepared.forward(self._space, part, x, w, sink(y))
            self._planned[key] = series([launch for stage in stages for launch in stage], link), outer
            self.preparations[link] += self._whole.preparation
            self._whole.preparation = []
        steps, planned_for = self._planned[key]
        return moved(steps, planned_for, outer)
