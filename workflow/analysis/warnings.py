"""Finds the reasons to doubt a record's times. Each warning gives the figure and the remedy."""

from collections.abc import Iterator
from math import sqrt
from statistics import median

from ...platforms.noise import BUSY_CPUS
from ..records.caveats import Caveat, Kind
from ..records.schema import Record, Timing
from ..workloads.definitions import definition_of
from .statistics import peaks_of, rates, summarise

# An engine of functions notes these in its `algorithms`. Snapshots hold the same words, so they must stay.
PREPARED = "prepared outside the timing"
IGNORES_INPUTS = f"{PREPARED}, from copies of all its inputs"
STANDARD_ERROR = 0.10  # the largest standard error that passes, as a share of the mean
DRIFT = 0.10  # how far a repetition's later samples may differ from its earlier ones
PACE = 0.15  # how far the canary's time may vary before a spread is blamed on the machine
# Winograd, FFT and matrix units rightly exceed the FMA peak, so only this many times the peak is suspect.
IMPLAUSIBLE = 4.0


def warnings_for(record: Record) -> tuple[Caveat, ...]:
    timings = [timing for each in record.repetitions for timing in each.timings.values()]
    if not timings:
        return ()
    unchecked = [Caveat(Kind.UNCHECKED, record.unchecked)] if record.unchecked else []
    noise = (*_uncertain(record), *_drifting(record), *_disturbed(record, timings))
    return (*unchecked, *noise, *_doubtful(record, timings))


def _uncertain(record: Record) -> Iterator[Caveat]:
    """Warns only if the mean itself is in doubt, since the table shows the std anyway."""
    summaries = {name: summarise(record.values(name)) for name in record.cell.passes}
    spreads = {name: each.std / each.typical for name, each in summaries.items() if each and each.std}
    name = max(spreads, key=spreads.__getitem__, default=None)
    if name is None or spreads[name] / sqrt(len(record.repetitions)) <= STANDARD_ERROR:
        return
    spread = f"the std of {name} is {spreads[name]:.0%} of its mean"
    paces = [pace for each in record.repetitions if (pace := each.timings[name].canary_s)]
    if record.cell.engine.device == "cpu" and paces and max(paces) > (1 + PACE) * min(paces):
        cause = f"a fixed kernel's time varied by {max(paces) / min(paces) - 1:.0%}"
        yield Caveat(Kind.CHANGING_PACE, f"{cause}, and {spread}; run with --again when the machine is quiet")
    else:
        yield Caveat(Kind.HIGH_SPREAD, f"{spread}; raise repetitions, and see `benchbook platform`")


def _drifting(record: Record) -> Iterator[Caveat]:
    """Warns only if every repetition has the same trend, since noise gives a few samples a trend too."""
    for name in record.cell.passes:
        trends = [_trend(each.timings[name].samples_s) for each in record.repetitions]
        if min(trends) > DRIFT or max(trends) < -DRIFT:
            change = f"{abs(median(trends)):.0%} {'more' if trends[0] > 0 else 'less'}"
            cause = f"the later samples of {name} take {change} time than the earlier ones"
            yield Caveat(Kind.DRIFT, f"{cause}; raise num_batches until they settle")


def _trend(samples: tuple[float, ...]) -> float:
    half = len(samples) // 2
    return median(samples[-half:]) / median(samples[:half]) - 1 if half >= 2 else 0.0


def _disturbed(record: Record, timings: list[Timing]) -> Iterator[Caveat]:
    # The median ignores a single disturbed repetition, which shows in the spread if it mattered.
    others = max(
        median(each.timings[name].other_cpus or 0.0 for each in record.repetitions)
        for name in record.cell.passes
    )
    spare = (record.machine.affinity or 1) - (record.cell.threads or 1)
    if others > spare + BUSY_CPUS:
        detail = f"other processes used {others:.1f} CPUs; stop them and run with --again"
        yield Caveat(Kind.BUSY_MACHINE, detail)
    if throttled := [timing.gpu for timing in timings if timing.gpu and timing.gpu.throttled_by]:
        cause = f"{', '.join(throttled[0].throttled_by or ())} held it at {throttled[0].sm_mhz} MHz"
        yield Caveat(Kind.THROTTLED_GPU, f"{cause}; let it cool, or lock its clocks")


def _doubtful(record: Record, timings: list[Timing]) -> Iterator[Caveat]:
    cell = record.cell
    own = median(timing.own_cpus or 0.0 for timing in timings)
    if cell.threads and own > cell.threads + 0.5:
        detail = f"it kept {own:.1f} CPUs busy, not {cell.threads}; have it obey OMP_NUM_THREADS"
        yield Caveat(Kind.EXTRA_THREADS, detail)
    if IGNORES_INPUTS in record.repetitions[0].algorithms.values():
        detail = "the prepared call does not compute from its inputs, so it could be repeating an answer"
        yield Caveat(Kind.UNPROVEN_WORK, detail)
    gflops, _ = rates(record)
    if cell.problem.op != "other" and gflops and (peaks := peaks_of(record)):
        times = gflops / peaks.gflops
        if times > IMPLAUSIBLE and not definition_of(cell.problem).has_shortcuts:
            detail = f"{times:.0f} times this machine's peak; is the work in the timed call?"
            yield Caveat(Kind.IMPLAUSIBLE, detail)
