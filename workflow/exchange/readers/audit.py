"""Reasons to refuse or doubt another tool's times."""

from collections.abc import Iterator
from statistics import fmean, median

from ...records.caveats import Caveat, Kind
from ...records.schema import SHORTEST_S
from ...workloads.definitions import definition_of
from .reading import Result, Times
from .text import last_place

# Ordinary noise keeps the median within about 1.5 times the minimum. A launch that is not waited for returns
# in microseconds until the queue is full, so only the first samples are short.
FAR_BELOW = 2.0
RATE_TOLERANCE = 0.05  # A stated throughput may be off by this share, beyond rounding.
WIDE_RANGE = 0.25  # A half range above this share of the minimum is a high spread.


def impossible(result: Result) -> str | None:
    """Says why the run must count as failed, whatever its source says, or returns None."""
    for times in result.times.values():
        stated = (times.min_s, times.median_s, times.mean_s, times.max_s)
        levels = [each for each in stated if each is not None]
        if (least := min((*times.values_s, *levels), default=1)) <= 0:
            return f"its time is logged as {least:g} s" + (", below its clock's resolution" * (least == 0))
        if least < SHORTEST_S:
            return f"its time is logged as {least!r} s, which is too short for any clock to measure"
        if levels and ((times.min_s or 0) > min(levels) or (times.max_s or max(levels)) < max(levels)):
            return "its median or mean is not between its minimum and its maximum"
    return None


def warnings(result: Result) -> Iterator[Caveat]:
    for name, times in result.times.items():
        least = times.min_s or min(times.values_s, default=None)
        middle = median(times.values_s) if times.values_s else times.median_s
        if least and middle and middle > FAR_BELOW * least:
            rate = ""
            if name == "fw" and result.problem.op != "other":
                traffic = definition_of(result.problem).least_bytes()
                rate = f", and would mean {traffic / least / 1e9:,.0f} GB/s"
            yield Caveat(
                Kind.SUSPECT_MINIMUM,
                f"that of {name} is {middle / least:,.1f} times below the median{rate}; "
                "launches that are not synchronised look like this, so go by the median",
            )
        if least and times.half_range_s and times.half_range_s > WIDE_RANGE * least:
            detail = f"the half range of {name} is {times.half_range_s / least:.0%} of its minimum"
            yield Caveat(Kind.HIGH_SPREAD, detail)
    if forward := result.times.get("fw"):
        yield from _throughput(result, forward)


def _throughput(result: Result, forward: Times) -> Iterator[Caveat]:
    if not (stated := result.throughput) or not forward.values_s or result.problem.op == "other":
        return
    work, time = (stated.flops or definition_of(result.problem).flops()) / 1e9, fmean(forward.values_s)
    rate = float(stated.gflops)
    rate_error = last_place(stated.gflops) if stated.gflops[-1].isdigit() else 0  # inf and nan have no places
    least = (rate - rate_error) * (time - stated.time_error_s) * (1 - RATE_TOLERANCE)
    most = (rate + rate_error) * (time + stated.time_error_s) * (1 + RATE_TOLERANCE)
    if not least <= work <= most:
        cause = f"the source states {rate:.4g} GFLOP/s, but its shape and time give {work / time:.4g}"
        yield Caveat(Kind.THROUGHPUT_DISAGREES, f"{cause}; the time is kept")
