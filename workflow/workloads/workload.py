"""A problem with its label and the passes to time."""

from dataclasses import dataclass, replace

from ...kernels.problems import Pass, Problem


@dataclass(frozen=True)
class Workload:
    name: str
    problem: Problem
    passes: tuple[Pass, ...]

    def at_batch(self, batch: int) -> "Workload":
        assert self.problem.op == "network", "an operator carries its own shape"
        return replace(self, problem=replace(self.problem, batch=batch))
