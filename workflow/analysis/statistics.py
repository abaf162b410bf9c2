"""Statistics over repetitions, or as another tool states them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import fsum, sqrt
from statistics import fmean, median, quantiles
from typing import Literal

from ...kernels.problems import Pass
from ..records.schema import AnyCell, Peaks, Record
from ..records.work import unusual
from ..workloads.definitions import definition_of

Statistic = Literal["mean", "median", "min"]
_BY_PREFERENCE: tuple[Statistic, ...] = ("mean", "median", "min")

# Repetitions taken back to back share the machine's state, so their spread understates how far two separate
# runs differ. This share of their variance is added for that, and no number of repetitions removes it.
DRIFT_SHARE = 0.5
WIDEST_LOG = 20.0  # This caps an interval's logarithm, since one from two repetitions could overflow.
# This share of the pairs beyond the first few is dropped at each end. Trimming a few would leave no spread.
_TRIMMED, _UNTRIMMED = 0.2, 4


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


@dataclass(frozen=True)
class Spread:
    """How the samples of one pass vary, with those of all repetitions taken together."""

    p5: float
    median: float
    p95: float
    relative_std: float  # the std over the mean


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


def pairs_trimmed(count: int) -> int:
    """Says how many of this many pairs' ratios are dropped at each end before the rest are averaged."""
    return int(_TRIMMED * max(0, count - _UNTRIMMED))


def spread_of(record: Record, name: Pass) -> Spread | None:
    """Returns None unless the pass has two samples or more. Percentiles are interpolated, as in NumPy."""
    timings = (each.timings[name] for each in record.repetitions if name in each.timings)
    samples = [sample for timing in timings for sample in timing.samples_s]
    if not (found := summarise(samples)) or found.std is None:
        return None
    p5, *_, p95 = quantiles(samples, n=20, method="inclusive")
    return Spread(p5, median(samples), p95, found.std / found.typical)


def layer_medians(record: Record, name: Pass) -> dict[str, float]:
    """Returns each layer's median time in this pass, over the repetitions that have a time for it."""
    times: dict[str, list[float]] = {}
    for timing in (each.timings[name] for each in record.repetitions if name in each.timings):
        for layer, seconds in timing.layers_s.items():
            times.setdefault(layer, []).append(seconds)
    return {layer: median(values) for layer, values in times.items()}


def costs_of(cell: AnyCell) -> tuple[int, int]:
    """Counts the forward pass's operations, and its bytes in the cell's type. Zero means no count."""
    problem = cell.problem
    if problem.op == "other" or (problem.op == "network" and not problem.layers):  # We lack its layers.
        return 0, 0
    definition = definition_of(problem, dtype=cell.dtype)
    return definition.flops(), definition.least_bytes()


def rates(record: Record) -> tuple[float | None, float | None]:
    """Returns the effective GFLOP/s and GB/s of the forward pass, from its mean time, if they are known."""
    forward = statistics_of(record, "fw")
    if not (forward and forward.mean):
        return None, None
    flops, traffic = costs_of(record.cell)
    return flops / forward.mean / 1e9 or None, traffic / forward.mean / 1e9 or None


def peaks_of(record: Record) -> Peaks | None:
    """Returns the peaks that the record may be held against. They are measured in float32 alone."""
    return None if unusual(record.dtype) else record.peaks
