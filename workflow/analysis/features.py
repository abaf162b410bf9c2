"""What a prediction knows about a workload: its sizes, its kind, and how the proxy fared on it."""

from dataclasses import dataclass

from ..workloads.definitions import definition_of
from .setups import Measurement


@dataclass(frozen=True)
class Features:
    sizes: dict[str, float]  # above 0. They are compared by their logarithms, and have a range.
    rates: dict[str, float]  # the same, but they follow from the sizes, so their range is not checked
    kinds: frozenset[str]


def features_of(measurement: Measurement) -> Features:
    """The rates tell what bound the proxy: arithmetic, memory, or, if both are low, a fixed cost."""
    problem, seconds = measurement.record.cell.problem, measurement.seconds
    sizes, rates = {"the proxy's time": seconds}, {}
    kinds = {f"the operator {problem.op}", f"the pass {measurement.name}"}
    if problem.op != "other":
        definition = definition_of(problem)
        sizes |= {name: size for name, size in definition.sizes().items() if size}
        kinds |= definition.traits()
        if flops := definition.flops():
            rates = {"flops": flops / seconds, "bytes": definition.least_bytes() / seconds}
    return Features(sizes, rates, frozenset(kinds))
