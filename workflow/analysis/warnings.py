"""Reasons to doubt a record's times. Each gives the figure and the remedy."""

from collections.abc import Iterator
from statistics import median

from ...platforms.noise import BUSY_CPUS
from ..records.schema import Record, Timing
from .statistics import rates, summarise

IGNORES_INPUTS = (
    "prepared outside the timing, from copies of all its inputs"  # as engines/functions.py says it
)
UNHASHED = "unhashed code"
SPREAD = 0.10
DRIFT = 0.10
PACE = 0.15
# Winograd, FFT and matrix units rightly pass the FMA peak, so only a product far beyond it is suspect.
IMPLAUSIBLE = 4.0


def warnings_for(record: Record) -> tuple[str, ...]:
    timings = [timing for each in record.repetitions for timing in each.timings.values()]
    if not timings:
        return ()
    unchecked = [f"unchecked: {record.unchecked}"] if record.unchecked else []
    return (*unchecked, *_unsteady(record), *_disturbed(record, timings), *_doubtful(record, timings))


def _unsteady(record: Record) -> Iterator[str]:
    for name in record.cell.passes:
        summary = summarise(record.values(name))
        if summary and summary.std and summary.std > SPREAD * summary.mean:
            yield (
                f"high spread: the std of {name} is {summary.std / summary.mean:.0%} of its mean; "
                "raise repetitions, and see `benchbook platform`"
            )
        trends = [_trend(each.timings[name].samples_s) for each in record.repetitions]
        if abs(trend := median(trends)) > DRIFT:
            yield (
                f"drift: the later samples of {name} take {abs(trend):.0%} {'more' if trend > 0 else 'less'} "
                "time than the earlier ones; raise num_batches until they settle"
            )


def _trend(samples: tuple[float, ...]) -> float:
    half = len(samples) // 2
    return median(samples[-half:]) / median(samples[:half]) - 1 if half >= 2 else 0.0


def _disturbed(record: Record, timings: list[Timing]) -> Iterator[str]:
    others = max(timing.other_cpus or 0.0 for timing in timings)
    spare = (record.machine.affinity or 1) - (record.cell.threads or 1)
    if others > spare + BUSY_CPUS:
        yield f"busy machine: other processes used {others:.1f} CPUs; stop them and run with --again"
    paces = [timing.canary_s for timing in timings if timing.canary_s]
    if record.cell.engine.device == "cpu" and paces and max(paces) > (1 + PACE) * min(paces):
        yield (
            f"changing pace: a fixed kernel's time varied by {max(paces) / min(paces) - 1:.0%}; "
            "compare only engines that were measured together"
        )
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
