"""The layers whose output has the shape of their one input."""

from .. import lazy_numpy as np
from ..lazy_numpy import Array, Exact
from .fields import LayerFields, Shape
from .interface import BOUND_KEYS, LayerType


class Scale(LayerType):
    """Computes x × weight + bias, with a weight and a bias for each channel."""

    optional = BOUND_KEYS

    def parameters(self, layer: LayerFields) -> dict[str, Shape]:
        return {"weight": layer.out_shape[:1], "bias": layer.out_shape[:1]}

    def forward(self, layer: LayerFields, xs: list[Exact], parameters: list[Array]) -> Exact:
        return np.moveaxis(np.moveaxis(xs[0], 1, -1) * parameters[0] + parameters[1], -1, 1)


class Sigmoid(LayerType):
    def forward(self, layer: LayerFields, xs: list[Exact], parameters: list[Array]) -> Exact:
        return _sigmoid(xs[0])


class Silu(LayerType):
    def forward(self, layer: LayerFields, xs: list[Exact], parameters: list[Array]) -> Exact:
        return xs[0] * _sigmoid(xs[0])


class Hardswish(LayerType):
    def forward(self, layer: LayerFields, xs: list[Exact], parameters: list[Array]) -> Exact:
        return np.asarray(xs[0] * np.clip(xs[0] / 6 + 0.5, 0, 1))


class Softmax(LayerType):
    """Takes the softmax over the channels of each pixel."""

    gives_shares = True

    def forward(self, layer: LayerFields, xs: list[Exact], parameters: list[Array]) -> Exact:
        return softmax(xs[0], 1)


def softmax(x: Array, axis: int = -1) -> Exact:
    y = np.exp(np.asarray(x, np.float64) - x.max(axis=axis, keepdims=True))
    return np.asarray(y / y.sum(axis=axis, keepdims=True))


def _sigmoid(x: Exact) -> Exact:
    return np.asarray(np.exp(-np.logaddexp(0, -x)))
