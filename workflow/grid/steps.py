"""What the rules execute: `-m ...steps STEP RUN_FOLDER ARGUMENTS... LOG`."""

import json
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from ..analysis.rows import index_of
from ..base.collector import collect_rarely
from ..base.errors import BenchbookError, exits_cleanly, notify, printable, wrapped
from ..base.files import write_whole
from ..records.store import Store
from . import views
from .durations import LIKELY, seconds
from .frozen import SUMMARY, Row, RunFolder
from .leftovers import sweep
from .probing import probe_path, this_node

Say = Callable[[str], None]
_PULSE_S = 5.0


def measure(run: RunFolder, name: str, say: Say, murmur: Say | None = None) -> None:
    """One job, on this machine. Snakemake may also start one that has nothing to measure."""
    from .work import Work  # it loads NumPy

    if run.is_called_off():
        raise BenchbookError(f"nothing has planned {name}; ask for summary.csv, or a target under cells/")
    if run.has_job(name):
        Work(run, "here", run.totals().seconds_here).measure(name, say, murmur or say)


def batch(run: RunFolder, name: str, log: Say) -> None:
    """A job on a cluster. A fault of the environment stops only the workload that meets it."""
    from .work import Work

    order, results = run.batch(name), run.header().results
    if order.via == "slurm" and "SLURM_JOB_ID" not in os.environ:
        raise BenchbookError(f"this is no Slurm job, so it cannot stand for platform {order.platform}")
    for kind in ("said", "pulse"):
        run.note(kind, name).parent.mkdir(exist_ok=True)
    threading.Thread(target=_pulse, args=[run.note("pulse", name)], daemon=True).start()
    sweep()
    node = this_node(order.variables)
    if order.probe:
        write_whole(probe_path(results, order.probe), node.model_dump_json(indent=1).encode())
    speaker = order.platform + (f", job {os.environ['SLURM_JOB_ID']}" if order.via == "slurm" else "")

    def murmur(job: str, line: str) -> None:
        log(line)
        _append(results / "logs" / f"{job}.log", line)

    def say(job: str, line: str) -> None:
        murmur(job, line)
        _append(run.note("said", name), f"{speaker}: {line}")

    work = Work(run, name, sum(seconds(run.job(job), LIKELY) for job in order.jobs), node)
    for job in order.jobs:
        (results / "logs" / job).parent.mkdir(parents=True, exist_ok=True)
        try:
            work.measure(job, partial(say, job), partial(murmur, job))
        except BenchbookError as error:
            say(job, f"error: {error}")
    if not all(map(run.is_done, order.jobs)):
        sys.exit(BenchbookError.exit_status)


def _pulse(path: Path) -> None:
    """Shows the submitting host that this job is alive."""
    while True:
        with suppress(OSError):
            path.write_text(str(time.time()))
        time.sleep(_PULSE_S)


def tables(run: RunFolder, say: Say, marker: Path | None = None) -> None:
    from ..report.summary import write_tables  # a measuring job does without

    header, rows = run.header(), _measured_rows(run, SUMMARY)
    was_shown, store = run.is_done(SUMMARY), Store(header.results)
    entries = index_of(store).entries(_ignore if was_shown else say)
    outcome = write_tables(entries, store, rows, header.origin)
    if marker:
        marker.write_bytes(views.seal(store.results, SUMMARY, rows, entries))
    if not was_shown:
        views.deliver(outcome, header.report_to)
    run.mark_done(SUMMARY)


def cell(run: RunFolder, output: Path, marker: Path, say: Say) -> None:
    from ..report.frames import to_csv
    from ..report.summary import own_rows

    store = Store(run.header().results)
    view = output.relative_to(store.results).as_posix()
    rows, entries = _measured_rows(run, view), index_of(store).entries(say)
    write_whole(output, to_csv(own_rows(entries, rows)), durable=False)
    marker.write_bytes(views.seal(store.results, view, rows, entries))
    run.mark_done(view)
    say(f"wrote {output}")


def _measured_rows(run: RunFolder, view: str) -> tuple[Row, ...]:
    rows = run.rows(view)
    if lost := [job for job in dict.fromkeys(row.job for row in rows) if job and not run.is_done(job)]:
        log = run.header().results / "logs" / f"{lost[0]}.log"
        count = f"{len(lost)} job{'s' * (len(lost) != 1)}"
        raise BenchbookError(f"{count} did not finish, as {log} shows; the same command resumes")
    return rows


def replay(store: Store, record_id: str, output: Path, say: Say) -> None:
    from ..replay import requests
    from ..report.verdicts import overall, print_comparison, to_json

    (comparison,) = requests.replay(store, [record_id], None, requests.Options())
    write_whole(output, json.dumps(to_json([comparison]), indent=2).encode())
    print_comparison(comparison)
    say(f"verdict: {overall([comparison])}")


def page(store: Store, output: Path, say: Say) -> None:
    from ..report.page.build import write_page

    say(write_page(store, output, say))


def _append(path: Path, line: str) -> None:
    with suppress(OSError), path.open("a") as file:
        print(line, file=file)


def _ignore(_: str) -> None:
    """Planning has already named any record that is damaged."""


def _show_status(line: str) -> None:
    """On a terminal, writes a line that the next one replaces."""
    if sys.stderr.isatty():
        with suppress(OSError):
            print(f"\r\x1b[K{printable(line)[:79]}", end="\r", file=sys.stderr, flush=True)


def main() -> None:
    collect_rarely()
    step, folder, *arguments, log = sys.argv[1:]
    run = RunFolder(Path(folder))
    store = Store(run.path.parents[1])

    def say(line: str) -> None:
        _show_status("")
        notify(wrapped(line) if sys.stderr.isatty() else line)
        _append(Path(log), line)

    def murmur(line: str) -> None:
        _show_status(line)
        _append(Path(log), line)

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a cluster's way to end a job
    with exits_cleanly(say):
        if step == "measure":
            measure(run, arguments[0], say, murmur)
        elif step == "batch":
            batch(run, arguments[0], say)
        elif step == "replay":
            replay(store, arguments[0], Path(arguments[1]), say)
        elif step == "page":
            page(store, Path(arguments[0]), say)
        elif step == "cell":
            cell(run, Path(arguments[0]), Path(arguments[1]), say)
        else:
            tables(run, say, Path(arguments[0]))


if __name__ == "__main__":
    main()
