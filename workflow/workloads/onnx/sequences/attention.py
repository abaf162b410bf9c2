"""Recognises attention: a product of queries and keys, scales, masks, a softmax and a second product."""

from dataclasses import dataclass, replace
from math import isclose, prod, sqrt
from typing import Any, cast

import numpy as np

from .....kernels.problems import Shape
from ..builder import Array, Lacking, Value
from ..node import Node
from ..operators import reshaped_shape
from .builder import SequenceBuilder
from .patterns import Pending, forced, number, proportion
from .probes import PROBES, Probed, hidings, samples_of
from .views import View

_HIDES = -1e4  # Exporters add this, or anything lower, to the score of a hidden key.
_LOWEST = float(np.finfo(np.float32).min)  # It stands for -inf, whose product with zero would be NaN.
_ADJUSTING = ("Softmax", "Mul", "Div", "Add", "Where")
_NOTHING = Probed((np.array(False),) * PROBES, {})


@dataclass(frozen=True, eq=False)
class Scores(Pending):
    """The scores q kᵀ × factor, or a later stage: their softmax, which is the "weights", or its "gaps"."""

    q: View
    k: View
    factor: float
    hidden: Probed | None = _NOTHING  # None says that something else was added, which `attention` cannot do.
    stage: str = "scores"
    weights: "Scores | None" = None  # Gaps mark where these are NaN, since a query sees no key.


def attention(b: SequenceBuilder, node: Node) -> Scores | View | None:
    inputs = node.inputs
    if node.op == "Attention":
        return _whole(b, node)
    found = next((each for each in inputs if isinstance(each, Scores)), None)
    if found is None:
        return _scores(b, *inputs) if node.op == "MatMul" else None
    if node.op == "Reshape" and (shape := tuple(reshaped_shape(node, found.shape)))[-2:] == found.shape[-2:]:
        return _reshaped(found, shape)
    if found.stage == "scores":
        return _adjusted(found, node)
    if node.op == "IsNaN":
        return replace(found, stage="gaps", weights=found)
    if node.op == "Where" and found.stage == "gaps" and number(inputs[1]) == 0 and inputs[2] is found.weights:
        return cast(Scores, found.weights)
    if node.op == "MatMul" and found.stage == "weights" and inputs[0] is found and _is_tensor(inputs[1]):
        return _fused(b, found, forced(b, inputs[1]))
    return None


def _is_tensor(operand: object) -> bool:
    return isinstance(operand, Value | Pending)


def _scores(b: SequenceBuilder, left: Any, right: Any) -> Scores | None:
    rank = len(left.shape)
    if not (_is_tensor(left) and _is_tensor(right) and rank == len(right.shape) > 1):
        return None
    if (
        left.shape[:-2] != right.shape[:-2]
        or left.shape[-1] != right.shape[-2]
        or prod(left.shape[:-2]) % b.images
    ):
        return None
    (q, first), (columns, second) = proportion(b, left), proportion(b, right)
    k = b.permuted(columns, [*range(rank - 2), rank - 1, rank - 2])
    return Scores(q, k, first * second, shape=(*q.shape[:-1], k.shape[-2]))


def _reshaped(scores: Scores, shape: Shape) -> Scores:
    hidden = scores.hidden
    if hidden and shape != scores.shape:
        samples = (
            np.broadcast_to(each, scores.shape).reshape(shape) if each.ndim > 2 else each
            for each in hidden.samples
        )
        hidden = replace(hidden, samples=tuple(samples))
    return replace(scores, shape=shape, hidden=hidden)


def _adjusted(scores: Scores, node: Node) -> Scores | None:
    """Follows the scores through a scale, a mask or the softmax."""
    others = [each for each in node.inputs if each is not scores]
    if node.op not in _ADJUSTING or len(others) != len(node.inputs) - 1 or any(map(_is_tensor, others)):
        return None
    if np.broadcast_shapes(scores.shape, *(each.shape for each in others)) != scores.shape:
        return None
    match node.op:
        case "Softmax" if node.attributes.get("axis", 1 if node.opset < 13 else -1) in (
            -1,
            len(scores.shape) - 1,
        ):
            return replace(scores, stage="weights")
        case "Mul" | "Div" if (factor := number(others[0])) and factor > 0:
            if node.op == "Mul" or node.inputs[0] is scores:
                hidden = scores.hidden if scores.hidden is _NOTHING else None  # A scaled mask may hide less.
                return replace(
                    scores, factor=scores.factor * (factor if node.op == "Mul" else 1 / factor), hidden=hidden
                )
        case "Add":
            return _masked(scores, others[0])
        case "Where" if node.inputs[0] is not scores and (fill := number(others[1])) and fill <= _HIDES:
            is_kept = node.inputs[1] is scores
            return _hiding(scores, others[0], [each != is_kept for each in samples_of(others[0])])
    return None


def _masked(scores: Scores, addend: Probed | Array) -> Scores:
    samples = samples_of(addend)
    if not all(np.all((each == 0) | (each <= _HIDES)) for each in samples):
        return replace(scores, hidden=None)
    return _hiding(scores, addend, [each != 0 for each in samples])


def _hiding(scores: Scores, source: Probed | Array, more: list[Array]) -> Scores:
    if scores.hidden is None:
        return replace(scores)  # It must be a new tensor, or the walk would take the node for a copy.
    inputs = {**scores.hidden.inputs, **(source.inputs if isinstance(source, Probed) else {})}
    return replace(scores, hidden=Probed(tuple(map(np.logical_or, scores.hidden.samples, more)), inputs))


def _fused(b: SequenceBuilder, scores: Scores, v: View) -> View | None:
    """Adds the layer `attention`, or returns None if that cannot compute this product with the values."""
    (*lead, queries, keys), dim = scores.shape, scores.q.shape[-1]
    shape = b.images, prod(lead) // b.images, queries, keys
    hidden = _reshaped(scores, shape).hidden
    if v.shape != (*lead, keys, dim) or not hidden or not (way := next(hidings(hidden, shape), None)):
        return None

    def by_token(x: View) -> str:
        heads = replace(x, shape=(*shape[:2], *x.shape[-2:]))
        tokens = replace(b.permuted(heads, (0, 2, 1, 3)), shape=(b.images, x.shape[-2], shape[1] * dim))
        return b.layer_as(tokens, tokens.shape[1:])

    inputs = [by_token(each) for each in (scores.q, scores.k, v)]
    if not isclose(factor := scores.factor * sqrt(dim), 1, rel_tol=3e-7):
        inputs[0] = b.affine(b.underlying(View.of(inputs[0], ())), factor, 0).layer
    if way.mask:
        mask = b.underlying(View.of(way.mask, ()))
        inputs.append((b.affine(mask, -1, 1) if way.is_inverted else mask).layer)
    layer = b.add("attention", inputs, heads=shape[1], causal=way.causal)
    heads = b.permuted(View.of(layer, (b.images, queries, shape[1], dim)), (0, 2, 1, 3))
    return replace(heads, shape=(*lead, queries, dim))


def with_padding(b: SequenceBuilder, x: View, addend: Probed) -> View | None:
    """Adds a padding mask to scores that are stored whole. Returns None if the addend is anything else."""
    lows = np.unique(np.concatenate([each[each != 0] for each in addend.samples]))
    if len(x.shape) != 4 or x.shape[0] != b.images or np.broadcast_shapes(x.shape, addend.shape) != x.shape:
        return None
    way = next(hidings(replace(addend, samples=tuple(each != 0 for each in addend.samples)), x.shape), None)
    if not way or way.causal or len(lows) > 1 or np.any(lows > _HIDES):
        return None
    if not way.mask:
        return x
    keys, low = x.shape[3], max(float(lows[0]), _LOWEST)
    row = b.value(b.layer_as(View.of(way.mask, (b.images, keys)), (1, keys)), (1, keys))
    row = b.affine(row, low, 0) if way.is_inverted else b.affine(row, -low, low)
    return View.of(b.add("sum", [b.layer_as(x, (prod(x.shape[1:3]), keys)), row.layer]), x.shape)


def _whole(b: SequenceBuilder, node: Node) -> View:
    """Translates ONNX's own operator, whose inputs have either a head axis or all heads in their last."""
    given, tensors, mask = node.attributes, node.inputs[:3], next(iter(node.inputs[3:]), None)
    if (
        not all(map(_is_tensor, tensors))
        or _is_tensor(mask)
        or any(each is not None for each in node.inputs[4:])
    ):
        raise Lacking("with a past, a computed mask or a constant operand")
    q, k, v = (forced(b, each) for each in tensors)
    if is_flat := len(q.shape) == 3:
        counts = given["q_num_heads"], given["kv_num_heads"], given["kv_num_heads"]
        split = (
            replace(x, shape=(*x.shape[:2], n, x.shape[2] // n))
            for x, n in zip((q, k, v), counts, strict=True)
        )
        q, k, v = (b.permuted(each, (0, 2, 1, 3)) for each in split)
    if given.get("softcap") or q.shape[:2] != k.shape[:2] or q.shape[0] != b.images:
        raise Lacking("with a soft cap or shared heads")
    scores = Scores(q, k, given.get("scale", q.shape[3] ** -0.5), shape=(*q.shape[:3], k.shape[2]))
    if given.get("is_causal"):
        later = ~np.tri(q.shape[2], k.shape[2], dtype=bool)
        scores = _hiding(scores, later, [later] * PROBES)
    if isinstance(mask, Probed | np.ndarray):
        samples = samples_of(mask)
        scores = (
            _hiding(scores, mask, [~each for each in samples])
            if samples[0].dtype == bool
            else _masked(scores, mask)
        )
    if (y := _fused(b, scores, v)) is None:
        raise Lacking("with values of another size, or a mask that is neither causal nor padding")
    return (
        replace(b.permuted(y, (0, 2, 1, 3)), shape=(b.images, q.shape[2], prod(q.shape[1::2])))
        if is_flat
        else y
    )
