"""What each layer computes, in float64."""

from collections.abc import Mapping
from functools import reduce

import numpy as np

from ..problems import Layer
from .operators import Array, Exact, conv2d, padded, row_blocks, taps


def forward(layer: Layer, xs: list[Exact], inputs: Mapping[str, Array]) -> Exact:
    """The output before the layer's bounds. `inputs` has its parameters."""
    parameters = [inputs[name] for name in layer.parameters]
    if layer.op == "constant":
        return np.asarray(parameters[0], np.float64)[None]
    x = xs[0]
    match layer.op:
        case "conv":
            y = conv2d(x, parameters[0], parameters[1], layer.window, layer.groups)
        case "fc":
            y = np.hstack([x.reshape(len(x), -1) @ w.T for _, w in row_blocks(parameters[0])]) + parameters[1]
        case "maxpool":
            y = taps(padded(x, layer.window, -np.inf), layer.window).max(axis=(2, 3))
        case "avgpool":
            y = taps(padded(x, layer.window), layer.window).mean(axis=(2, 3)) / _counted_share(layer)
        case "concat":
            y = np.concatenate(xs, axis=1)
        case "sum":
            y = reduce(np.add, xs)
        case "mul":
            y = x * xs[1]
        case "scale":
            y = np.moveaxis(np.moveaxis(x, 1, -1) * parameters[0] + parameters[1], -1, 1)
        case "sigmoid":
            y = _sigmoid(x)
        case "silu":
            y = x * _sigmoid(x)
        case "hardswish":
            y = x * np.clip(x / 6 + 0.5, 0, 1)
        case "reshape":
            images = [image.reshape(layer.view).transpose(layer.axes) for image in x] if layer.axes else x
            y = np.reshape(images, (len(x), *layer.out_shape))
        case "softmax":
            y = np.exp(x - x.max(axis=1, keepdims=True))
            y /= y.sum(axis=1, keepdims=True)
    return np.asarray(y)


def _sigmoid(x: Exact) -> Exact:
    return np.asarray(np.exp(-np.logaddexp(0, -x)))


def _counted_share(layer: Layer) -> Exact | float:
    """The share of each window's taps that an average divides by."""
    if layer.counted_pad is None:
        return 1.0
    (_, h, w), (top, left, bottom, right), window = layer.in_shape, layer.counted_pad, layer.window
    counts = padded(np.zeros((h, w)), window)
    row, column = window.pad
    counts[row - top : row + h + bottom, column - left : column + w + right] = 1
    return np.asarray(taps(counts, window).mean(axis=(0, 1)))
