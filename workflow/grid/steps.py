"""What the rules execute: `-m ...steps {measure JOB RUN | tables RUN | replay ID OUTPUT} LOG`."""

import json
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ..errors import exits_cleanly, notify
from ..measure.bench import Bench
from ..measure.lock import machine_lock
from ..measure.supervisor import measure_job
from ..records.store import Store, write_whole
from ..report.text import outcome
from .frozen import RunFolder
from .plan import newest_by_key

Say = Callable[[str], None]


def measure(run: RunFolder, name: str, say: Say) -> None:
    def stop_if_orphaned() -> None:
        if not run.is_live():
            raise KeyboardInterrupt

    header, job = run.header(), run.job(name)
    store = Store(header.results)
    with machine_lock(say, stop_if_orphaned), tempfile.TemporaryDirectory(dir=run.path) as scratch:
        say(f"[{run.jobs_done() + 1}/{header.jobs}] {job.title}")
        since_planning = set(store.names()) - header.seen
        skips = {header.skips[key] for key in map(job.site.key, job.tasks) if key in header.skips}
        known = newest_by_key(store.read(lambda _: None, since_planning | skips))
        bench = Bench(job.site, Path(scratch), run.path, stop_if_orphaned)
        for record in measure_job(job, bench, known, lambda line: say(f"  {line}")):
            say(f"  {record.cell.engine.name}: {outcome(record)}")
        write_whole(run.marker(name), b"", durable=False)


def tables(run: RunFolder, say: Say) -> None:
    from ..report.summary import write_tables  # loads pandas, which a measuring job does without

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


def main() -> None:
    step, *name, path, log = sys.argv[1:]

    def say(line: str) -> None:
        notify(line)
        with suppress(OSError), Path(log).open("a") as file:
            print(line, file=file)

    with exits_cleanly():
        if step == "measure":
            measure(RunFolder(Path(path)), name[0], say)
        elif step == "replay":
            replay(name[0], Path(path), say)
        else:
            tables(RunFolder(Path(path)), say)


if __name__ == "__main__":
    main()
