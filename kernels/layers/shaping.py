"""The layers whose entry states the shape of their output: `constant`, `reshape` and `slice`."""

from dataclasses import replace
from math import prod

from .. import lazy_numpy as np
from ..lazy_numpy import Array, Exact
from .fields import LayerFields, Shape
from .interface import L, LayerType

_MOST_AXES = 16


class Constant(LayerType):
    """Gives its one parameter, which is the same for every image."""

    required = frozenset({"shape"})
    reads_input = False

    def parameters(self, layer: LayerFields) -> dict[str, Shape]:
        return {"weight": layer.out_shape}

    def forward(self, layer: LayerFields, xs: list[Exact], parameters: list[Array]) -> Exact:
        return np.asarray(parameters[0], np.float64)[None]


class Reshape(LayerType):
    """Computes x.reshape(view).transpose(axes).reshape(out_shape) for each image, with a map in CHW order."""

    required = frozenset({"shape"})
    optional = frozenset({"view", "axes"})

    def infer(self, layer: L, shapes: list[Shape], inference: bool) -> L:
        if layer.view and not layer.axes:
            raise ValueError("view needs axes")
        view, axes = (layer.view or layer.in_shape) if layer.axes else (), list(layer.axes)
        if sorted(axes) != list(range(len(view))) or len(view) > _MOST_AXES:
            raise ValueError(
                f"axes {axes} must name each axis of {list(view)} once, and at most {_MOST_AXES}"
            )
        for shape in (layer.out_shape, view or layer.in_shape):
            if prod(shape) != prod(layer.in_shape):
                raise ValueError(f"{list(layer.in_shape)} cannot be reshaped to {list(shape)}")
        return replace(layer, view=view)

    def forward(self, layer: LayerFields, xs: list[Exact], parameters: list[Array]) -> Exact:
        x = xs[0]
        images = [image.reshape(layer.view).transpose(layer.axes) for image in x] if layer.axes else x
        return np.reshape(images, (len(x), *layer.out_shape))


class Slice(LayerType):
    """Takes the part of its input that has the given shape and begins at `start`."""

    required = frozenset({"shape", "start"})

    def infer(self, layer: L, shapes: list[Shape], inference: bool) -> L:
        """A negative start counts from the end, as in Python."""
        whole, shape = layer.in_shape, layer.out_shape
        start = tuple(at + size * (at < 0) for at, size in zip(layer.start, whole, strict=False))
        if not len(layer.start) == len(shape) == len(whole) or not all(
            0 <= at <= size - part for at, size, part in zip(start, whole, shape, strict=True)
        ):
            raise ValueError(f"{list(whole)} has no part {list(shape)} that starts at {list(layer.start)}")
        return replace(layer, start=start)

    def forward(self, layer: LayerFields, xs: list[Exact], parameters: list[Array]) -> Exact:
        return xs[0][:, *layer.part]
