"""The softmax y = exp(x) / Σ exp(x), where the sum runs along one axis."""

from collections.abc import Iterator
from math import log, prod
from types import MappingProxyType
from typing import Any

from ....kernels import lazy_numpy as np
from ....kernels import reference
from ....kernels.lazy_numpy import Array
from ....kernels.problems import Call, Pass, Softmax
from ...base.document import Integer
from ..answers import Expected, logarithms
from ..interface import Factors, Inputs, Operator, crossed
from ..streams import Streams
from .reduce import AxisKeys, has_axis, sizes_around

_SHIFT = 15  # With this, a factor of 1000 moves the inputs to where exp overflows.


class SoftmaxKeys(AxisKeys):
    axis: Integer = -1

    def problem(self) -> Softmax:
        return Softmax(*self.shape_and_axis())


class SoftmaxOperator(Operator[Softmax]):
    keys = SoftmaxKeys
    follows = MappingProxyType({"y": ("x",)})

    def label(self) -> str:
        return f"softmax-{crossed(self.problem.shape)}-axis{self.problem.axis}"

    def flops(self) -> int:
        return 5 * prod(self.problem.shape)  # Each element is compared, shifted, raised, added and divided.

    def least_bytes(self) -> int:
        return 2 * self.dtype.bytes * prod(self.problem.shape)

    def sizes(self) -> dict[str, int]:
        return sizes_around(self.problem.extents)

    def is_sound(self, passes: tuple[Pass, ...]) -> bool:
        return passes == self.passes and has_axis(self.problem.shape, self.problem.axis)

    def inputs(self, streams: Streams, passes: tuple[Pass, ...]) -> Inputs:
        x = streams.normal("x", self.problem.shape)
        rows, length = x.reshape(self.problem.extents), self.problem.shape[self.problem.axis]
        if not streams.draw:  # However long the axis, its ends get a share that is missed if it is left out.
            rows[:, [0, -1]] += max(0, log(length) - 4)
            return {"x": x}
        # Each row lies far below zero, and has one peak far above the rest: at the end, the start or between.
        # Subtracting anything but the true maximum then overflows or underflows.
        rows -= 228
        outer, inner = np.indices((len(rows), rows.shape[2]))
        between = streams("peaks").integers(0, length, outer.shape)
        rows[outer, np.choose((outer + inner) % 3, [length - 1, 0, between]), inner] = -128
        return {"x": x}

    def expected(self, inputs: Inputs, passes: tuple[Pass, ...]) -> Iterator[Expected]:
        """The shares are compared by their logarithms, so that an error in a small one shows too."""
        values = logarithms(reference.softmax(inputs["x"], self.problem.axis))
        yield Expected("y", self.problem.shape, values, typical=1.0, is_logarithmic=True)

    def calls(self, name: Pass) -> tuple[Call, ...]:
        is_last = self.problem.axis == len(self.problem.shape) - 1
        return (Call("softmax", ("x",), ("y",), {} if is_last else {"axis": self.problem.axis}),)

    def varied(self, name: str, inputs: Inputs, factors: Factors) -> Array:
        """A factor's size shifts the inputs, which changes no share. Its sign reverses the axis."""
        shift = _SHIFT * log(abs(factors.get("x", 1.0)))
        return np.add(self._turned(inputs[name], factors), shift, order="C")

    def restored(self, name: str, got: Array, at: Any, inputs: Inputs, factors: Factors) -> Array:
        shares: Array = self._turned(got, factors)[at]
        return shares

    def _turned(self, array: Array, factors: Factors) -> Array:
        return np.flip(array, self.problem.axis) if factors.get("x", 1.0) < 0 else array


OPERATOR = SoftmaxOperator
