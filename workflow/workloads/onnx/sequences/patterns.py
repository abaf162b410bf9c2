"""Recognises layer norms and GELUs that an exporter has spelt out in several nodes.

A node that may be part of one gives a `Pending` tensor, and becomes a layer only if some other node needs it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import erf

from .....kernels.layers.functions import gelu, gelu_tanh
from .....kernels.problems import LayerOp, Shape
from ..builder import Array, Value
from ..node import Node
from .builder import SequenceBuilder
from .views import View

_POINTS = np.concatenate([np.linspace(-6, 6, 48), [-30, -11, 11, 30]])
_POINTWISE: dict[str, Callable[..., Array]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Pow": np.power,
    "Erf": erf,
    "Tanh": np.tanh,
}
_ACTIVATIONS: dict[LayerOp, Callable[[Array], Array]] = {"gelu": gelu, "gelu_tanh": gelu_tanh}
# For each stage of a layer norm, these are the operator and the stage of its first input that lead to it.
_NORM_STAGES = {
    ("Pow", "centred"): "squares",
    ("Mul", "centred"): "squares",
    ("ReduceMean", "squares"): "variance",
    ("Add", "variance"): "padded variance",
    ("Sqrt", "padded variance"): "deviation",
    ("Div", "centred"): "normalised",
}


@dataclass(frozen=True, eq=False, kw_only=True)
class Pending:
    shape: Shape
    plain: Callable[[], View] | None = None  # It translates the node by itself. The walk sets it.


@dataclass(frozen=True, eq=False)
class Curve(Pending):
    """A function of each element of `source`, known by its values at a few points."""

    source: View
    values: Array


@dataclass(frozen=True, eq=False)
class Moment(Pending):
    """One stage of the layer norm of `source` along its last axis."""

    source: Any
    stage: str
    eps: float = 0.0


def forced(b: SequenceBuilder, x: Pending | Value) -> View:
    if isinstance(x, Value):
        return b.viewed(x)
    assert x.plain
    return x.plain()


def number(operand: object) -> float | None:
    """Returns the value of a constant that has one element, or None for anything else."""
    return float(operand.item()) if isinstance(operand, np.ndarray) and operand.size == 1 else None


def proportion(b: SequenceBuilder, x: Pending | Value) -> tuple[View, float]:
    """Returns a tensor and a factor whose product is x."""
    if isinstance(x, Curve) and np.allclose(
        x.values, (factor := x.values[-1] / _POINTS[-1]) * _POINTS, 1e-12, 0
    ):
        return x.source, float(factor)
    return forced(b, x), 1.0


def _values(operand: object) -> Array | float:
    if (constant := number(operand)) is not None:
        return constant
    return operand.values if isinstance(operand, Curve) else _POINTS


def curve(b: SequenceBuilder, node: Node) -> Curve | View | None:
    tensors = [each for each in node.inputs if number(each) is None]
    if node.op not in _POINTWISE or not all(isinstance(each, Curve | View) for each in tensors):
        return None
    source, *others = {each.source if isinstance(each, Curve) else each for each in tensors}
    if others or any(len(each.shape) > len(source.shape) for each in node.operands):
        return None
    values = _POINTWISE[node.op](*map(_values, node.inputs))
    for op, function in _ACTIVATIONS.items():
        if np.allclose(values, function(_POINTS), 5e-7, 5e-7):
            return replace(source, layer=b.add(op, [source.layer]))
    return Curve(source, values, shape=source.shape)


def layer_norm(b: SequenceBuilder, node: Node) -> Moment | View | None:
    x, other = node.inputs[0], next(iter(node.inputs[1:]), None)
    if node.op == "ReduceMean":
        axes, keeps = node.integers(1, "axes"), node.attributes.get("keepdims", 1)
        if not keeps or axes not in ([-1], [len(x.shape) - 1]) or len(x.shape) < 2:
            return None
        if not (isinstance(x, Moment) and x.stage == "squares"):
            return Moment(x, "mean", shape=(*x.shape[:-1], 1))
        return replace(x, stage="variance", shape=(*x.shape[:-1], 1))
    if node.op == "Sub" and isinstance(other, Moment) and other.stage == "mean" and other.source is x:
        return Moment(x, "centred", shape=x.shape)
    if node.op == "Add" and isinstance(other, Moment):
        x, other = other, x
    if not isinstance(x, Moment) or not (stage := _NORM_STAGES.get((node.op, x.stage))):
        return None
    if (
        node.op == "Div"
        and isinstance(other, Moment)
        and other.stage == "deviation"
        and other.source is x.source
    ):
        identity = np.ones(x.shape[-1]), np.zeros(x.shape[-1])  # The nodes that follow bring the weights.
        return b.by_rows("layer_norm", forced(b, x.source), *identity, eps=other.eps)
    if node.op == "Add" and (eps := number(other)) is not None:
        return replace(x, stage=stage, eps=eps)
    is_square = other is x if node.op == "Mul" else node.op == "Pow" and number(other) == 2
    return replace(x, stage=stage) if is_square or node.op == "Sqrt" else None
