"""Follows a run's Slurm jobs from the submitting host: relays their progress, and says why one stopped."""

import logging
import threading
from contextlib import suppress
from pathlib import Path

from ..errors import notify
from . import polling
from .frozen import RunFolder

_RELAY_S = 1.0
_REMEDIES = {
    "TIMEOUT": "; if no cell got done, raise the platform's slurm.time",
    "OUT_OF_MEMORY": "; raise the platform's slurm.memory, and run with --retry-failed",
}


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

        polling.mend(self._states)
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
        batch, job = self._run.batch(name), str(getattr(record, "aux", {}).get("external_jobid"))
        message = str(getattr(record, "rule_msg", None) or record.getMessage())
        cause = f"Slurm job {job} ended as {self._states[job]}" if job in self._states else _gist(message)
        left = sum(not self._run.marker(each).exists() for each in batch.jobs)
        lost = f"{left} of its {len(batch.jobs)} workloads unfinished" if batch.jobs else "no probe"
        logs = "".join(f"; see {log}" for log in getattr(record, "log", ())[-1:] if Path(log).exists())
        remedy = _REMEDIES.get(self._states.get(job, ""), "")
        notify(f"{batch.platform}: {cause}, with {lost}{remedy}{logs}")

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
