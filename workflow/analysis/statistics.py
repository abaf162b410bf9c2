"""Statistics over repetitions."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median, stdev

from ..records.schema import Record
from ..workloads.costs import forward_bytes, forward_flops


@dataclass(frozen=True)
class Summary:
    min: float
    median: float
    mean: float
    max: float
    std: float | None  # of a sample, so a lone value has none


def summarise(values: Sequence[float]) -> Summary | None:
    if not values:
        return None
    std = stdev(values) if len(values) > 1 else None
    return Summary(min(values), median(values), fmean(values), max(values), std)


def rates(record: Record) -> tuple[float, float] | tuple[None, None]:
    """Effective GFLOP/s and GB/s of the forward pass, from its mean."""
    if not (forward := summarise(record.values("fw"))):
        return None, None
    problem = record.cell.problem
    return forward_flops(problem) / forward.mean / 1e9, forward_bytes(problem) / forward.mean / 1e9
