"""Statistics over repetitions, or as another tool states them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import fsum, sqrt
from statistics import fmean, median
from typing import Literal

from ...kernels.problems import Pass
from ..records.schema import Record
from ..workloads.definitions import definition_of

Statistic = Literal["mean", "median", "min"]
_BY_PREFERENCE: tuple[Statistic, ...] = ("mean", "median", "min")


@dataclass(frozen=True)
class Statistics:
    """The seconds that one pass took. A statistic that an import does not state is None, never a guess."""

    min: float | None
    median: float | None
    mean: float | None
    max: float | None
    std: float | None  # This is a sample's, so a single value has none.

    @property
    def known(self) -> dict[Statistic, float]:
        """Returns the known statistics, at least one, with the best guide to the usual time first."""
        return {name: value for name in _BY_PREFERENCE if (value := getattr(self, name)) is not None}

    @property
    def kind(self) -> Statistic:
        """Names the statistic that `typical` gives. A view must show this name unless it is the mean."""
        return next(iter(self.known))

    @property
    def typical(self) -> float:
        return self.known[self.kind]


def statistics_of(record: Record, name: Pass) -> Statistics | None:
    """Returns None if the record has no time for this pass."""
    if measured := summarise(record.values(name)):
        return measured
    if record.imported and (stated := record.imported.times.get(name)):
        return Statistics(stated.min_s, stated.median_s, stated.mean_s, stated.max_s, stated.std_s)
    return None


def shared_statistic(every: Iterable[Statistics]) -> Statistic | None:
    """Returns the best statistic that all have, so that a minimum is never compared with a mean."""
    known = [each.known for each in every]
    return next((name for name in _BY_PREFERENCE if all(name in each for each in known)), None)


def summarise(values: Sequence[float]) -> Statistics | None:
    if not values:
        return None
    mean, freedom = fmean(values), len(values) - 1
    # This equals statistics.stdev, whose exact fractions are too slow for a large store.
    squares = fsum((value - mean) ** 2 for value in values) if min(values) < max(values) else 0.0
    std = sqrt(squares / freedom) if freedom else None
    return Statistics(min(values), median(values), mean, max(values), std)


def rates(record: Record) -> tuple[float, float] | tuple[None, None]:
    """Returns the effective GFLOP/s and GB/s of the forward pass, from its mean time."""
    problem, forward = record.cell.problem, statistics_of(record, "fw")
    if problem.op == "other" or not (forward and forward.mean):
        return None, None
    if not (flops := definition_of(problem).flops()):  # A model whose layers we lack has no count.
        return None, None
    return flops / forward.mean / 1e9, definition_of(problem).least_bytes() / forward.mean / 1e9
