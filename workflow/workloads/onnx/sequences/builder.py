"""Builds layers from views. A sequence's layer has the shape (tokens, features)."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from .....kernels.problems import LayerOp, Shape
from ..builder import Array, Builder, Lacking, Value, canonical
from .views import Run, View, by_stride


class SequenceBuilder(Builder):
    """A view may mix the batch into its other axes, as long as every layer works on each image alone."""

    def __init__(self, feeds: Mapping[str, Shape], images: int) -> None:
        super().__init__(feeds, (images,))
        self.images = images

    def viewed(self, x: Value) -> View:
        return x if isinstance(x, View) else View.of(self.layer_of(x), x.shape)

    def reshaped(self, value: Value, shape: Sequence[int]) -> Value:
        if not isinstance(value, View):
            return super().reshaped(value, shape)
        if prod(shape) != prod(value.shape) or min(shape, default=1) < 1:
            raise ValueError(f"{list(value.shape)} cannot be reshaped to {list(shape)}")
        return replace(value, shape=tuple(shape))

    def permuted(self, x: View, order: Sequence[int]) -> View:
        x, axes = self._with_axes(x)
        return View.of(
            x.layer, [x.shape[axis] for axis in order], [run for axis in order for run in axes[axis]]
        )

    def ordered(self, x: View) -> View:
        """Returns the same tensor, from a layer that holds its elements in order."""
        if x.is_in_order:
            return x
        size = prod(x.shape) // self.images
        batch, runs = x.by_axis((self.images, size)) or (None, [])
        if batch is None or batch not in ([], [(self.images, size)]):
            raise Lacking("across the batch")
        order, features = by_stride(runs), x.shape[-1] if size % x.shape[-1] == 0 else size
        moves = {"view": [runs[index][0] for index in order], "axes": np.argsort(order).tolist()}
        return View.of(self.add("reshape", [x.layer], shape=(size // features, features), **moves), x.shape)

    def layer_as(self, x: View, shape: Shape) -> str:
        """Names a layer that has each image of the tensor in this shape."""
        if self.images * prod(shape) != prod(x.shape):
            raise Lacking("across the batch")
        layer = self.ordered(x).layer
        return layer if self.graph.shapes[layer] == shape else self.add("reshape", [layer], shape=shape)

    def settled(self, x: View) -> Value:
        """Returns the tensor as the translator for image classifiers takes it."""
        if x.shape[:1] != self.batch:
            raise Lacking("across the batch")
        if x.is_in_order and len(self.graph.shapes[x.layer]) != 2:
            return Value(x.layer, x.shape)
        return Value(self.layer_as(x, canonical(x.shape[1:])), x.shape)

    def underlying(self, x: View) -> Value:
        """Returns the view's layer as it is, for an operator that treats all elements alike."""
        return self.value(x.layer, self.graph.shapes[x.layer])

    def by_rows(self, op: LayerOp, x: View, *weights: Array, **keys: Any) -> View:
        """Adds a layer that works along the tensor's last axis. The other axes keep their order."""
        (*lead, features), axes = x.shape, x.by_axis()
        if axes is None or axes[-1] not in ([], [(features, 1)]):
            x, axes = self._with_axes(self.ordered(x))
        if prod(lead) % self.images:
            raise Lacking("over the batch")
        rows = self.layer_as(View.of(x.layer, x.shape), (prod(lead) // self.images, features))
        layer = self.add(op, [rows], *weights, **keys)
        width = self.graph.shapes[layer][1]
        outer = [(steps, stride // features * width) for runs in axes[:-1] for steps, stride in runs]
        return View.of(layer, (*lead, width), [*outer, (width, 1)])

    def sliced(self, x: View, axis: int, part: range) -> View:
        if len(part) == x.shape[axis]:
            return x
        if not part or part.step != 1:
            raise Lacking("with a step" if part else "with an empty result")
        x, axes = self._with_axes(x)
        if len(axes[axis]) > 1:
            x, axes = self._with_axes(self.ordered(x))
        ((steps, stride),), stored = axes[axis], self.graph.shapes[x.layer]
        if prod(stored) % (span := steps * stride):
            raise Lacking("over the batch")
        if len(stored) == 2 and span == prod(stored) and stride % stored[1] == 0:  # It takes whole tokens.
            rows = stride // stored[1]
            source, start, shape = x.layer, (part.start * rows, 0), (len(part) * rows, stored[1])
        else:
            rows = prod(stored) // span
            source = self.layer_as(View.of(x.layer, x.shape), (rows, span))
            start, shape = (0, part.start * stride), (rows, len(part) * stride)
        axes[axis] = [(len(part), stride)]
        runs = [(n, step // steps * len(part) if step >= span else step) for each in axes for n, step in each]
        layer = self.add("slice", [source], start=start, shape=shape)
        return View.of(layer, (*x.shape[:axis], len(part), *x.shape[axis + 1 :]), runs)

    def constant(self, values: Array, shape: Shape) -> str:
        """Adds a constant of this shape, from an array that repeats it for each image."""
        first, *others = values.reshape(self.images, *shape)
        if not all(np.array_equal(first, each) for each in others):
            raise Lacking("with a constant for each image")
        return self.add("constant", [], first, shape=shape)

    def _with_axes(self, x: View) -> tuple[View, list[list[Run]]]:
        """Returns the tensor in a form in which each axis has runs of its own, and those runs."""
        x = self.ordered(x) if x.by_axis() is None else x
        return x, x.by_axis() or []
