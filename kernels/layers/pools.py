"""The layers `maxpool` and `avgpool`."""

from collections.abc import Iterable
from dataclasses import replace
from math import prod

from .. import lazy_numpy as np
from ..lazy_numpy import Array, Exact
from .fields import LayerFields, Shape
from .interface import Gradients, L, LayerType
from .windows import WINDOW_KEYS, output_size, padded, taps, unpadded


class _Pool(LayerType):
    required = frozenset({"kernel"})
    optional = WINDOW_KEYS
    strides_by_kernel = True

    def infer(self, layer: L, shapes: list[Shape], inference: bool) -> L:
        pad, kernel = layer.window.pad, layer.window.kernel
        if len(layer.in_shape) == 3 and not inference and (2 * pad[0] > kernel[0] or 2 * pad[1] > kernel[1]):
            raise ValueError(f"a pool's pad {list(pad)} must be at most half its kernel {list(kernel)}")
        layer = replace(layer, out_shape=(layer.in_shape[0], *output_size(layer)))
        _check_windows_meet_the_map(layer)
        return layer

    def untrainable(self, layer: LayerFields) -> str | None:
        return super().untrainable(layer) or ("a dilated pool" if layer.window.dilation != (1, 1) else None)


class MaxPool(_Pool):
    """Takes the maximum of each window. Padding never wins, and the gradient goes to the first maximum."""

    def forward(self, layer: LayerFields, xs: list[Exact], parameters: list[Array]) -> Exact:
        return np.asarray(_candidates(layer, xs[0]).max(axis=(2, 3)))

    def backward(self, layer: LayerFields, xs: list[Exact], parameters: list[Array], dy: Exact) -> Gradients:
        dx = padded(np.zeros(xs[0].shape), layer.window)
        sources, targets = _candidates(layer, xs[0]), taps(dx, layer.window)
        y, unclaimed = sources.max(axis=(2, 3)), np.ones(dy.shape, bool)
        for r, s in np.ndindex(layer.window.kernel):
            wins = unclaimed & (sources[:, :, r, s] == y)
            unclaimed &= ~wins
            targets[:, :, r, s] += dy * wins
        return [unpadded(dx, layer.window)], []

    def margins(self, layer: LayerFields, xs: list[Exact], y: Exact) -> Iterable[Exact]:
        sources = _candidates(layer, xs[0])
        return (y - sources[:, :, r, s] for r, s in np.ndindex(layer.window.kernel))


class AveragePool(_Pool):
    """Takes the mean of each window. Padding counts as zeros, as far as `counted_pad` reaches."""

    optional = WINDOW_KEYS | {"counted_pad"}

    def infer(self, layer: L, shapes: list[Shape], inference: bool) -> L:
        layer = super().infer(layer, shapes, inference)
        whole = (*layer.window.pad, *layer.window.pad_after)
        counted = layer.counted_pad or whole
        if any(part > most for part, most in zip(counted, whole, strict=True)):
            raise ValueError(f"counted_pad {list(counted)} is more than the padding {list(whole)}")
        return replace(layer, counted_pad=None if counted == whole else counted)

    def forward(self, layer: LayerFields, xs: list[Exact], parameters: list[Array]) -> Exact:
        means = taps(padded(xs[0], layer.window), layer.window).mean(axis=(2, 3))
        return np.asarray(means / _counted_share(layer))

    def backward(self, layer: LayerFields, xs: list[Exact], parameters: list[Array], dy: Exact) -> Gradients:
        dx = padded(np.zeros(xs[0].shape), layer.window)
        targets = taps(dx, layer.window)
        for r, s in np.ndindex(layer.window.kernel):
            targets[:, :, r, s] += dy / prod(layer.window.kernel)
        return [unpadded(dx, layer.window)], []


def _candidates(layer: LayerFields, x: Exact) -> Exact:
    return taps(padded(x, layer.window, -np.inf), layer.window)


def _counted_share(layer: LayerFields) -> Exact | float:
    """Returns the share of each window's taps that an average divides by."""
    if layer.counted_pad is None:
        return 1.0
    (_, h, w), (top, left, bottom, right), window = layer.in_shape, layer.counted_pad, layer.window
    counts = padded(np.zeros((h, w)), window)
    row, column = window.pad
    counts[row - top : row + h + bottom, column - left : column + w + right] = 1
    return np.asarray(taps(counts, window).mean(axis=(0, 1)))


def _check_windows_meet_the_map(layer: LayerFields) -> None:
    window = layer.window
    for axis in (0, 1):
        size, dilation = layer.in_shape[1 + axis], window.dilation[axis]
        positions = layer.out_shape[1 + axis]
        # A window between the first and the last can miss only if its taps straddle the whole map.
        for position in (0, positions - 1) if dilation <= size else range(positions):
            start = position * window.stride[axis] - window.pad[axis]
            skipped = max(0, -(start // dilation))
            if skipped >= window.kernel[axis] or start + skipped * dilation >= size:
                raise ValueError("one of the pool's windows holds nothing but padding")
