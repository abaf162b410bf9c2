"""Translates each ONNX operator into layers. A translator's node has at least one non-constant input."""

from collections.abc import Callable
from functools import partial, reduce
from math import prod

import numpy as np
from onnx import TensorProto

from ....kernels.problems import Shape
from ..layers import LARGEST_BOUND
from . import windows
from .builder import Array, Builder, Lacking, Operand, Value, canonical
from .node import Node


def _cast(b: Builder, node: Node) -> Value:
    if node.attributes.get("to") != TensorProto.FLOAT:
        raise Lacking("to another type")
    return node.x


def _dropout(b: Builder, node: Node) -> Value:
    ratio = node.optional(1)
    if np.any(node.optional(2)) and (ratio is None or ratio > 0):
        raise Lacking("in training mode")
    return node.x


def _relu(b: Builder, node: Node) -> Value:
    return b.apply("sum", node.x, relu=True)


def _clip(b: Builder, node: Node) -> Value:
    given = (node.optional(1, "min"), node.optional(2, "max"))
    low, high = (None if each is None or abs(each) > LARGEST_BOUND else each.item() for each in given)
    return _relu(b, node) if (low, high) == (0, None) else b.apply("sum", node.x, clip=(low, high))


def _hard_sigmoid(b: Builder, node: Node) -> Value:
    return b.affine(node.x, node.attributes.get("alpha", 0.2), node.attributes.get("beta", 0.5), clip=(0, 1))


def _swish(b: Builder, node: Node) -> Value:
    gate = b.affine(node.x, alpha, 0) if (alpha := node.attributes.get("alpha", 1)) != 1 else node.x
    return b.combine("mul", node.x, b.apply("sigmoid", gate))


def _add(b: Builder, node: Node) -> Value:
    total = reduce(partial(b.combine, "sum"), sorted(node.operands, key=lambda x: not isinstance(x, Value)))
    assert isinstance(total, Value)
    return total


def _subtract(b: Builder, node: Node) -> Value:
    x, y = node.operands
    return b.combine("sum", x, b.affine(y, -1, 0) if isinstance(y, Value) else -y)


def _divide(b: Builder, node: Node) -> Value:
    divisor = node.constant(1)
    return b.combine("mul", node.x, 1 / divisor.astype(np.float64))


def _batch_normalization(b: Builder, node: Node) -> Value:
    if node.attributes.get("training_mode") or not node.attributes.get("spatial", 1) or not b.lead:
        raise Lacking("in training mode")
    scale, shift, mean, variance = (node.constant(i).astype(np.float64) for i in (1, 2, 3, 4))
    times = scale / np.sqrt(variance + node.attributes.get("epsilon", 1e-5))
    return b.affine(node.x, times, shift - mean * times)


def _gemm(b: Builder, node: Node) -> Value:
    x, weight, given = node.x, node.constant(1), node.attributes
    if given.get("transA") and len(x.shape) > 1:
        rows = b.axis(-2, len(x.shape))
        x = b.transposed(x, b.image(x), [*range(rows), rows + 1, rows])
    y = _product(b, x, weight.T if given.get("transB") else weight)
    if given.get("alpha", 1) != 1:
        y = b.affine(y, given["alpha"], 0)
    beta = given.get("beta", 1)
    for bias in node.operands[2:] if beta else ():
        y = b.combine("sum", y, b.affine(bias, beta, 0) if isinstance(bias, Value) else beta * bias)
    return y


def _matmul(b: Builder, node: Node) -> Value:
    x, weight = node.x, node.constant(1)
    if weight.ndim == 1:
        return b.reshaped(_product(b, x, weight[:, None]), x.shape[:-1])
    if len(x.shape) == 1:
        y = _product(b, b.reshaped(x, (1, *x.shape)), weight)
        return b.reshaped(y, (*y.shape[:-2], y.shape[-1]))
    return _product(b, x, weight)


def _product(b: Builder, x: Value, weight: Array) -> Value:
    """Multiplies x(..., k) by weight(..., k, n). Several rows per image make it a 1 × 1 convolution."""
    k, n = weight.shape[-2:]
    if not b.image(x):
        raise Lacking("over the batch")
    if x.shape[-1] != k:
        raise ValueError(f"{list(x.shape)} cannot be multiplied by {list(weight.shape)}")
    if weight.ndim == 2 and prod(b.image(x)) == k:
        return Value(b.add("fc", [b.layer_of(x)], weight.T, np.zeros(n), out=n), (*x.shape[:-1], n))
    if weight.ndim > 2:
        if b.lead:
            raise Lacking("with a stack of matrices")
        stack = np.broadcast_shapes(x.shape[:-2], weight.shape[:-2])
        x, weight = b.combine("sum", x, np.zeros((*stack, 1, 1))), np.broadcast_to(weight, (*stack, k, n))
    groups = prod(weight.shape[:-2])
    rows = prod(b.image(x)) // (groups * k)
    columns = b.shaped(x, (groups * k, rows, 1), (groups, rows, k), (0, 2, 1))
    filters = weight.mT.reshape(groups * n, k, 1, 1)
    y = b.add("conv", [columns], filters, np.zeros(groups * n), out=groups * n, kernel=1, groups=groups)
    product = b.transposed(b.value(y, (groups * n * rows,)), (groups, n, rows), (0, 2, 1))
    return b.reshaped(product, (*x.shape[:-1], n))


def _concat(b: Builder, node: Node) -> Value:
    parts = node.operands
    first = next(each for each in parts if isinstance(each, Value))
    axis, image = b.axis(node.attributes["axis"], len(first.shape)), b.image(first)
    before, after = image[:axis], image[axis + 1 :]
    sizes = [part.shape[b.lead + axis] for part in parts]
    if any(part.shape != (*b.batch, *before, size, *after) for part, size in zip(parts, sizes, strict=True)):
        raise ValueError(f"its inputs do not fit: {', '.join(str(list(part.shape)) for part in parts)}")
    if prod(b.batch) > 1 and not all(isinstance(part, Value) for part in parts):
        raise Lacking("with a constant for each image")
    layers = [
        _moved_first(b, part, before, size, after) for part, size in zip(parts, sizes, strict=True) if size
    ]
    return _moved_back(b, b.add("concat", layers), before, sum(sizes), after)


def _softmax(b: Builder, node: Node) -> Value:
    x, is_old = node.x, node.opset < 13  # Before opset 13, it ran over all the axes from `axis` on.
    axis, image = b.axis(node.attributes.get("axis", 1 if is_old else -1), len(x.shape)), b.image(x)
    before, after = image[:axis], () if is_old else image[axis + 1 :]
    size = prod(image) // prod(before + after)
    moved = _moved_first(b, x, before, size, after)
    return b.reshaped(_moved_back(b, b.add("softmax", [moved]), before, size, after), x.shape)


def _moved_first(b: Builder, x: Operand, before: Shape, size: int, after: Shape) -> str:
    """Names a layer that has the axis between `before` and `after` as its first."""
    return b.shaped(x, canonical((size, *before, *after)), (prod(before), size, prod(after)), (1, 0, 2))


def _moved_back(b: Builder, layer: str, before: Shape, size: int, after: Shape) -> Value:
    """Undoes `_moved_first`."""
    image = (*before, size, *after)
    if prod(before) > 1:
        view = (size, prod(before), prod(after))
        layer = b.shaped(b.value(layer, image), canonical(image), view, (1, 0, 2))
    return b.value(layer, image)


def _reduce_mean(b: Builder, node: Node) -> Value:
    x, given, image = node.x, node.integers(1, "axes"), b.image(node.x)
    if not given and node.attributes.get("noop_with_empty_axes"):
        return x
    axes = sorted({b.axis(axis, len(x.shape)) for axis in given or range(len(x.shape))})
    kept = [axis for axis in range(len(image)) if axis not in axes]
    if len(image) == 3 and 0 in kept:
        source, kernel = b.shaped(x, image), [image[axis] if axis in axes else 1 for axis in (1, 2)]
    else:
        kernel = [prod(image[axis] for axis in axes), 1]
        source = b.shaped(x, (prod(image) // kernel[0], *kernel), image, kept + axes)
    sizes = [1 if axis in axes else size for axis, size in enumerate(image)]
    shape = sizes if node.attributes.get("keepdims", 1) else [image[axis] for axis in kept]
    return b.value(b.add("avgpool", [source], kernel=kernel), shape)


def _flatten(b: Builder, node: Node) -> Value:
    shape, axis = node.x.shape, node.attributes.get("axis", 1)
    return b.reshaped(node.x, (prod(shape[:axis]), prod(shape[axis:])))


def reshaped_shape(node: Node, before: Shape) -> list[int]:
    """Returns the shape that a Reshape gives a tensor."""
    copies = not node.attributes.get("allowzero")
    shape = [before[axis] if size == 0 and copies else size for axis, size in enumerate(node.integers(1))]
    if shape.count(-1) == 1 and 0 not in shape:
        shape[shape.index(-1)] = prod(before) // -prod(shape)
    return shape


def _squeeze(b: Builder, node: Node) -> Value:
    axes = tuple(node.integers(1, "axes")) or None
    return b.reshaped(node.x, np.broadcast_to(0, node.x.shape).squeeze(axes).shape)


def _unsqueeze(b: Builder, node: Node) -> Value:
    axes = node.integers(1, "axes")
    return b.reshaped(node.x, np.expand_dims(np.broadcast_to(0, node.x.shape), axes).shape)


def _transpose(b: Builder, node: Node) -> Value:
    x = node.x
    order = node.attributes.get("perm", range(len(x.shape))[::-1])
    if b.lead and order[0] != 0:
        raise Lacking("across the batch")
    return b.transposed(x, b.image(x), [axis - b.lead for axis in order[b.lead :]])


TRANSLATORS: dict[str, Callable[[Builder, Node], Value]] = {
    "Add": _add,
    "AveragePool": windows.average_pool,
    "BatchNormalization": _batch_normalization,
    "Cast": _cast,
    "Clip": _clip,
    "Concat": _concat,
    "Conv": windows.conv,
    "Div": _divide,
    "Dropout": _dropout,
    "Flatten": _flatten,
    "Gemm": _gemm,
    "GlobalAveragePool": partial(windows.global_pool, "avgpool"),
    "GlobalMaxPool": partial(windows.global_pool, "maxpool"),
    "HardSigmoid": _hard_sigmoid,
    "HardSwish": lambda b, node: b.apply("hardswish", node.x),
    "Identity": lambda b, node: node.x,
    "MatMul": _matmul,
    "MaxPool": windows.max_pool,
    "Mul": lambda b, node: b.combine("mul", *node.operands),
    "Pad": windows.pad,
    "ReduceMean": _reduce_mean,
    "Relu": _relu,
    "Reshape": lambda b, node: b.reshaped(node.x, reshaped_shape(node, node.x.shape)),
    "Sigmoid": lambda b, node: b.apply("sigmoid", node.x),
    "Softmax": _softmax,
    "Squeeze": _squeeze,
    "Sub": _subtract,
    "Sum": _add,
    "Swish": _swish,
    "Transpose": _transpose,
    "Unsqueeze": _unsqueeze,
}
