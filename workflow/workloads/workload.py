"""A problem with its label and the passes to time."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from ...kernels.problems import Network, Pass, Problem


@dataclass(frozen=True)
class Workload:
    name: str
    problem: Problem
    passes: tuple[Pass, ...]

    def at_batch(self, batch: int) -> "Workload":
        assert self.problem.op == "network", "an operator carries its own shape"
        return replace(self, problem=replace(self.problem, batch=batch))

    def with_passes(self, passes: Collection[str]) -> "Workload":
        """A network with only some of its passes. Raises ValueError for one that it lacks."""
        for name in passes:
            if name not in self.passes:
                raise ValueError(f"{self.name} has no pass {name}; it runs {' and '.join(self.passes)}")
        if "fw" not in passes:
            raise ValueError("a network's passes are [fw] or [fw, fwbw]")
        return replace(self, passes=tuple(name for name in self.passes if name in passes))


def passes_of(network: Network) -> tuple[Pass, ...]:
    return ("fw",) if network.inference else ("fw", "fwbw")
