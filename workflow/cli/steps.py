"""The program that the rules execute: `python -m ...steps STEP RUN_FOLDER ARGUMENTS... LOG`.

A step imports the code for tables, pages or replays when it runs, because that loads Rich, pandas or NumPy.
"""

import json
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ..analysis.rows import index_of
from ..base.collector import collect_rarely
from ..base.errors import BenchbookError, counted, exits_cleanly, notify, show_status, wrapped
from ..base.files import write_whole
from ..grid.durations import LIKELY, seconds
from ..grid.leftovers import sweep
from ..grid.probing import probe_path, this_node
from ..grid.run_folder import SUMMARY, PlannedRow, RunFolder
from ..grid.seals import seal
from ..grid.slurm.watch import start_heartbeat
from ..records.store import Store
from .measuring import JobRunner


@dataclass(frozen=True)
class Log:
    """Writes a step's messages to standard error and to its rule's log file."""

    path: Path

    def say(self, line: str) -> None:
        notify(wrapped(line) if sys.stderr.isatty() else line)
        _append(self.path, line)

    def show_status(self, line: str) -> None:
        """Logs a passing detail, which only a terminal shows."""
        show_status(line)
        _append(self.path, line)


def measure(run: RunFolder, log: Log, job: str) -> None:
    """Measures one job on this machine. Snakemake may also start a job that has nothing to measure."""
    if run.is_called_off():
        raise BenchbookError(f"nothing has planned {job}; ask for summary.csv, or a target under cells/")
    if run.has_job(job):
        JobRunner(run, "here", run.totals().seconds_here).measure(job, log.say, log.show_status)


def batch(run: RunFolder, log: Log, name: str) -> None:
    """Runs a batch on a cluster's node. A fault of the environment stops only the job that meets it."""
    order, logs = run.batch(name), run.results / "logs"
    if order.via == "slurm" and "SLURM_JOB_ID" not in os.environ:
        raise BenchbookError(f"this is no Slurm job, so it cannot stand for platform {order.platform}")
    (messages := run.note("messages", name)).parent.mkdir(exist_ok=True)  # The submitting host prints these.
    start_heartbeat(run, name)
    sweep()
    node = this_node(order.variables)
    if order.probe:
        write_whole(probe_path(run.results, order.probe), node.model_dump_json(indent=1).encode())
    speaker = order.platform + (f", job {os.environ['SLURM_JOB_ID']}" if order.via == "slurm" else "")

    def log_only(job: str, line: str) -> None:
        log.say(line)
        _append(logs / f"{job}.log", line)

    def log_and_relay(job: str, line: str) -> None:
        log_only(job, line)
        _append(messages, f"{speaker}: {line}")

    runner = JobRunner(run, name, sum(seconds(run.job(job), LIKELY) for job in order.jobs), node)
    for job in order.jobs:
        (logs / job).parent.mkdir(parents=True, exist_ok=True)
        try:
            runner.measure(job, partial(log_and_relay, job), partial(log_only, job))
        except BenchbookError as error:
            log_and_relay(job, f"error: {error}")
    if not all(map(run.is_done, order.jobs)):
        sys.exit(BenchbookError.exit_status)


def tables(run: RunFolder, log: Log, marker: str) -> None:
    from ..report.summary import write_tables

    header, rows, store = run.header(), _measured_rows(run, SUMMARY), Store(run.results)
    was_shown = run.is_done(SUMMARY)  # Planning has then shown the table and named any damaged record.
    entries = index_of(store).entries((lambda _: None) if was_shown else log.say)
    outcome = write_tables(entries, store, rows, header.origin)
    Path(marker).write_bytes(seal(run.results, SUMMARY, rows, entries))
    if not was_shown:
        outcome.deliver(header.report_to)
    run.mark_done(SUMMARY)


def cell(run: RunFolder, log: Log, output: str, marker: str) -> None:
    from ..report.frames import to_csv
    from ..report.summary import own_rows

    target = Path(output).relative_to(run.results).as_posix()
    rows, entries = _measured_rows(run, target), index_of(Store(run.results)).entries(log.say)
    write_whole(Path(output), to_csv(own_rows(entries, rows)), durable=False)
    Path(marker).write_bytes(seal(run.results, target, rows, entries))
    run.mark_done(target)
    log.say(f"wrote {output}")


def replay(run: RunFolder, log: Log, record_id: str, output: str) -> None:
    from ..analysis.suites import overall
    from ..replay import requests
    from ..report.verdicts import print_comparison, to_json

    (comparison,) = requests.replay(Store(run.results), [record_id], None, requests.Options())
    write_whole(Path(output), json.dumps(to_json([comparison]), indent=2).encode())
    print_comparison(comparison)
    log.say(f"verdict: {overall([comparison])}")


def page(run: RunFolder, log: Log, output: str) -> None:
    from ..report.page.build import write_page

    log.say(write_page(Store(run.results), Path(output), log.say))


def _measured_rows(run: RunFolder, target: str) -> tuple[PlannedRow, ...]:
    rows = run.rows(target)
    if lost := [job for job in dict.fromkeys(row.job for row in rows) if job and not run.is_done(job)]:
        log = run.results / "logs" / f"{lost[0]}.log"
        count = counted(len(lost), "job")
        raise BenchbookError(f"{count} did not finish, as {log} shows; the same command resumes")
    return rows


def _append(path: Path, line: str) -> None:
    with suppress(OSError), path.open("a") as file:
        print(line, file=file)


def main() -> None:
    collect_rarely()
    name, folder, *arguments, log_path = sys.argv[1:]
    steps: list[Callable[..., None]] = [measure, batch, tables, cell, replay, page]
    step, log = {each.__name__: each for each in steps}[name], Log(Path(log_path))
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # A cluster ends a job with this signal.
    with exits_cleanly(log.say):
        step(RunFolder(Path(folder)), log, *arguments)


if __name__ == "__main__":
    main()
