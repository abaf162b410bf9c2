"""The one interface through which the harness, the readers and the tables know what is computed."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from math import prod
from pathlib import Path
from typing import Annotated, Any, ClassVar, Generic, TypeVar

from pydantic import Field

from ...kernels.lazy_numpy import Array
from ...kernels.problems import Call, Pass, Problem, Shape
from ..base.document import Label, Section, Several, choice
from .answers import Answers, Expected
from .streams import Streams

P = TypeVar("P", bound=Problem)
Inputs = dict[str, Array]
Factors = Mapping[str, float]  # Each varies the input of its name. An input without one stays as it is.
FLOAT_BYTES = 4
_FULL_FLOPS, _FULL_BYTES = 2e9, 32 << 20  # Past either, an operator's outputs are checked folded.


class Definition(ABC, Generic[P]):
    """All that benchbook knows about one problem. `model` is the file of a network that has one."""

    has_shortcuts: ClassVar[bool] = False  # whether algorithms such as Winograd's do less work than `flops`
    # For each output, the inputs that the harness may vary and still know the answer. Unless `varied` and
    # `restored` are replaced, the output must be proportional to each of them.
    follows: ClassVar[Mapping[str, tuple[str, ...]]] = {}

    def __init__(self, problem: P, model: Path | None = None) -> None:
        self.problem, self.model = problem, model

    @abstractmethod
    def label(self) -> str:
        """Describes the problem. An operator's label is its default name, such as gemm-m64-n128-k32-ta."""

    @abstractmethod
    def flops(self) -> int:
        """Counts the forward pass's operations as a textbook does: two for each multiply-accumulate."""

    @abstractmethod
    def least_bytes(self) -> int:
        """Counts the forward pass's traffic, if it reads each input once and writes each output once."""

    @abstractmethod
    def sizes(self) -> dict[str, int]:
        """Names the sizes from which a time is predicted. A user reads these names in warnings."""

    def traits(self) -> set[str]:
        """Names anything else that sets the problem apart for a prediction."""
        return set()

    @abstractmethod
    def is_sound(self, passes: tuple[Pass, ...]) -> bool:
        """Says whether a grid could have made this. Kernels trust shapes, and anyone may write a record."""

    @abstractmethod
    def inputs(self, streams: Streams, passes: tuple[Pass, ...]) -> Inputs:
        """Makes the arrays that an engine is given, by name. They are float32, except labels and flags."""

    @abstractmethod
    def answers(self, passes: tuple[Pass, ...], seed: int) -> list[Answers]:
        """Computes the right outputs, in one set for each draw of the inputs that is to be checked."""

    def calls(self, name: Pass) -> tuple[Call, ...]:
        """Lists the calls that make up a pass, for an engine that is a module of functions."""
        return ()

    def may_branch(self) -> bool:
        """Says whether an honest kernel's path may depend on the values, as that of a maximum does."""
        return True

    def fresh(self, streams: Streams, passes: tuple[Pass, ...]) -> Inputs:
        """Makes those inputs that differ from one call to the next in real use."""
        return self.inputs(streams, passes)

    def varied(self, name: str, inputs: Inputs, factors: Factors) -> Array:
        """Returns one input as the factors vary it. They may have any size and sign."""
        return inputs[name] * factors[name] if name in factors else inputs[name]

    def restored(self, name: str, got: Array, at: Any, inputs: Inputs, factors: Factors) -> Array:
        """Takes an output for varied inputs, and returns `[at]` of the output for the original ones."""
        factor = prod(factors.get(each, 1.0) for each in self.follows.get(name, ()))
        values: Array = got[at]
        return values if factor == 1 else values / factor


class OperatorKeys(Section):
    """The keys of an entry under a grid's `operators`. Each operator adds its own."""

    op: str
    name: Label | None = None
    passes: Annotated[Several[Annotated[Pass, choice("pass", Pass)]], Field(min_length=1)] = Field(["fw"])

    @abstractmethod
    def problem(self) -> Problem:
        """Raises ValueError, with a message for the user, if the keys do not fit together."""


class Operator(Definition[P]):
    keys: ClassVar[type[OperatorKeys]]
    passes: ClassVar[tuple[Pass, ...]] = ("fw",)

    @abstractmethod
    def expected(self, inputs: Inputs, passes: tuple[Pass, ...]) -> Iterator[Expected]:
        """Yields the right value of each output for these inputs."""

    @abstractmethod
    def calls(self, name: Pass) -> tuple[Call, ...]: ...

    def answers(self, passes: tuple[Pass, ...], seed: int) -> list[Answers]:
        draws = (self.inputs(Streams(seed, draw), passes) for draw in (0, 1))
        return [{each.name: each for each in self.expected(inputs, passes)} for inputs in draws]

    def is_large(self) -> bool:
        """Says whether the reference should save time by folding its inputs, if it is linear in them."""
        return self.flops() > _FULL_FLOPS or self.least_bytes() > _FULL_BYTES


def are_sizes(*sizes: int) -> bool:
    return all(1 <= size < 2**53 for size in sizes)


def elements(*shapes: Shape) -> int:
    return sum(map(prod, shapes))


def crossed(sizes: Shape) -> str:
    return "x".join(map(str, sizes))
