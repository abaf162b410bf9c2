"""What the two forms of a workload file have in common: each draws inputs, and evaluates them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ....kernels.lazy_numpy import Array
from ..dtypes import NumberType
from .running import Script

Arguments = dict[
    str, Any
]  # Each is an array, or a constant such as an axis. Their order is that of the call.


@dataclass(frozen=True)
class Counts:
    """The elements of a workload's arrays, and its operations. Zero stands for unknown."""

    inputs: int = 0
    weights: int = 0
    between: int = 0  # the most that are alive at once between the inputs and the outputs
    outputs: int = 0
    flops: int = 0

    @property
    def memory_bytes(self) -> int:
        """The harness holds several draws of the inputs, and their right outputs in float64."""
        between = self.between or 2 * max(self.inputs, self.outputs)
        return 24 * self.inputs + 16 * self.weights + 8 * between + 64 * self.outputs


class Oracle(ABC):
    """Making one runs none of the user's code. Its methods raise BadWorkload or Unfit."""

    def __init__(self, script: Script, keys: Mapping[str, Any], dtype: NumberType, seed: int) -> None:
        self.script, self._keys, self._dtype, self._seed = script, keys, dtype, seed
        self.remark = ""  # how an engine may have come to other weights than the reference's
        self.one_sided: dict[
            str, str
        ] = {}  # the inputs that are never negative, each with a function that cares

    @property
    @abstractmethod
    def drawer(self) -> Callable[..., Any]:
        """The user's function that makes the inputs."""

    @property
    @abstractmethod
    def evaluator(self) -> Callable[..., Any]:
        """The user's function that computes the outputs."""

    @abstractmethod
    def foresee(self) -> Counts:
        """Counts what can be known without allocating any array."""

    @abstractmethod
    def draw(self, seed: int) -> Arguments: ...

    @abstractmethod
    def exact(self, arguments: Arguments) -> list[Array]:
        """Evaluates in float64."""

    @abstractmethod
    def single(self, arguments: Arguments, rounded: Callable[[Array], Array]) -> list[Array]:
        """Evaluates in float32, with every operand passed through `rounded` first."""

    def narrow(self, arguments: Arguments) -> list[Array]:
        """Evaluates the baseline of the cell's type, which is narrower than float32."""
        return [self._dtype.stored(each) for each in self.single(arguments, self._dtype.rounded)]
