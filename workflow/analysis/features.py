"""What a prediction knows about a workload: its sizes, its kind, and how the proxy fared on it."""

from dataclasses import dataclass

from ..workloads.definitions import definition_of
from .setups import Measurement


@dataclass(frozen=True)
class Features:
    sizes: dict[str, float]  # Each is above 0, is compared by its logarithm, and has its range checked.
    rates: dict[str, float]  # These follow from the sizes, so their range is not checked.
    kinds: frozenset[str]


def features_of(measurement: Measurement) -> Features:
    """The rates show what limited the proxy: arithmetic, memory, or, if both are low, a fixed cost."""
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
