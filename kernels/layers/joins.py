"""The layers that take several inputs: `concat`, `sum` and `mul`."""

from dataclasses import replace
from functools import reduce

from .. import lazy_numpy as np
from ..lazy_numpy import Array, Exact
from .fields import LayerFields, Shape
from .interface import BOUND_KEYS, Gradients, L, LayerType


class _Join(LayerType):
    required = frozenset({"inputs"})
    takes_several = takes_constants = True


class Concat(_Join):
    """Puts the channels of its inputs one after another, or the tokens if they are sequences."""

    def infer(self, layer: L, shapes: list[Shape], inference: bool) -> L:
        if len({shape[1:] for shape in shapes}) > 1:
            alike = "number of features" if len(shapes[0]) == 2 else "height and width"
            raise ValueError(f"concat needs inputs of one {alike}, not {_listed(shapes)}")
        return replace(layer, out_shape=(sum(shape[0] for shape in shapes), *shapes[0][1:]))

    def forward(self, layer: LayerFields, xs: list[Exact], parameters: list[Array]) -> Exact:
        return np.concatenate(xs, axis=1)

    def backward(self, layer: LayerFields, xs: list[Exact], parameters: list[Array], dy: Exact) -> Gradients:
        return np.split(dy, np.cumsum([x.shape[1] for x in xs])[:-1], axis=1), []


class _Elementwise(_Join):
    """In a network for inference, any extent of 1 is broadcast."""

    optional = BOUND_KEYS

    def infer(self, layer: L, shapes: list[Shape], inference: bool) -> L:
        if inference and len(set(map(len, shapes))) == 1:
            extents = list(zip(*shapes, strict=True))
            if all(set(each) <= {1, max(each)} for each in extents):
                return replace(layer, out_shape=tuple(map(max, extents)))
        if len(set(shapes)) > 1:
            raise ValueError(f"{layer.op} needs inputs of one shape, not {_listed(shapes)}")
        return layer


class Sum(_Elementwise):
    def forward(self, layer: LayerFields, xs: list[Exact], parameters: list[Array]) -> Exact:
        return reduce(np.add, xs)

    def backward(self, layer: LayerFields, xs: list[Exact], parameters: list[Array], dy: Exact) -> Gradients:
        return [dy] * len(xs), []


class Product(_Elementwise):
    def infer(self, layer: L, shapes: list[Shape], inference: bool) -> L:
        if len(shapes) != 2:
            raise ValueError("mul takes two inputs")
        return super().infer(layer, shapes, inference)

    def forward(self, layer: LayerFields, xs: list[Exact], parameters: list[Array]) -> Exact:
        return xs[0] * xs[1]


def _listed(shapes: list[Shape]) -> str:
    return ", ".join(str(list(shape)) for shape in shapes)
