"""Measures a grid afresh, and prints the fastest peer's time over ours: side_by_side.py GRID [KEY=VALUE...]

It runs the workflow's own jobs, without Snakemake. The first engine in the grid is ours.
The status is 1 unless every row of ours is ok and has a peer. A disqualified time counts as none.
"""

import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import comb
from pathlib import Path
from statistics import median

import yaml
from benchbook.kernels.problems import Pass
from benchbook.workflow.analysis.statistics import rates
from benchbook.workflow.base.errors import exits_cleanly, notify
from benchbook.workflow.cli import steps
from benchbook.workflow.grid.cells import newest_by_key
from benchbook.workflow.grid.run import Run
from benchbook.workflow.grid.run_folder import SUMMARY
from benchbook.workflow.records.caveats import DISQUALIFYING
from benchbook.workflow.records.schema import Cell, Record
from benchbook.workflow.records.store import RESULTS, Store
from benchbook.workflow.report.terminal import print_table
from benchbook.workflow.report.text import duration, figure

STORE = Store(RESULTS / "side-by-side")


@dataclass(frozen=True)
class Match:
    """One pass of a workload, on our engine and on its peers, from one alternating run."""

    name: Pass
    ours: Record
    peers: tuple[Record, ...]  # the fastest first

    def time(self, record: Record) -> float:
        return median(record.values(self.name))

    @property
    def ratios(self) -> list[float]:
        """One for each repetition, or for each sample if there is just one repetition."""
        pairs = zip(self._times(self.peers[0]), self._times(self.ours), strict=False)
        return sorted(theirs / own for theirs, own in pairs)

    def _times(self, record: Record) -> Sequence[float]:
        first, *others = record.repetitions
        return record.values(self.name) if others else first.timings[self.name].samples_s

    @property
    def evidence(self) -> str:
        count = len(self.ratios)
        return (
            f"{count} processes" if len(self.ours.repetitions) > 1 else f"{count} sample{'s' * (count > 1)}"
        )

    @property
    def ratio(self) -> float:
        return median(self.ratios)

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% confidence interval of the median, by order statistics. Under 9 ratios give their range."""
        ratios, count, outside = self.ratios, len(self.ratios), 0
        while sum(comb(count, below) for below in range(outside + 2)) <= 0.025 * 2**count:
            outside += 1
        return ratios[outside], ratios[-1 - outside]


def measure(
    grid: Path, overrides: Mapping[str, object], wanted: Callable[[Cell], bool] = lambda _: True
) -> list[list[Record]]:
    """Measures the grid's wanted cells again, and returns the records of each job."""
    run = Run([grid], {**overrides, "again": True}, cores=None, results=STORE.results)
    jobs = run.plan.jobs
    for name, job in list(jobs.items()):
        jobs[name] = job.changed(tasks=tuple(task for task in job.tasks if wanted(task.cell)))
        if not jobs[name].tasks:
            del jobs[name]
    run.freeze(run.plan, SUMMARY)
    try:
        for name in jobs:
            steps.measure(run.folder, steps.Log(Path(os.devnull)), name)
    finally:
        run.folder.remove()
    newest = newest_by_key(STORE.read(notify))
    return [[newest[job.site.key(task)] for task in job.tasks] for job in jobs.values()]


def matches(jobs: Iterable[Sequence[Record]]) -> tuple[list[Match], bool]:
    """Returns the matches, and whether every job gave some. It prints the jobs that did not."""
    found, complete = [], True
    for ours, *others in jobs:
        for name in ours.cell.passes:
            timed = (each for each in others if each.values(name) and not _objection(each))
            peers = sorted(timed, key=lambda each: median(each.values(name)))
            if _objection(ours) or not peers:
                complete = False
                for each in (ours, *others):
                    state = _objection(each) or "ok"
                    print(f"{each.cell.title}, {each.cell.engine.name}: {state}\n{each.log or ''}")
                break
            found.append(Match(name, ours, tuple(peers)))
    return found, complete


def _objection(record: Record) -> str | None:
    """Says why the record has no time that may be ranked, or returns None if it has."""
    if record.status != "ok":
        return record.reason or record.status
    return next((str(each) for each in record.warnings if each.kind in DISQUALIFYING), None)


def print_matches(found: Sequence[Match]) -> None:
    heads = ["workload", "batch", "pass", "ours", "peer", "", "ratio", "interval", "of", "MB", "peer's MB"]
    heads += ["of FMA peak", "of copy peak"]
    print_table(heads, [_row(match) for match in found], heads[1:])
    if found and (peaks := found[0].ours.peaks):
        first = found[0].ours
        hardware = first.cell.gpu or f"{first.machine.cpu}, {first.cell.threads} threads"
        print(f"{hardware}: peaks of {figure(peaks.gflops)} GFLOP/s and {figure(peaks.gbytes_per_s)} GB/s")


def megabytes(record: Record) -> int:
    """Returns the least peak over the repetitions, since the first may also compile or try out layouts."""
    return min(each.peak_memory_bytes or 0 for each in record.repetitions) // 10**6


def _row(match: Match) -> list[object]:
    ours, peer, (low, high) = match.ours, match.peers[0], match.interval
    return [
        ours.cell.workload,
        ours.cell.batch_size,
        match.name,
        duration(match.time(ours)),
        duration(match.time(peer)),
        peer.cell.engine.name,
        f"{match.ratio:.2f}",
        f"{low:.2f} to {high:.2f}",
        match.evidence,
        megabytes(ours),
        megabytes(peer),
        *_shares_of_peak(match),
    ]


def _shares_of_peak(match: Match) -> list[str]:
    record = match.ours
    gflops, gbytes_per_s = rates(record)
    if not (match.name == "fw" and gflops and gbytes_per_s and record.peaks):
        return ["", ""]
    return [f"{gflops / record.peaks.gflops:.0%}", f"{gbytes_per_s / record.peaks.gbytes_per_s:.0%}"]


def main() -> int:
    grid, *settings = sys.argv[1:]
    overrides = {key: yaml.safe_load(value) for key, _, value in (each.partition("=") for each in settings)}
    found, complete = matches(measure(Path(grid), overrides))
    print_matches(found)
    return 0 if complete else 1


if __name__ == "__main__":
    with exits_cleanly():
        sys.exit(main())
