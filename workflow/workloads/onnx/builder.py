"""Builds layers from tensors of any rank. A layer's own shapes are (c, h, w) or (features,)."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count, groupby
from math import prod
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ....kernels.problems import LayerOp, Shape, as_channels_last
from ..layers import Graph, LayerEntry

Array = NDArray[Any]
Margins = tuple[int, int, int, int]  # top, left, bottom, right
NO_MARGINS = (0, 0, 0, 0)


class Lacking(Exception):
    """A valid node that no layer can express. The message, such as "over the batch", follows its name."""


@dataclass(frozen=True)
class Value:
    """A tensor that depends on the input. It is a layer's output, with the elements in the same order.

    A reshape therefore costs nothing until a layer needs the new shape. Padding is put off too, so that a
    convolution or a pool that follows can take it over.
    """

    layer: str
    shape: Shape  # as ONNX sees it, with the batch and the padding
    padding: Margins = NO_MARGINS


Operand = Value | Array


def canonical(shape: Shape) -> Shape:
    """Returns the shape, (features,) or (c, h, w), in which a layer holds a tensor of any rank."""
    return (prod(shape),) if len(shape) < 2 else (shape[0], shape[1], prod(shape[2:]))


class Builder:
    """Collects the layers. With an empty `batch`, the input is one image, and any axis may be worked on."""

    def __init__(self, feeds: Mapping[str, Shape], batch: Shape) -> None:
        self.batch, self.lead = batch, len(batch)  # `lead` counts the axes before an image's own.
        self.graph = Graph(feeds, inference=True)
        self.weights: dict[str, Array] = {}
        self.label = "layer"  # The next layers are named after this.

    def image(self, value: Value) -> Shape:
        return value.shape[self.lead :]

    def axis(self, axis: int, rank: int) -> int:
        """Converts the axis of an ONNX tensor to the axis of one image."""
        if not -rank <= axis < rank:
            raise ValueError(f"there is no axis {axis} in {rank} dimensions")
        if axis % rank < self.lead:
            raise Lacking("over the batch")
        return axis % rank - self.lead

    def value(self, layer: str, image: Sequence[int]) -> Value:
        return Value(layer, (*self.batch, *image))

    def reshaped(self, value: Value, shape: Sequence[int]) -> Value:
        if prod(shape) != prod(value.shape):
            raise ValueError(f"{list(value.shape)} cannot be reshaped to {list(shape)}")
        if tuple(shape[: self.lead]) != self.batch:
            raise Lacking("across the batch")
        return Value(self.layer_of(value), tuple(shape))

    def add(self, op: LayerOp, inputs: Sequence[str], *weights: Array, **keys: Any) -> str:
        """Adds a layer with its parameters, and returns its name."""
        stem = re.sub(r"[^\w.-]+", ".", self.label).strip(".")[-150:] or op
        names = (f"{stem}.{i}" if i else stem for i in count())
        name = next(each for each in names if each not in self.graph.shapes and each != "loss")
        self.graph.add(LayerEntry(op=op, name=name, **keys, **({"inputs": inputs} if inputs else {})))
        for (parameter, shape), array in zip(self.graph.layers[-1].parameters.items(), weights, strict=True):
            if array.shape != shape:
                raise ValueError(f"it has weights of shape {list(array.shape)} where {list(shape)} would fit")
            self.weights[parameter] = np.ascontiguousarray(array, np.float32)
        return name

    def layer_of(self, value: Value) -> str:
        """Names a layer that holds the value's elements in order, in any shape. Pending padding is added."""
        if value.padding == NO_MARGINS:
            return value.layer
        c, (top, left, bottom, right) = self.image(value)[0], value.padding
        padding = {"pad": (top, left), "extra_pad": (bottom - top, right - left)}
        identity = np.ones((c, 1, 1, 1)), np.zeros(c)
        return self.add("conv", [value.layer], *identity, out=c, groups=c, kernel=1, **padding)

    def shaped(self, x: Operand, shape: Shape, view: Shape = (), axes: Sequence[int] = ()) -> str:
        """Names a layer that gives x.reshape(view).transpose(axes).reshape(shape) for each image."""
        if not isinstance(x, Value):
            array = x.reshape(view).transpose(axes) if axes else x
            return self.add("constant", [], array.reshape(shape), shape=shape)
        layer = self.layer_of(x)
        if (long := [axis for axis in axes if view[axis] > 1]) != sorted(long):
            return self.add("reshape", [layer], shape=shape, view=view, axes=list(axes))
        return layer if self.graph.shapes[layer] == shape else self.add("reshape", [layer], shape=shape)

    def transposed(self, x: Value, view: Shape, axes: Sequence[int]) -> Value:
        image = tuple(view[axis] for axis in axes)
        return self.value(self.shaped(x, canonical(image), view, axes), image)

    def apply(self, op: LayerOp, x: Value, **keys: Any) -> Value:
        """Adds a layer that treats all elements alike."""
        return Value(self.add(op, [self.layer_of(x)], **keys), x.shape)

    def affine(self, x: Value, times: Any, plus: Any, **keys: Any) -> Value:
        """Computes x * times + plus. Each is one number, or one for each index of an image's first axis."""
        by_channel = np.size(times) > 1 or np.size(plus) > 1
        layer = self.layer_of(x)
        if by_channel and self.graph.shapes[layer][0] != self.image(x)[0]:
            layer = self.shaped(Value(layer, x.shape), canonical(self.image(x)))
        channels = as_channels_last(self.graph.shapes[layer])[-1]
        weights = (np.broadcast_to(np.ravel(each), channels) for each in (times, plus))
        return Value(self.add("scale", [layer], *weights, **keys), x.shape)

    def combine(self, op: Literal["sum", "mul"], a: Operand, b: Operand) -> Value:
        """Adds or multiplies two operands, broadcast as in NumPy."""
        if not isinstance(a, Value):
            a, b = b, a
        assert isinstance(a, Value)
        whole = np.broadcast_shapes(a.shape, b.shape)
        image, shapes = whole[self.lead :], [self._aligned(each, whole) for each in (a, b)]
        if not isinstance(b, Value) and shapes[0] == image and prod(shapes[1][1:]) == 1:
            x = self.reshaped(a, whole)
            return self.affine(x, b, 0) if op == "mul" else self.affine(x, 1, b)
        if shapes[0] == shapes[1] and a.padding == NO_MARGINS:
            shapes = [self.graph.shapes[a.layer]] * 2
        elif len(image) != 3:
            shapes = _in_three_axes(shapes)
        return Value(self.add(op, [self.shaped(a, shapes[0]), self.shaped(b, shapes[1])]), whole)

    def _aligned(self, x: Operand, whole: Shape) -> Shape:
        """Returns an operand's shape for one image, with as many axes as the result."""
        shape = (1,) * (len(whole) - len(x.shape)) + x.shape
        is_sound = len(x.shape) == len(whole) if isinstance(x, Value) else shape[0] == 1
        if self.lead and not is_sound:
            raise Lacking("across the batch")
        return shape[self.lead :]


def _in_three_axes(shapes: list[Shape]) -> list[Shape]:
    """Merges neighbouring axes that broadcast alike."""
    long = [sizes for sizes in zip(*shapes, strict=True) if max(sizes) > 1]
    runs = [list(run) for _, run in groupby(long, lambda sizes: [size == 1 for size in sizes])]
    if len(runs) > 3:
        raise Lacking("with a broadcast in more than three axes")
    merged = [tuple(prod(sizes[i] for sizes in run) for run in runs) for i in range(len(shapes))]
    return [(*shape, 1, 1, 1)[:3] for shape in merged]
