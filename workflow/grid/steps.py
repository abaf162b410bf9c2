"""What the rules execute: `-m ...steps {batch NAME RUN | tables RUN | replay ID OUTPUT} LOG`."""

import gc
import json
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

from ..errors import BenchbookError, exits_cleanly, notify
from ..records.store import Store, write_whole
from .frozen import RunFolder
from .probing import probe_path, this_node
from .work import Say, Work


def measure(run: RunFolder, name: str, say: Say) -> None:
    """One job, on this machine."""
    Work(run, say, say).measure(name, f"{run.jobs_done() + 1}/{run.header().jobs}")


def batch(run: RunFolder, name: str, log: Say) -> None:
    """A fault of the environment stops only the job that meets it."""
    order = run.batch(name)

    def say_to_the_submitter(line: str) -> None:
        log(line)
        _append(run.marker(name, "progress"), f"{order.platform}, job {os.environ['SLURM_JOB_ID']}: {line}")

    say, node = log, None
    if order.kind != "local":
        if "SLURM_JOB_ID" not in os.environ:
            raise BenchbookError(f"this is no Slurm job, so it cannot stand for platform {order.platform}")
        run.marker(name, "progress").parent.mkdir(exist_ok=True)
        say, node = say_to_the_submitter, this_node(order.variables)
    if node and order.kind == "probe":
        write_whole(probe_path(run.header().results, name), node.model_dump_json(indent=1).encode())
    work, stopped = Work(run, say, log, node), False
    for number, job in enumerate(order.jobs, 1):
        try:
            work.measure(job, f"{number}/{len(order.jobs)}")
        except BenchbookError as error:
            say(f"error: {error}")
            stopped = True
    if stopped:
        sys.exit(BenchbookError.exit_status)
    write_whole(run.marker(name, order.kind), b"", durable=False)


def tables(run: RunFolder, say: Say) -> None:
    from ..report.summary import write_tables  # a measuring job does without

    header = run.header()
    report = write_tables(Store(header.results), run.rows(), header.origin, say)
    if header.report_to:
        write_whole(header.report_to, report.model_dump_json().encode(), durable=False)
    else:
        report.show()


def replay(record_id: str, output: Path, say: Say) -> None:
    from ..replay import requests
    from ..report.verdicts import overall, print_comparison, to_json

    (comparison,) = requests.replay(Store(), [record_id], None, requests.Options())
    write_whole(output, json.dumps(to_json([comparison]), indent=2).encode())
    print_comparison(comparison)
    say(f"verdict: {overall([comparison])}")


def _append(path: Path, line: str) -> None:
    with suppress(OSError), path.open("a") as file:
        print(line, file=file)


def main() -> None:
    step, *name, path, log = sys.argv[1:]

    def say(line: str) -> None:
        notify(line)
        _append(Path(log), line)

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Slurm's way to end a job
    with exits_cleanly():
        if step == "batch":
            batch(RunFolder(Path(path)), name[0], say)
        elif step == "replay":
            replay(name[0], Path(path), say)
        else:
            gc.disable()  # what it builds lives until the process ends
            tables(RunFolder(Path(path)), say)
            gc.freeze()  # or the interpreter would go over it all once more as it exits


if __name__ == "__main__":
    main()
