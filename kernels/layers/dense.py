"""The layer `fc`."""

from collections.abc import Iterator
from functools import reduce
from math import prod

from .. import lazy_numpy as np
from ..lazy_numpy import Array, Exact
from .fields import LayerFields, Shape
from .interface import BOUND_KEYS, Factors, Gradients, L, LayerType


class FullyConnected(LayerType):
    """Flattens its input in CHW order, multiplies it by a matrix, and adds a bias."""

    required = frozenset({"out"})
    optional = BOUND_KEYS | {"batchnorm"}

    def infer(self, layer: L, shapes: list[Shape], inference: bool) -> L:
        if len(layer.in_shape) == 2:
            raise ValueError("fc takes no sequence; use linear, or reshape the sequence to [features] first")
        return layer

    def parameters(self, layer: LayerFields) -> dict[str, Shape]:
        return {"weight": (layer.out_shape[0], prod(layer.in_shape)), "bias": (layer.out_shape[0],)}

    def macs(self, layer: LayerFields) -> int:
        return layer.out_shape[0] * prod(layer.in_shape)

    def forward(self, layer: LayerFields, xs: list[Exact], parameters: list[Array]) -> Exact:
        (weight, bias), flat = parameters, xs[0].reshape(len(xs[0]), -1)
        return np.asarray(np.hstack([flat @ w.T for _, w in _row_blocks(weight)]) + bias)

    def backward(self, layer: LayerFields, xs: list[Exact], parameters: list[Array], dy: Exact) -> Gradients:
        x = xs[0]
        dx = reduce(np.add, (dy[:, rows] @ w for rows, w in _row_blocks(parameters[0])))
        return [dx.reshape(x.shape)], [Factors(dy.T, x.reshape(len(x), -1)), Factors(dy.sum(axis=0))]


def _row_blocks(w: Array) -> Iterator[tuple[slice, Exact]]:
    """Yields a few rows of a matrix at a time, since all of it may take gigabytes in float64."""
    step = max(8, (1 << 19) // w.shape[1])
    for start in range(0, len(w), step):
        yield slice(start, start + step), np.asarray(w[start : start + step], np.float64)
