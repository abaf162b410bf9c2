"""The layers whose output has the shape of their one input."""

from math import pi, sqrt

from .. import lazy_numpy as np
from ..lazy_numpy import Array, Exact
from .fields import LayerFields, Shape, as_channels_last
from .interface import BOUND_KEYS, LayerType


class Scale(LayerType):
    """Computes x × weight + bias, with a weight and a bias for each channel."""

    optional = BOUND_KEYS

    def parameters(self, layer: LayerFields) -> dict[str, Shape]:
        return dict.fromkeys(("weight", "bias"), as_channels_last(layer.in_shape)[-1:])

    def forward(self, layer: LayerFields, xs: list[Exact], parameters: list[Array]) -> Exact:
        axis = layer.channel_axis
        return np.moveaxis(np.moveaxis(xs[0], axis, -1) * parameters[0] + parameters[1], -1, axis)


class Sigmoid(LayerType):
    def forward(self, layer: LayerFields, xs: list[Exact], parameters: list[Array]) -> Exact:
        return _sigmoid(xs[0])


class Silu(LayerType):
    def forward(self, layer: LayerFields, xs: list[Exact], parameters: list[Array]) -> Exact:
        return xs[0] * _sigmoid(xs[0])


class Hardswish(LayerType):
    def forward(self, layer: LayerFields, xs: list[Exact], parameters: list[Array]) -> Exact:
        return np.asarray(xs[0] * np.clip(xs[0] / 6 + 0.5, 0, 1))


class Gelu(LayerType):
    def forward(self, layer: LayerFields, xs: list[Exact], parameters: list[Array]) -> Exact:
        return gelu(xs[0])


class GeluTanh(LayerType):
    """The approximation of GELU that GPT-2 uses."""

    def forward(self, layer: LayerFields, xs: list[Exact], parameters: list[Array]) -> Exact:
        return gelu_tanh(xs[0])


class Tanh(LayerType):
    def forward(self, layer: LayerFields, xs: list[Exact], parameters: list[Array]) -> Exact:
        return np.tanh(xs[0])


class Softmax(LayerType):
    """Takes the softmax over the channels of each pixel, or the features of each token."""

    gives_shares = True

    def forward(self, layer: LayerFields, xs: list[Exact], parameters: list[Array]) -> Exact:
        return softmax(xs[0], layer.channel_axis)


def softmax(x: Array, axis: int = -1) -> Exact:
    y = np.exp(np.asarray(x, np.float64) - x.max(axis=axis, keepdims=True))
    return np.asarray(y / y.sum(axis=axis, keepdims=True))


def gelu(x: Exact) -> Exact:
    from scipy.special import ndtr  # Planning reads this file, and SciPy is slow to import.

    return np.asarray(x * ndtr(x))


def gelu_tanh(x: Exact) -> Exact:
    return np.asarray(x / 2 * (1 + np.tanh(sqrt(2 / pi) * (x + 0.044715 * x * x * x))))


def _sigmoid(x: Exact) -> Exact:
    return np.asarray(np.exp(-np.logaddexp(0, -x)))
