"""What a prediction knows about a workload: its sizes, its kind, and how the proxy fared on it."""

from dataclasses import dataclass

from ..records.work import work_of
from ..workloads.definitions import definition_of
from .setups import Measurement
from .statistics import costs_of


@dataclass(frozen=True)
class Features:
    sizes: dict[str, float]  # Each is above 0, is compared by its logarithm, and has its range checked.
    rates: dict[str, float]  # These follow from the sizes, so their range is not checked.
    kinds: frozenset[str]


def features_of(measurement: Measurement) -> Features:
    """The rates show what limited the proxy: arithmetic, memory, or, if both are low, a fixed cost."""
    cell, seconds = measurement.record.cell, measurement.seconds
    problem = cell.problem
    sizes, rates = {"the proxy's time": seconds}, {}
    kinds = {f"the operator {problem.op}", f"the pass {measurement.name}"}
    kinds.add(f"the dtype {work_of(measurement.record).dtype}")
    if cell.sequence_length:
        sizes["the sequence length"] = cell.sequence_length
    if problem.op != "other":
        definition = definition_of(problem, dtype=cell.dtype)
        sizes |= {name: size for name, size in definition.sizes().items() if size > 0}
        kinds |= definition.traits()
        costs = zip(("flops", "bytes"), costs_of(cell), strict=True)
        rates = {name: cost / seconds for name, cost in costs if cost}
    return Features(sizes, rates, frozenset(kinds))
