"""Layer normalisation along the last axis: y = (x − mean) / √(variance + eps) × weight + bias."""

from collections.abc import Iterator
from math import prod
from typing import Annotated

from pydantic import Field

from ....kernels import reference
from ....kernels.problems import Call, LayerNorm, Pass
from ...base.document import Count, Several
from ..answers import Expected
from ..interface import Inputs, Operator, OperatorKeys, crossed
from ..layers import LARGEST_BOUND
from ..streams import Streams
from .reduce import MOST_AXES, has_axis

_USUAL_EPS = 1e-5


class LayerNormKeys(OperatorKeys):
    shape: Annotated[Several[Count], Field(min_length=1, max_length=MOST_AXES)]
    eps: Annotated[float, Field(gt=0, le=LARGEST_BOUND)] = _USUAL_EPS

    def problem(self) -> LayerNorm:
        return LayerNorm(tuple(self.shape), self.eps)


class LayerNormOperator(Operator[LayerNorm]):
    keys = LayerNormKeys

    def label(self) -> str:
        eps = self.problem.eps
        return f"layer_norm-{crossed(self.problem.shape)}" + f"-eps{eps!r}" * (eps != _USUAL_EPS)

    def flops(self) -> int:
        return 7 * prod(self.problem.shape)  # Each element goes into two sums, and through five other steps.

    def least_bytes(self) -> int:
        return 2 * self.dtype.bytes * (prod(self.problem.shape) + self.problem.shape[-1])

    def sizes(self) -> dict[str, int]:
        return dict(zip(("the number of rows", "the length of a row"), self.problem.extents, strict=True))

    def is_sound(self, passes: tuple[Pass, ...]) -> bool:
        return passes == self.passes and has_axis(self.problem.shape, 0) and self.problem.eps > 0

    def inputs(self, streams: Streams, passes: tuple[Pass, ...]) -> Inputs:
        """Each row has its own mean and spread. In the second draw, the first row's variance is about eps."""
        x, length = streams.normal("x", self.problem.shape), self.problem.shape[-1:]
        rows = x.reshape(self.problem.extents)
        rows[:, [0, -1]] *= max(1, length[0] ** 0.5 / 8)  # An end that is left out of a sum is then missed.
        rows += streams("means").uniform(-3, 3, (len(rows), 1))
        rows *= 2 ** streams("spreads").uniform(-2, 2, (len(rows), 1))
        if streams.draw % 2:
            rows[::3] *= self.problem.eps**0.5
        return {
            "x": x,
            "weight": 1 + streams.normal("weight", length) / 2,
            "bias": streams.normal("bias", length),
        }

    def expected(self, inputs: Inputs, passes: tuple[Pass, ...]) -> Iterator[Expected]:
        y = reference.layer_norm(inputs["x"], inputs["weight"], inputs["bias"], self.problem.eps)
        yield Expected("y", self.problem.shape, y, typical=1.0)

    def calls(self, name: Pass) -> tuple[Call, ...]:
        options = {} if self.problem.eps == _USUAL_EPS else {"eps": self.problem.eps}
        return (Call("layer_norm", ("x", "weight", "bias"), ("y",), options),)


OPERATOR = LayerNormOperator
