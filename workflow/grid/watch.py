"""Follows a run's Slurm jobs from the submitting host: relays their progress, and says why one stopped."""

import importlib
import logging
import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import notify
from .frozen import RunFolder
from .slurm import PLUGIN

_RELAY_S = 1.0


class Watch(logging.Handler):
    """As a handler of Snakemake's log, it hears of failed jobs even when Snakemake is told to be quiet."""

    def __init__(self, run: RunFolder) -> None:
        super().__init__(logging.ERROR)
        self._run, self._over = run, threading.Event()
        self._relayed: dict[Path, int] = {}
        self._states: dict[str, str] = {}  # the last that Slurm gave for each job
        self._thread = threading.Thread(target=self._follow, daemon=True)

    def start(self) -> None:
        from snakemake.logging import logger

        self._mend_polling()
        logger.addHandler(self)
        self._thread.start()

    def stop(self) -> None:
        from snakemake.logging import logger

        logger.removeHandler(self)
        self._over.set()
        self._thread.join()

    def emit(self, record: logging.LogRecord) -> None:
        outputs = [Path(each) for each in getattr(record, "output", ())]
        name = next((each.name for each in outputs if each.parent.name in ("slurm", "probe")), None)
        if name is None:
            return
        self._relay()
        batch, job = self._run.batch(name), getattr(record, "aux", {}).get("external_jobid")
        message = str(getattr(record, "rule_msg", None) or record.getMessage())
        cause = f"Slurm job {job} ended as {self._states[job]}" if job in self._states else _gist(message)
        left = sum(not self._run.marker(each).exists() for each in batch.jobs)
        lost = f"{left} of its {len(batch.jobs)} parts unfinished" if batch.jobs else "no probe"
        logs = "".join(f"; see {log}" for log in getattr(record, "log", ())[-1:] if Path(log).exists())
        notify(f"{batch.platform}: {cause}, with {lost}{logs}")

    def _mend_polling(self) -> None:
        plugin: Any = importlib.import_module(PLUGIN)
        query = plugin.query_job_status

        async def query_and_settle(*arguments: Any) -> Any:
            states, seconds = await query(*arguments)
            if states is None:
                return None, seconds
            self._states |= states
            return settled(states, self._states), seconds

        plugin.query_job_status = query_and_settle

    def _follow(self) -> None:
        while not self._over.wait(_RELAY_S):
            self._relay()
        self._relay()

    def _relay(self) -> None:
        assert self.lock
        with self.lock, suppress(OSError):
            for path in sorted(self._run.path.glob("progress/*")):
                with path.open("rb") as file:
                    file.seek(self._relayed.get(path, 0))
                    text, newline, _ = file.read().rpartition(b"\n")  # the rest is still being written
                self._relayed[path] = self._relayed.get(path, 0) + len(text + newline)
                if text:
                    notify(text.decode(errors="replace"))


def _gist(message: str) -> str:
    """The executor's message, without the command that it quotes and its general advice."""
    for tail in ("sbatch call:", "Detailed failure reason", "For further error details"):
        message = message.partition(tail)[0]
    return " ".join(message.split()).rstrip(".")


def settled(states: Mapping[str, str], seen: Iterable[str]) -> dict[str, str]:
    """Slurm's states of jobs, in words that the executor takes for an end.

    It would wait for ever on a job that is pre-empted and not requeued, on sacct's `CANCELLED by UID`, and on
    a job that was seen before and that Slurm has forgotten. UNKNOWN makes it judge by the job's output.
    """
    words = {job: state.partition(" ")[0] for job, state in states.items()}
    return dict.fromkeys(seen, "UNKNOWN") | {
        job: "CANCELLED" if word == "PREEMPTED" else word for job, word in words.items()
    }
