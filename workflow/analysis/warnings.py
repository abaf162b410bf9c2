"""Reasons to doubt a record's times. Each gives the figure and the remedy."""

from collections.abc import Iterator
from math import sqrt
from statistics import median

from ...platforms.noise import BUSY_CPUS
from ..records.schema import Record, Timing
from .statistics import rates, summarise

IGNORES_INPUTS = (
    "prepared outside the timing, from copies of all its inputs"  # as engines/functions.py says it
)
UNHASHED = "unhashed code"
STANDARD_ERROR = 0.10  # of the mean, as a share of it
DRIFT = 0.10
PACE = 0.15
# Winograd, FFT and matrix units rightly pass the FMA peak, so only a product far beyond it is suspect.
IMPLAUSIBLE = 4.0


def warnings_for(record: Record) -> tuple[str, ...]:
    timings = [timing for each in record.repetitions for timing in each.timings.values()]
    if not timings:
        return ()
    unchecked = [f"unchecked: {record.unchecked}"] if record.unchecked else []
    return (
        *unchecked,
        *_uncertain(record),
        *_drifting(record),
        *_disturbed(record, timings),
        *_doubtful(record, timings),
    )


def _uncertain(record: Record) -> Iterator[str]:
    """The table shows the std, so this speaks only where the mean itself is in doubt."""
    summaries = {name: summarise(record.values(name)) for name in record.cell.passes}
    spreads = {name: each.std / each.mean for name, each in summaries.items() if each and each.std}
    name = max(spreads, key=spreads.__getitem__, default=None)
    if name is None or spreads[name] / sqrt(len(record.repetitions)) <= STANDARD_ERROR:
        return
    spread = f"the std of {name} is {spreads[name]:.0%} of its mean"
    paces = [pace for each in record.repetitions if (pace := each.timings[name].canary_s)]
    if record.cell.engine.device == "cpu" and paces and max(paces) > (1 + PACE) * min(paces):
        yield (
            f"changing pace: a fixed kernel's time varied by {max(paces) / min(paces) - 1:.0%}, "
            f"and {spread}; run with --again when the machine is quiet"
        )
    else:
        yield f"high spread: {spread}; raise repetitions, and see `benchbook platform`"


def _drifting(record: Record) -> Iterator[str]:
    """Noise gives a few samples a trend too, but not the same one in every repetition."""
    for name in record.cell.passes:
        trends = [_trend(each.timings[name].samples_s) for each in record.repetitions]
        if min(trends) > DRIFT or max(trends) < -DRIFT:
            trend = median(trends)
            yield (
                f"drift: the later samples of {name} take {abs(trend):.0%} {'more' if trend > 0 else 'less'} "
                "time than the earlier ones; raise num_batches until they settle"
            )


def _trend(samples: tuple[float, ...]) -> float:
    half = len(samples) // 2
    return median(samples[-half:]) / median(samples[:half]) - 1 if half >= 2 else 0.0


def _disturbed(record: Record, timings: list[Timing]) -> Iterator[str]:
    # One disturbed repetition among several shows in the spread, if it mattered.
    others = max(
        median(each.timings[name].other_cpus or 0.0 for each in record.repetitions)
        for name in record.cell.passes
    )
    spare = (record.machine.affinity or 1) - (record.cell.threads or 1)
    if others > spare + BUSY_CPUS:
        yield f"busy machine: other processes used {others:.1f} CPUs; stop them and run with --again"
    if throttled := [timing.gpu for timing in timings if timing.gpu and timing.gpu.throttled_by]:
        yield (
            f"throttled GPU: {', '.join(throttled[0].throttled_by or ())} held it at "
            f"{throttled[0].sm_mhz} MHz; let it cool, or lock its clocks"
        )


def _doubtful(record: Record, timings: list[Timing]) -> Iterator[str]:
    cell = record.cell
    own = median(timing.own_cpus or 0.0 for timing in timings)
    if cell.threads and own > cell.threads + 0.5:
        yield f"extra threads: it kept {own:.1f} CPUs busy, not {cell.threads}; have it obey OMP_NUM_THREADS"
    if IGNORES_INPUTS in record.repetitions[0].algorithms.values():
        yield "unproven work: the prepared call reads none of its inputs, so it could be repeating an answer"
    gflops, _ = rates(record)
    if cell.problem.op in ("gemm", "gemm_bin", "reduce") and gflops and record.peaks:
        times = gflops / record.peaks.gflops
        if times > IMPLAUSIBLE:
            yield f"implausible: {times:.0f} times this machine's peak; is the work in the timed call?"
    core = record.settings and record.settings.environment.get("OPENBLAS_CORETYPE")
    if cell.engine.name == "numpy" and core:
        yield f"forced kernels: OPENBLAS_CORETYPE={core} may hold NumPy back; unset it"
