"""The sum, mean, maximum or minimum of an array along one axis."""

from collections.abc import Iterator
from math import prod, sqrt
from types import MappingProxyType
from typing import Annotated, Any

from pydantic import Field

from ....kernels import reference
from ....kernels.lazy_numpy import Array
from ....kernels.problems import Call, Pass, Reduce, ReduceFn, Shape
from ...base.document import Count, Integer, Several, choice
from ..answers import Expected
from ..interface import Factors, Inputs, Operator, OperatorKeys, are_sizes, crossed, elements
from ..streams import Streams

MOST_AXES = 16


class AxisKeys(OperatorKeys):
    """The keys of any operator that works along one axis of an array."""

    shape: Annotated[Several[Count], Field(min_length=1)]
    axis: Integer

    def shape_and_axis(self) -> tuple[Shape, int]:
        if len(self.shape) > MOST_AXES:
            raise ValueError(f"a shape has at most {MOST_AXES} axes")
        if not -len(self.shape) <= self.axis < len(self.shape):
            raise ValueError(f"shape {self.shape} has no axis {self.axis}; axes count from 0")
        return tuple(self.shape), self.axis % len(self.shape)


def has_axis(shape: Shape, axis: int) -> bool:
    return 0 <= axis < len(shape) <= MOST_AXES and are_sizes(*shape)


def sizes_around(extents: tuple[int, int, int]) -> dict[str, int]:
    return dict(zip(("the outer size", "the reduced size", "the inner size"), extents, strict=True))


class ReduceKeys(AxisKeys):
    fn: Annotated[ReduceFn, choice("fn", ReduceFn)] = "sum"

    def problem(self) -> Reduce:
        return Reduce(*self.shape_and_axis(), self.fn)


class ReduceOperator(Operator[Reduce]):
    keys = ReduceKeys
    follows = MappingProxyType({"out": ("a",)})

    def label(self) -> str:
        return f"{self.problem.fn}-{crossed(self.problem.shape)}-axis{self.problem.axis}"

    def flops(self) -> int:
        return prod(self.problem.shape)

    def least_bytes(self) -> int:
        return self.dtype.bytes * elements(self.problem.shape, self.problem.out_shape)

    def sizes(self) -> dict[str, int]:
        return sizes_around(self.problem.extents)

    def traits(self) -> set[str]:
        return {f"the function {self.problem.fn}"}

    def is_sound(self, passes: tuple[Pass, ...]) -> bool:
        return passes == self.passes and has_axis(self.problem.shape, self.problem.axis)

    def inputs(self, streams: Streams, passes: tuple[Pass, ...]) -> Inputs:
        p = self.problem
        a = streams.normal("a", p.shape)
        if self._is_extreme:
            # An extreme depends on one element, so some are put where kernels slip: at the ends of the axis.
            # The second draw lies wholly on the far side of zero, which shows a wrong starting value.
            sign = 1 if p.fn == "max" else -1
            a.reshape(p.extents)[::3, streams.draw % 2 - 1, ::3] += 12 * sign
            a -= 20 * sign * (streams.draw % 2)
        return {"a": a}

    def expected(self, inputs: Inputs, passes: tuple[Pass, ...]) -> Iterator[Expected]:
        p = self.problem
        typical = {"sum": sqrt(p.shape[p.axis]), "mean": 1 / sqrt(p.shape[p.axis])}.get(p.fn, 1.0)
        yield Expected("out", p.out_shape, reference.reduce(inputs["a"], p.axis, p.fn), typical=typical)

    def calls(self, name: Pass) -> tuple[Call, ...]:
        p = self.problem
        return (Call("reduce", ("a", p.axis), ("out",), {} if p.fn == "sum" else {"fn": p.fn}),)

    def may_branch(self) -> bool:
        return self._is_extreme

    def varied(self, name: str, inputs: Inputs, factors: Factors) -> Array:
        return super().varied(name, inputs, self._usable(factors))

    def restored(self, name: str, got: Array, at: Any, inputs: Inputs, factors: Factors) -> Array:
        return super().restored(name, got, at, inputs, self._usable(factors))

    def _usable(self, factors: Factors) -> Factors:
        """A negative factor would turn a maximum into a minimum."""
        return {name: abs(factor) if self._is_extreme else factor for name, factor in factors.items()}

    @property
    def _is_extreme(self) -> bool:
        return self.problem.fn in ("max", "min")


OPERATOR = ReduceOperator
