"""An ONNX node as its translator sees it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .builder import Array, Lacking, Operand, Value


@dataclass(frozen=True)
class Node:
    op: str
    opset: int
    # Each is an Operand, None if it is left out, or one of the further kinds of tensor in `sequences/`.
    inputs: list[Any]
    attributes: dict[str, Any]
    outputs: int = 1

    @property
    def x(self) -> Value:
        if not isinstance(self.inputs[0], Value):
            raise Lacking("with computed weights")
        return self.inputs[0]

    @property
    def operands(self) -> list[Operand]:
        return [each for each in self.inputs if each is not None]

    def optional(self, index: int, attribute: str = "") -> Array | None:
        """Returns a constant input, or None if it is left out. Older opsets may give it as an attribute."""
        if attribute in self.attributes:
            return np.array(self.attributes[attribute])
        given = self.inputs[index] if index < len(self.inputs) else None
        if not (given is None or isinstance(given, np.ndarray)):
            raise Lacking("with an operand that must be constant")
        return given

    def constant(self, index: int, attribute: str = "") -> Array:
        if (given := self.optional(index, attribute)) is None:
            raise ValueError(f"its input {index + 1} is missing")
        return given

    def integers(self, index: int, attribute: str = "") -> list[int]:
        given = self.optional(index, attribute)
        return [] if given is None else [int(each) for each in given.ravel()]
