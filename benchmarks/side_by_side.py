"""Measures a grid afresh, and prints the fastest peer's time over ours: side_by_side.py GRID [KEY=VALUE...]

It runs the workflow's own jobs without Snakemake, which a borrowed GPU machine may lack. The first engine in
the grid is ours. The status is 1 unless every row of ours is ok and has a peer.
"""

import sys
from itertools import groupby
from pathlib import Path
from statistics import median

import yaml
from benchbook.workflow.analysis.statistics import rates
from benchbook.workflow.errors import exits_cleanly, notify
from benchbook.workflow.grid import steps
from benchbook.workflow.grid.plan import newest_by_key
from benchbook.workflow.grid.run import Run
from benchbook.workflow.records.schema import Record
from benchbook.workflow.records.store import RESULTS, Store
from benchbook.workflow.report.terminal import print_table
from benchbook.workflow.report.text import duration, figure

STORE = Store(RESULTS / "side-by-side")


def measure(grid: Path, overrides: dict[str, object]) -> list[Record]:
    run = Run([grid], overrides | {"again": True}, cores=None, results=STORE.results)
    run.freeze()
    try:
        for name in run.plan.jobs:
            steps.measure(run.folder, name, notify)
    finally:
        run.folder.remove()
    newest = newest_by_key(STORE.read(notify))
    return [newest[row.key] for row in run.plan.rows.rows]


def compare(ours: Record, peers: list[Record]) -> list[list[object]]:
    rows: list[list[object]] = []
    for name in ours.cell.passes:
        peer = min(peers, key=lambda each: median(each.values(name)))
        ratios = [theirs / own for theirs, own in zip(peer.values(name), ours.values(name), strict=True)]
        rows.append(
            [
                ours.cell.workload,
                ours.cell.batch_size,
                name,
                duration(median(ours.values(name))),
                duration(median(peer.values(name))),
                peer.cell.engine.name,
                f"{median(ratios):.2f}",
                f"{min(ratios):.2f} to {max(ratios):.2f}",
                *(shares_of_peak(ours) if name == "fw" else []),
            ]
        )
    return rows


def shares_of_peak(record: Record) -> list[str]:
    gflops, gbytes_per_s = rates(record)
    if not (gflops and gbytes_per_s and record.peaks):
        return []
    return [f"{gflops / record.peaks.gflops:.0%}", f"{gbytes_per_s / record.peaks.gbytes_per_s:.0%}"]


def main() -> int:
    grid, *settings = sys.argv[1:]
    overrides = {key: yaml.safe_load(value) for key, _, value in (each.partition("=") for each in settings)}
    records = measure(Path(grid), overrides)
    rows, complete = [], True
    for _, cells in groupby(records, lambda each: (each.cell.workload, each.cell.batch_size)):
        ours, *others = cells
        peers = [each for each in others if each.status == "ok"]
        if ours.status == "ok" and peers:
            rows += compare(ours, peers)
            continue
        complete = False
        for each in (ours, *others):
            print(f"{each.cell.workload}, {each.cell.engine.name}: {each.reason or 'ok'}\n{each.log or ''}")
    heads = ["workload", "batch", "pass", "ours", "peer", "", "ratio", "range", "of FMA peak", "of copy peak"]
    print_table(heads, rows, heads[1:])
    if peaks := records[0].peaks:
        hardware = records[0].cell.gpu or f"{records[0].machine.cpu}, {records[0].cell.threads} threads"
        print(f"{hardware}: peaks of {figure(peaks.gflops)} GFLOP/s and {figure(peaks.gbytes_per_s)} GB/s")
    return 0 if complete else 1


if __name__ == "__main__":
    with exits_cleanly():
        sys.exit(main())
