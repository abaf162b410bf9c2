"""A problem with its label and the passes to time."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from ...kernels.problems import Network, Pass, Problem


@dataclass(frozen=True)
class Workload:
    name: str
    problem: Problem
    passes: tuple[Pass, ...]
    model: Path | None = field(default=None, compare=False)  # where the problem's model file lies

    def at_batch(self, batch: int) -> "Workload":
        assert self.problem.op == "network", "an operator carries its own shape"
        return replace(self, problem=replace(self.problem, batch=batch))


def passes_of(network: Network) -> tuple[Pass, ...]:
    return ("fw",) if network.inference else ("fw", "fwbw")
