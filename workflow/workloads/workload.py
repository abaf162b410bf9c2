"""A problem with its label and the passes to time."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from ...kernels.problems import DType, Network, Pass, Problem

DEFAULT_SEQUENCE = 128  # A grid replaces it with each of its `sequence_lengths`.


@dataclass(frozen=True)
class Workload:
    name: str
    problem: Problem
    passes: tuple[Pass, ...]
    model: Path | None = field(default=None, compare=False)  # where the problem's model file lies
    dtype: DType = "float32"
    code: Mapping[str, bytes] | None = field(default=None, compare=False, repr=False)  # a workload's snapshot
    # It makes a network anew for a sequence length, since the layers' shapes depend on that.
    at_sequence: Callable[[int], Network] | None = field(default=None, compare=False, repr=False)

    def in_type(self, dtype: DType) -> "Workload":
        """A network is trained in float32 only, since a narrow type needs a recipe such as loss scaling."""
        is_fixed = self.problem.op == "network" and dtype != "float32"
        return replace(self, dtype=dtype, passes=("fw",) if is_fixed else self.passes)

    def at_sequences(self, lengths: list[int]) -> list["Workload"]:
        """Returns the network at each length, or just once if it has no sequences of an open length."""
        if self.problem.op != "network" or self.problem.sequence is None:
            return [self]
        assert self.at_sequence
        networks, batch = map(self.at_sequence, dict.fromkeys(lengths)), self.problem.batch
        return [replace(self, problem=replace(each, batch=batch)) for each in networks]

    def at_batch(self, batch: int) -> "Workload":
        assert self.problem.op == "network", "an operator carries its own shape"
        return replace(self, problem=replace(self.problem, batch=batch))


def passes_of(network: Network) -> tuple[Pass, ...]:
    return ("fw",) if network.inference else ("fw", "fwbw")
