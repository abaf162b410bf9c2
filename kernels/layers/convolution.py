"""The layer `conv`, and convolution in float64. It goes by image and by filter row, to bound memory."""

from dataclasses import replace
from math import prod

from .. import lazy_numpy as np
from ..lazy_numpy import Array, Exact
from .fields import LayerFields, Shape, Window
from .interface import BOUND_KEYS, Factors, Gradients, L, LayerType
from .windows import WINDOW_KEYS, output_size, padded, taps, unpadded


class Convolution(LayerType):
    """Cross-correlates its input with `out` filters, and adds a bias."""

    required = frozenset({"out", "kernel"})
    optional = WINDOW_KEYS | BOUND_KEYS | {"groups", "batchnorm"}

    def infer(self, layer: L, shapes: list[Shape], inference: bool) -> L:
        size, filters = output_size(layer), layer.out_shape[0]
        check_groups(layer.groups, layer.in_shape[0], filters)
        return replace(layer, out_shape=(filters, *size))

    def parameters(self, layer: LayerFields) -> dict[str, Shape]:
        k = layer.out_shape[0]
        return {"weight": (k, layer.in_shape[0] // layer.groups, *layer.window.kernel), "bias": (k,)}

    def macs(self, layer: LayerFields) -> int:
        return prod(self.parameters(layer)["weight"]) * prod(layer.out_shape[1:])

    def forward(self, layer: LayerFields, xs: list[Exact], parameters: list[Array]) -> Exact:
        return conv2d(xs[0], parameters[0], parameters[1], layer.window, layer.groups)

    def backward(self, layer: LayerFields, xs: list[Exact], parameters: list[Array], dy: Exact) -> Gradients:
        dx, dw, dbias = conv2d_backward(xs[0], parameters[0], dy, layer.window, layer.groups)
        return [dx], [Factors(dw), Factors(dbias)]


def check_groups(groups: int, channels: int, filters: int) -> None:
    if groups < 1 or channels % groups or filters % groups:
        raise ValueError(
            f"groups ({groups}) must divide the input channels ({channels}) and the filters ({filters})"
        )


def conv2d(x: Array, w: Array, bias: Array | None, window: Window, groups: int = 1) -> Exact:
    k, (oh, ow) = len(w), window.output_size(*x.shape[2:])
    rows = _filter_rows(w, groups)
    y = np.zeros((len(x), groups, k // groups, oh * ow))
    for image, out in zip(x, y, strict=True):
        view = taps(padded(image, window), window)
        for r, row in enumerate(rows):
            out += row @ view[:, r].reshape(groups, row.shape[2], oh * ow)
    result = y.reshape(len(x), k, oh, ow)
    if bias is not None:
        result += bias[:, None, None]
    return result


def conv2d_dx(x_shape: Shape, w: Array, dy: Array, window: Window, groups: int = 1) -> Exact:
    k, oh, ow = dy.shape[1:]
    rows = _filter_rows(w, groups)
    dx = padded(np.zeros(x_shape), window)
    for image, gradient in zip(dx, dy, strict=True):
        view = taps(image, window)
        grouped = np.asarray(gradient, np.float64).reshape(groups, k // groups, oh * ow)
        for r, row in enumerate(rows):
            spread = (row.mT @ grouped).reshape(view[:, r].shape)
            for s in range(window.kernel[1]):
                view[:, r, s] += spread[:, s]
    return unpadded(dx, window)


def conv2d_dw(x: Array, dy: Array, window: Window, groups: int = 1) -> Exact:
    (k, oh, ow), (height, width) = dy.shape[1:], window.kernel
    c = x.shape[1] // groups
    rows = np.zeros((height, groups, k // groups, c * width))
    for image, gradient in zip(x, dy, strict=True):
        view = taps(padded(image, window), window)
        grouped = np.asarray(gradient, np.float64).reshape(groups, k // groups, oh * ow)
        for r, row in enumerate(rows):
            row += grouped @ view[:, r].reshape(groups, c * width, oh * ow).mT
    return rows.reshape(height, k, c, width).transpose(1, 2, 0, 3)


def conv2d_backward(
    x: Array, w: Array, dy: Array, window: Window, groups: int = 1
) -> tuple[Exact, Exact, Exact]:
    dbias = np.asarray(dy.sum(axis=(0, 2, 3), dtype=np.float64))
    return conv2d_dx(x.shape, w, dy, window, groups), conv2d_dw(x, dy, window, groups), dbias


def _filter_rows(w: Array, groups: int) -> Exact:
    """Rearranges w(k, c, r, s) as (r, groups, k / groups, c × s)."""
    k, c, r, s = w.shape
    return np.ascontiguousarray(w.transpose(2, 0, 1, 3), np.float64).reshape(r, groups, k // groups, c * s)
