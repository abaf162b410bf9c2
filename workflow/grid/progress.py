"""How far a run has come. Each job is a process of its own, so they add to ledgers in the run's folder."""

import time
from contextlib import suppress
from math import ceil

from ..measure.messages import Job
from ..records.schema import Record
from .durations import LIKELY, seconds
from .frozen import RunFolder


class Progress:
    """A `lane` is jobs that run one after another: this machine's, or those of one batch on a cluster.

    `lane_s` is what they are all thought to take. The time left is for the lane, and the count for the run.
    """

    def __init__(self, run: RunFolder, lane: str, lane_s: float, job: Job) -> None:
        self._run, self._ledger = run, run.note("ledgers", lane)
        self._lane_s, self._unbooked_s = lane_s, seconds(job, LIKELY)
        self._since = time.monotonic()

    def count(self, record: Record | None) -> tuple[str, str]:
        """Books one more cell, and words the count and the time left. None is a cell that another run did."""
        setups = [each.setup_s for each in record.repetitions] if record else []
        compiling_s = max(setups, default=0.0) - min(setups, default=0.0)  # later jobs have less of that
        took_s, self._since = time.monotonic() - self._since - compiling_s, time.monotonic()
        with suppress(OSError):
            self._ledger.parent.mkdir(exist_ok=True)
            with self._ledger.open("a") as file:
                print(self._unbooked_s, took_s, file=file)
        self._unbooked_s = 0.0
        ledgers = {path: path.read_text().splitlines() for path in self._ledger.parent.glob("*")}
        done, total = sum(map(len, ledgers.values())), self._run.totals().cells
        lines = [line.split() for line in ledgers.get(self._ledger, [])]
        thought_s, spent_s = (sum(float(line[column]) for line in lines) for column in (0, 1))
        left_s = (self._lane_s - thought_s) * (spent_s / thought_s if thought_s else 1.0)
        return f"[{min(done, total)}/{total}]", time_left(left_s) if self._lane_s - thought_s > 0.1 else ""


def time_left(left_s: float) -> str:
    if left_s < 55:
        return f"about {5 * max(1, ceil(left_s / 5))} s left"
    if left_s < 90 * 60:
        return f"about {round(left_s / 60)} min left"
    return f"about {left_s / 3600:.1f} h left"
