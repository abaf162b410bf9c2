"""The kinds of step in a network's schedule, and the tensors that they work on."""

from dataclasses import dataclass, replace
from math import inf
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .problems import Function, Layer, Shape

LOSS = "loss"  # the label of the loss step in per-layer times
UNBOUNDED = (-inf, inf)


@dataclass(frozen=True)
class Tensor:
    """The channels [offset, offset + c) of an NHWC buffer that has `pitch` channels.

    A tensor with c < pitch is called a slice. A flat vector of features has h = w = 1, and a sequence has
    w = 1. Two tensors may see the same buffer with different sides, if they have the same order in memory.
    """

    buffer: str
    n: int
    h: int
    w: int
    c: int
    offset: int
    pitch: int

    @property
    def sides(self) -> tuple[int, int, int, int]:
        """The shape in which this tensor sees its whole buffer."""
        return self.n, self.h, self.w, self.pitch

    def channels(self, first: int, count: int) -> "Tensor":
        return replace(self, offset=self.offset + first, c=count)

    def flat(self) -> "Tensor":
        """Returns a whole buffer as one vector of features for each image."""
        size = self.h * self.w * self.c
        return replace(self, h=1, w=1, c=size, pitch=size)


@dataclass(frozen=True)
class Target:
    """The destination of a result, which is stored in `tensor` or, with `accumulate`, added to it.

    Before that, the result is set to zero wherever `mask` <= 0, which applies a ReLU's derivative.
    """

    tensor: Tensor
    accumulate: bool = False
    mask: Tensor | None = None


@dataclass(frozen=True)
class Forward:
    """The forward pass of a conv, fc, linear or pool layer, with its bias and the clip to `layer.bounds`.

    x is a whole buffer, and y may be a slice of a concat's output. With `accumulate`, y already holds a
    residual, which is added before the clip. An average pool always divides by the size of its window. If the
    layer needs another divisor, a Map step follows and corrects the result.
    """

    layer: Layer
    x: Tensor
    y: Tensor
    accumulate: bool = False
    function: Function | None = None  # one of the GATES, which only a linear layer without bounds applies


@dataclass(frozen=True)
class Backward:
    """The backward pass of a conv, fc or pool layer: it computes dx, then updates the parameters by SGD.

    dx is computed from the weights before the update. It is a whole buffer, and its mask, if any, is x. dy is
    sliced like y, and the derivative of the layer's own ReLU has already been applied to it.
    """

    layer: Layer
    x: Tensor
    y: Tensor
    dy: Tensor
    dx: Target


@dataclass(frozen=True)
class Copy:
    """An elementwise copy or addition, which implements concat and sum in both passes.

    `relu` is applied last. Any of the tensors may be a slice.
    """

    layer: Layer
    source: Tensor
    target: Target
    relu: bool = False


@dataclass(frozen=True)
class Loss:
    """Computes the mean softmax cross-entropy of the logits against the labels, and its gradient."""

    logits: Tensor
    gradient: Tensor


@dataclass(frozen=True)
class Map:
    """Computes y = function(clip(x × times + plus)). An operand's n, h, w or c of 1 is broadcast.

    Each operand is either a whole buffer or y itself. y may be a slice.
    """

    layer: Layer
    x: Tensor
    y: Tensor
    times: Tensor | None = None
    plus: Tensor | None = None
    bounds: tuple[float, float] = UNBOUNDED
    function: Function | None = None


@dataclass(frozen=True)
class Gather:
    """Computes y[i] = x[sources[i]] within each image, for a reshape or a slice, on whole buffers."""

    layer: Layer
    x: Tensor
    y: Tensor

    @property
    def sources(self) -> NDArray[np.int32]:
        x, layer = self.x, self.layer
        places = as_stated(np.arange(x.h * x.w * x.c, dtype=np.int32), layer.in_shape)[0]
        if layer.op == "slice":
            places = places[layer.part]
        moved = places.reshape(layer.view).transpose(layer.axes) if layer.axes else places
        return np.ravel(moved.reshape(layer.out_shape).transpose(stored_axes(layer.out_shape)))


@dataclass(frozen=True)
class Softmax:
    """Computes a softmax over the channels of each pixel. x and y are whole buffers."""

    layer: Layer
    x: Tensor
    y: Tensor


@dataclass(frozen=True)
class Normalise:
    """Computes a layer norm over the channels of each pixel. All its tensors are whole buffers."""

    layer: Layer
    x: Tensor
    y: Tensor
    weight: Tensor
    bias: Tensor


@dataclass(frozen=True)
class Lookup:
    """Computes an embedding. x holds the tokens as floats, and all the tensors are whole buffers."""

    layer: Layer
    x: Tensor
    y: Tensor
    table: Tensor


@dataclass(frozen=True)
class Attend:
    """Computes an attention layer. All its tensors are whole buffers."""

    layer: Layer
    y: Tensor
    q: Tensor
    k: Tensor
    v: Tensor
    mask: Tensor | None = None


@dataclass(frozen=True)
class Multiply:
    """Computes a matmul layer. All its tensors are whole buffers."""

    layer: Layer
    y: Tensor
    a: Tensor
    b: Tensor


Step = Forward | Backward | Copy | Loss | Map | Gather | Softmax | Normalise | Lookup | Attend | Multiply


def stored_axes(shape: Shape) -> tuple[int, ...]:
    """Returns the order in which the axes of a layer's shape lie in a buffer."""
    return (1, 2, 0) if len(shape) == 3 else tuple(range(len(shape)))


def as_stated(stored: NDArray[Any], shape: Shape) -> NDArray[Any]:
    """Returns a view of a contiguous buffer in which each image has a layer's own shape."""
    axes = stored_axes(shape)
    return stored.reshape(-1, *(shape[axis] for axis in axes)).transpose(0, *(np.argsort(axes) + 1))


def label(step: Step) -> str:
    """Returns the name under which the step counts in per-layer times."""
    return LOSS if isinstance(step, Loss) else step.layer.name
