"""Counts a run's cells and estimates the time left. Each job is a process, so they share ledger files."""

import time
from contextlib import suppress
from math import ceil

from ..measure.messages import Job
from ..records.schema import Record
from .durations import LIKELY, seconds
from .run_folder import RunFolder


class Progress:
    """A sequence is the jobs that run one after another: this machine's, or those of one batch on a cluster.

    `sequence_s` is their estimated time. The time left is for the sequence, and the count is for the run.
    The sequence's ledger has a line for each cell, with the seconds estimated and the seconds spent.
    """

    def __init__(self, run: RunFolder, sequence: str, sequence_s: float, job: Job) -> None:
        self._run, self._ledger = run, run.note("ledgers", sequence)
        self._sequence_s, self._unbooked_s = sequence_s, seconds(job, LIKELY)
        self._since = time.monotonic()

    def count(self, record: Record | None, text: str) -> str:
        """Books a cell, and returns `text` with the count and time left. None is another run's cell."""
        setups = [each.setup_s for each in record.repetitions] if record else []
        compiling_s = max(setups, default=0.0) - min(setups, default=0.0)  # Later jobs compile less.
        took_s, self._since = time.monotonic() - self._since - compiling_s, time.monotonic()
        with suppress(OSError):
            self._ledger.parent.mkdir(exist_ok=True)
            with self._ledger.open("a") as file:
                print(self._unbooked_s, took_s, file=file)
        self._unbooked_s = 0.0
        ledgers = {path: path.read_text().splitlines() for path in self._ledger.parent.glob("*")}
        done, total = sum(map(len, ledgers.values())), self._run.totals().cells
        lines = [line.split() for line in ledgers.get(self._ledger, [])]
        estimated_s, spent_s = (sum(float(line[column]) for line in lines) for column in (0, 1))
        to_do_s, slowness = self._sequence_s - estimated_s, spent_s / estimated_s if estimated_s else 1.0
        left = f"; {_time_left(to_do_s * slowness)}" if to_do_s > 0.1 else ""
        return f"  [{min(done, total)}/{total}] {text}{left}"


def _time_left(left_s: float) -> str:
    if left_s < 55:
        return f"about {5 * max(1, ceil(left_s / 5))} s left"
    if left_s < 90 * 60:
        return f"about {round(left_s / 60)} min left"
    return f"about {left_s / 3600:.1f} h left"
