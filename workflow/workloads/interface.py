"""The one interface through which the harness, the readers and the tables know what is computed."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from math import prod
from pathlib import Path
from typing import Annotated, Any, ClassVar, Generic, TypeVar

from pydantic import Field

from ...kernels.lazy_numpy import Array
from ...kernels.problems import Call, DType, Pass, Problem, Shape
from ..base.document import Label, Section, Several, choice
from .answers import Answers, Expected, Reference
from .dtypes import FLOAT32, TYPES, is_float, widened
from .limits import in_type
from .streams import Streams

P = TypeVar("P", bound=Problem)
Inputs = dict[str, Array]
Factors = Mapping[str, float]  # Each varies the input of its name. An input without one stays as it is.
_FULL_FLOPS, _FULL_BYTES = 2e9, 32 << 20  # Past either, an operator's outputs are checked folded.


class Definition(ABC, Generic[P]):
    """All that benchbook knows about one problem. `model` is the file of a problem that has one."""

    has_shortcuts: ClassVar[bool] = False  # whether algorithms such as Winograd's do less work than `flops`
    # For each output, the inputs that the harness may vary and still know the answer. Unless `varied` and
    # `restored` are replaced, the output must be proportional to each of them.
    follows: ClassVar[Mapping[str, tuple[str, ...]]] = {}

    def __init__(self, problem: P, model: Path | None = None, dtype: DType = "float32") -> None:
        self.problem, self.model, self.dtype = problem, model, TYPES[dtype]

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
        """Makes the arrays that an engine is given, by name. Floats may be of any type."""

    def drawn(self, streams: Streams, passes: tuple[Pass, ...]) -> Inputs:
        """Returns the inputs with their floats in the cell's type."""
        return {name: self.dtype.stored(each) for name, each in self.inputs(streams, passes).items()}

    @abstractmethod
    def answers(self, passes: tuple[Pass, ...], seed: int) -> list[Answers]:
        """Computes the right outputs, in one set for each draw of the inputs that is to be checked."""

    def reference(self, passes: tuple[Pass, ...], seed: int) -> Reference:
        """Does the work of the reference's process. It may raise Unfit or BadWorkload."""
        return Reference(self.answers(passes, seed))

    def require_faithful_layers(self, reference: Reference, seed: int) -> None:
        """Raises Unfit if an engine that ran the problem's layers exactly would still be wrong."""
        return

    def readable(self, inputs: Inputs) -> list[str]:
        """Names the inputs that an engine must give back unaltered."""
        return list(inputs)

    def calls(self, name: Pass) -> tuple[Call, ...]:
        """Lists the calls that make up a pass, for an engine that is a module of functions."""
        return ()

    def may_branch(self) -> bool:
        """Says whether an honest kernel's path may depend on the values, as that of a maximum does."""
        return True

    def fresh(self, streams: Streams, passes: tuple[Pass, ...]) -> Inputs:
        """Makes those inputs that differ from one call to the next in real use."""
        return self.drawn(streams, passes)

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


class Function(Definition[P]):
    """A problem whose answers are cheap enough to compute for any inputs, even in an engine's worker."""

    @abstractmethod
    def answers_for(self, inputs: Inputs, passes: tuple[Pass, ...]) -> Answers:
        """Takes inputs as they are drawn, and returns each output with its limits in the cell's type."""

    def answers(self, passes: tuple[Pass, ...], seed: int) -> list[Answers]:
        """The last draw is kept from the engine until its samples are over."""
        draws = range(2 if self.is_scaled else 3)
        return [self.answers_for(self.drawn(Streams(seed, draw), passes), passes) for draw in draws]

    @property
    def is_scaled(self) -> bool:
        """Says whether samples differ by factors on the inputs. If not, they alternate between two draws."""
        return bool(self.follows) and self.dtype is FLOAT32


class Operator(Function[P]):
    keys: ClassVar[type[OperatorKeys]]
    passes: ClassVar[tuple[Pass, ...]] = ("fw",)

    @abstractmethod
    def expected(self, inputs: Inputs, passes: tuple[Pass, ...]) -> Iterator[Expected]:
        """Yields the right value of each output for these inputs."""

    @abstractmethod
    def calls(self, name: Pass) -> tuple[Call, ...]: ...

    def drawn(self, streams: Streams, passes: tuple[Pass, ...]) -> Inputs:
        inputs = super().drawn(streams, passes)
        if self.dtype.precision > FLOAT32.precision:  # The streams give float32, which has too few digits.
            for values in filter(is_float, inputs.values()):
                values *= 1 + 2**-25 / 3
        return inputs

    def answers_for(self, inputs: Inputs, passes: tuple[Pass, ...]) -> Answers:
        dtype, baselines = self.dtype, {}
        if dtype.name != dtype.stored_as:
            rounded = {name: dtype.rounded(each) for name, each in inputs.items()}
            baselines = {each.name: each.plain_values for each in self.expected(rounded, passes)}
        elif dtype.is_narrow:
            inputs = {name: widened(each, "float32") for name, each in inputs.items()}
        every = self.expected(inputs, passes)
        return {each.name: in_type(each, dtype, baselines.get(each.name)) for each in every}

    def is_large(self) -> bool:
        """Says whether the reference should save time by folding its inputs, if it is linear in them."""
        return not self.dtype.is_narrow and (self.flops() > _FULL_FLOPS or self.least_bytes() > _FULL_BYTES)


def are_sizes(*sizes: int) -> bool:
    return all(1 <= size < 2**53 for size in sizes)


def elements(*shapes: Shape) -> int:
    return sum(map(prod, shapes))


def crossed(sizes: Shape) -> str:
    return "x".join(map(str, sizes))
