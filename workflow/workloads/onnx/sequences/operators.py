"""Translates single ONNX operators on views. Any other goes to the translator for image classifiers."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise
from math import prod
from typing import Any, Literal

import numpy as np

from ..builder import Array, Lacking, Operand, Value
from ..node import Node
from ..operators import TRANSLATORS as FOR_IMAGES
from .builder import SequenceBuilder
from .views import View

Translator = Callable[[SequenceBuilder, Node], Any]  # It returns a Value, or a list for several outputs.


def for_images(b: SequenceBuilder, node: Node) -> Value:
    inputs = [b.settled(each) if isinstance(each, View) else each for each in node.inputs]
    return FOR_IMAGES[node.op](b, replace(node, inputs=inputs))


def _pointwise(translate: Translator, b: SequenceBuilder, node: Node) -> View:
    x = b.viewed(node.x)
    return replace(x, layer=translate(b, replace(node, inputs=[b.underlying(x), *node.inputs[1:]])).layer)


def _gelu(b: SequenceBuilder, node: Node) -> Value:
    return b.apply("gelu_tanh" if node.attributes.get("approximate") == "tanh" else "gelu", node.x)


def _combine(b: SequenceBuilder, op: Literal["sum", "mul"], first: Operand, second: Operand) -> Value:
    """Adds or multiplies two operands. Where it can, it leaves the order of the first tensor as it is."""
    if not isinstance(first, Value):
        first, second = second, first
    assert isinstance(first, Value)
    x, whole = b.viewed(first), np.broadcast_shapes(first.shape, second.shape)
    stored = b.graph.shapes[x.layer]
    if isinstance(second, Value):
        y = b.viewed(second)
        if (x.shape, x.runs) == (y.shape, y.runs):
            return replace(x, layer=b.add(op, [x.layer, b.layer_as(View.of(y.layer, y.shape), stored)]))
        if x.shape[:1] == y.shape[:1] == b.batch and len(x.shape) == len(y.shape) == 3:
            return View.of(b.add(op, [b.layer_as(each, each.shape[1:]) for each in (x, y)]), whole)
        return b.combine(op, b.settled(x), b.settled(y))
    is_map = x.is_in_order and len(stored) == 3 and x.shape == (*b.batch, *stored)
    if whole != x.shape or (is_map and (second.ndim < 4 or len(second) == 1)):
        return b.combine(op, b.settled(x), second)
    times, plus = (second, np.zeros(())) if op == "mul" else (np.ones(()), second)
    if second.size == 1:
        return replace(x, layer=b.affine(b.underlying(x), times, plus).layer)
    if second.size == second.shape[-1]:
        return b.by_rows("scale", x, *(np.broadcast_to(each.ravel(), whole[-1:]) for each in (times, plus)))
    return replace(x, layer=b.add(op, [x.layer, b.constant(x.laid_out(second), stored)]))


def _subtract(b: SequenceBuilder, node: Node) -> Value:
    x, y = node.operands
    return _combine(b, "sum", x, _combine(b, "mul", y, np.array(-1.0)) if isinstance(y, Value) else -y)


def _linear(b: SequenceBuilder, x: Value, weight: Array) -> View:
    """Multiplies x(..., k) by weight(k, n)."""
    return b.by_rows("linear", b.viewed(x), weight.T, np.zeros(weight.shape[1]), out=weight.shape[1])


def _gemm(b: SequenceBuilder, node: Node) -> Value:
    given, weight = node.attributes, node.constant(1)
    if given.get("transA") or given.get("alpha", 1) != 1 or given.get("beta", 1) != 1:
        return for_images(b, node)
    y = _linear(b, node.x, weight.T if given.get("transB") else weight)
    return _combine(b, "sum", y, node.operands[2]) if node.operands[2:] else y


def _matmul(b: SequenceBuilder, node: Node) -> Value:
    x, other = b.viewed(node.x), node.operands[1]
    if not isinstance(other, Value):
        return _linear(b, x, other) if other.ndim == 2 else for_images(b, node)
    if min(len(x.shape), len(other.shape)) < 2 or x.shape[:-2] != other.shape[:-2]:
        raise Lacking("of two tensors, with a broadcast")
    y, groups = b.viewed(other), prod(x.shape[:-2]) // b.images
    rows = _swapped(b, y, -2)
    transposed = rows.is_in_order or (not y.is_in_order and y.runs[-1][1] != 1)
    inputs = [
        b.layer_as(each, (groups * each.shape[-2], each.shape[-1])) for each in (x, rows if transposed else y)
    ]
    return View.of(
        b.add("matmul", inputs, groups=groups, transposed=transposed), (*x.shape[:-1], y.shape[-1])
    )


def _swapped(b: SequenceBuilder, x: View, axis: int) -> View:
    """Swaps an axis with the last."""
    order = list(range(len(x.shape)))
    order[axis], order[-1] = order[-1], order[axis]
    return b.permuted(x, order)


def _merged(x: View, axis: int) -> View:
    """Makes one axis of this and all later ones."""
    return replace(x, shape=(*x.shape[:axis], prod(x.shape[axis:])))


def _softmax(b: SequenceBuilder, node: Node) -> View:
    x = b.viewed(node.x)
    if node.opset < 13:  # It then ran over all the axes from `axis` on.
        return replace(b.by_rows("softmax", _merged(x, node.attributes.get("axis", 1))), shape=x.shape)
    axis = node.attributes.get("axis", -1)
    return _swapped(b, b.by_rows("softmax", _swapped(b, x, axis)), axis)


def _layer_norm(b: SequenceBuilder, node: Node) -> View:
    x, axis, bias = b.viewed(node.x), node.attributes.get("axis", -1), node.optional(2)
    given = node.constant(1), np.zeros(()) if bias is None else bias
    weights = (np.broadcast_to(each, x.shape[axis:]).ravel() for each in given)
    y = b.by_rows("layer_norm", _merged(x, axis), *weights, eps=node.attributes.get("epsilon", 1e-5))
    return replace(y, shape=x.shape)


def _transpose(b: SequenceBuilder, node: Node) -> View:
    return b.permuted(b.viewed(node.x), node.attributes.get("perm", range(len(node.x.shape))[::-1]))


def _expand(b: SequenceBuilder, node: Node) -> Value:
    whole = np.broadcast_shapes(node.x.shape, tuple(node.integers(1)))
    if prod(whole) != prod(node.x.shape):
        raise Lacking("that repeats a tensor")
    return b.reshaped(b.viewed(node.x), whole)


def _concat(b: SequenceBuilder, node: Node) -> Value:
    parts = node.operands
    first, rank = parts[0].shape, len(parts[0].shape)
    if rank != 3 or node.attributes["axis"] % rank != 1 or first[:1] != b.batch:
        return for_images(b, node)
    layers = [
        b.layer_as(b.viewed(each), each.shape[1:])
        if isinstance(each, Value)
        else b.constant(each, each.shape[1:])
        for each in parts
    ]
    return View.of(b.add("concat", layers), (first[0], sum(each.shape[1] for each in parts), first[2]))


def _gather(b: SequenceBuilder, node: Node) -> View:
    x, indices = b.viewed(node.x), node.constant(1)
    axis = node.attributes.get("axis", 0) % len(x.shape)
    places = [range(x.shape[axis])[index] for index in indices.flat]
    if places != list(part := range(places[0], places[0] + len(places))):
        raise Lacking("of places that are not neighbours")
    return replace(b.sliced(x, axis, part), shape=(*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))


def _slice(b: SequenceBuilder, node: Node) -> View:
    x, starts, ends = b.viewed(node.x), node.integers(1, "starts"), node.integers(2, "ends")
    axes, steps = node.integers(3, "axes") or range(len(starts)), node.integers(4) or [1] * len(starts)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        if step != 1:
            raise Lacking("with a step")
        x = b.sliced(x, axis % len(x.shape), range(x.shape[axis])[start:end])
    return x


def _split(b: SequenceBuilder, node: Node) -> list[View]:
    x, axis = b.viewed(node.x), node.attributes.get("axis", 0) % len(node.x.shape)
    sizes = node.integers(1, "split") or [-(-x.shape[axis] // node.outputs)] * node.outputs
    edges = pairwise(accumulate(sizes, initial=0))
    return [b.sliced(x, axis, range(x.shape[axis])[start:end]) for start, end in edges]


def _reshaping(b: SequenceBuilder, node: Node) -> Value:
    return FOR_IMAGES[node.op](b, replace(node, inputs=[b.viewed(node.x), *node.inputs[1:]]))


_POINTWISE = ("Cast", "Clip", "Dropout", "HardSigmoid", "HardSwish", "Identity", "Relu", "Sigmoid", "Swish")
TRANSLATORS: dict[str, Translator] = {
    **dict.fromkeys(FOR_IMAGES, for_images),
    **dict.fromkeys(("Flatten", "Reshape", "Squeeze", "Unsqueeze"), _reshaping),
    **{op: partial(_pointwise, FOR_IMAGES[op]) for op in _POINTWISE},
    "Add": lambda b, node: _combine(b, "sum", *node.operands),
    "Concat": _concat,
    "Div": lambda b, node: _combine(b, "mul", node.x, 1 / node.constant(1).astype(np.float64)),
    "Expand": _expand,
    "Gather": _gather,
    "Gelu": partial(_pointwise, _gelu),
    "Gemm": _gemm,
    "LayerNormalization": _layer_norm,
    "MatMul": _matmul,
    "Mul": lambda b, node: _combine(b, "mul", *node.operands),
    "Slice": _slice,
    "Softmax": _softmax,
    "Split": _split,
    "Sub": _subtract,
    "Tanh": partial(_pointwise, lambda b, node: b.apply("tanh", node.x)),
    "Transpose": _transpose,
}
