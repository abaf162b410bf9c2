"""The softmax y = exp(x) / Σ exp(x), where the sum runs along one axis."""

from collections.abc import Iterator
from math import prod

from ....kernels import reference
from ....kernels.problems import Call, Pass, Softmax
from ...base.document import Integer
from ..answers import Expected, logarithms
from ..interface import FLOAT_BYTES, Inputs, Operator, crossed
from ..streams import Streams
from .reduce import AxisKeys, has_axis, sizes_around


class SoftmaxKeys(AxisKeys):
    axis: Integer = -1

    def problem(self) -> Softmax:
        return Softmax(*self.shape_and_axis())


class SoftmaxOperator(Operator[Softmax]):
    keys = SoftmaxKeys

    def label(self) -> str:
        return f"softmax-{crossed(self.problem.shape)}-axis{self.problem.axis}"

    def flops(self) -> int:
        return 5 * prod(self.problem.shape)  # Each element is compared, shifted, raised, added and divided.

    def least_bytes(self) -> int:
        return 2 * FLOAT_BYTES * prod(self.problem.shape)

    def sizes(self) -> dict[str, int]:
        return sizes_around(self.problem.extents)

    def is_sound(self, passes: tuple[Pass, ...]) -> bool:
        return passes == self.passes and has_axis(self.problem.shape, self.problem.axis)

    def inputs(self, streams: Streams, passes: tuple[Pass, ...]) -> Inputs:
        """The second draw moves the rows far up and down in turn, which only a stable softmax survives."""
        x = streams.normal("x", self.problem.shape)
        if streams.draw:
            rows = x.reshape(self.problem.extents)
            rows += 128
            rows[1::2, :, ::2] -= 256
            rows[::2, :, 1::2] -= 256
        return {"x": x}

    def expected(self, inputs: Inputs, passes: tuple[Pass, ...]) -> Iterator[Expected]:
        """The shares are compared by their logarithms, so that an error in a small one shows too."""
        values = logarithms(reference.softmax(inputs["x"], self.problem.axis))
        yield Expected("y", self.problem.shape, values, typical=1.0, is_logarithmic=True)

    def calls(self, name: Pass) -> tuple[Call, ...]:
        is_last = self.problem.axis == len(self.problem.shape) - 1
        return (Call("softmax", ("x",), ("y",), {} if is_last else {"axis": self.problem.axis}),)


OPERATOR = SoftmaxOperator
