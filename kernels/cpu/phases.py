"""A strided convolution as one of stride 1, with a smaller filter and more channels.

Each block of stride × stride pixels becomes one pixel, in maps and filters alike. An 11 × 11 filter
at stride 4 over 3 channels becomes 3 × 3 over 48, which fills the lanes and suits Winograd.
"""

from dataclasses import dataclass
from math import prod

from ..problems import Conv, Pair, Window
from .copying import copy, surround
from .memory import Array, Workspace, ceil_div
from .plan import Stage
from .sink import Sink


def unstrided(conv: Conv) -> Conv:
    """Its result may have spare rows and columns at the end, where no window reaches the last pixels."""
    window, outputs, sizes = conv.window, conv.y_shape[2:], (conv.h, conv.w)
    r, s = map(ceil_div, window.kernel, window.stride)
    h, w = (
        max(outputs[i] + (r, s)[i] - 1, ceil_div(window.pad[i] + sizes[i], window.stride[i])) for i in (0, 1)
    )
    return Conv(conv.n, conv.c * prod(window.stride), h, w, conv.k, Window((r, s)))


@dataclass(frozen=True)
class Phases:
    """Moves maps (n, h, w, c), after `pad` zeros, to and from blocks (n, h', w', stride × stride × c)."""

    space: Workspace
    stride: Pair
    pad: Pair

    def split(self, maps: Array, blocks: Array, role: str) -> list[Stage]:
        padded = self._padded(blocks, role)
        return [
            surround(self.space, maps, padded, self.pad),
            [copy(self.space, self._by_block(padded), Sink(self._by_row(blocks)))],
        ]

    def join(self, blocks: Array, maps: Sink, role: str) -> list[Stage]:
        padded, (top, left), (_, h, w, _) = self._padded(blocks, role), self.pad, maps.values.shape
        return [
            [copy(self.space, self._by_row(blocks), Sink(self._by_block(padded)))],
            [copy(self.space, padded[:, top : top + h, left : left + w], maps)],
        ]

    def _padded(self, blocks: Array, role: str) -> Array:
        (n, h, w, c), (down, across) = blocks.shape, self.stride
        return self.space.temporary(role, (n, h * down, w * across, c // (down * across)))

    def _by_block(self, padded: Array) -> Array:
        (n, h, w, _), (down, across) = padded.shape, self.stride
        return padded.reshape(n * h // down, down, w // across, -1)

    def _by_row(self, blocks: Array) -> Array:
        n, h, w, _ = blocks.shape
        return blocks.reshape(n * h, w, self.stride[0], -1).swapaxes(1, 2)


def as_map(filters: Array) -> Array:
    """Contiguous filters (r, s, c, k) as one image with c × k channels."""
    return filters.reshape(1, *filters.shape[:2], -1)
