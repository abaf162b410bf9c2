"""Follows a run's jobs on a cluster: relays their progress, and says why one stopped.

An executor may wait for ever on a job that was pre-empted, cancelled or lost. Once only such jobs are left,
the watch ends the run.
"""

import logging
import signal
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import psutil

from ...base.errors import notify
from ..run_folder import Batch, RunFolder
from .commands import FORGOTTEN, Queue

GIVE_UP = signal.SIGUSR2  # This interrupts Snakemake's main thread, even where SIGINT is ignored.
_HEARTBEAT_S = 5.0
_SILENCE_S = 30.0  # A job without a heartbeat for this long is taken to be gone.
_RELAY_S = 1.0
_GRACE_S = 5.0
_LONGEST_POLL_S = 240.0  # Slurm's executor may take 3 minutes to notice that a job has succeeded.
_REMEDIES = {
    "TIMEOUT": "; if no cell got done, raise the platform's slurm.time",
    "OUT_OF_MEMORY": "; raise the platform's slurm.memory, and run with --retry-failed",
}


def start_heartbeat(run: RunFolder, batch: str) -> None:
    """On a node, keeps rewriting a file from which the watch sees that the batch is alive."""
    (path := run.note("heartbeats", batch)).parent.mkdir(exist_ok=True)

    def beat() -> None:
        while True:
            with suppress(OSError):
                path.write_text(str(time.time()))
            time.sleep(_HEARTBEAT_S)

    threading.Thread(target=beat, daemon=True).start()


class Watch(logging.Handler):
    """As a handler of Snakemake's log, it hears of failed jobs even when Snakemake is told to be quiet."""

    def __init__(self, run: RunFolder, executor: str, latency_s: float) -> None:
        super().__init__(logging.ERROR)
        self._run, self._silence_s = run, _SILENCE_S + latency_s
        self._queue = Queue(run.path.name) if executor == "slurm" else None
        self._batches: dict[str, Batch] = {}
        self._targets: set[str] = set()
        self._relayed: dict[Path, int] = {}  # how many bytes of each batch's messages have been printed
        self._heartbeats: dict[str, tuple[bytes, float]] = {}  # each batch's latest beat, and when it came
        self._ended: set[str] = set()  # the batches that ended without their output
        self._noticed: set[str] = set()  # the batches whose end Snakemake has noticed
        self._busy_at, self._over = time.monotonic(), threading.Event()

    def start(self, logger: logging.Logger, program: str) -> None:
        """`logger` is Snakemake's, and `program` is the module that its local jobs run."""
        signal.signal(GIVE_UP, signal.default_int_handler)
        logger.addHandler(self)
        threading.Thread(target=self._follow, args=[program], daemon=True).start()

    def follow(self, batches: Mapping[str, Batch], target: str) -> None:
        self._batches, self._targets = self._batches | dict(batches), self._targets | {target}

    def planned_after(self, probe: str) -> None:
        self._noticed.add(probe)

    def stop(self) -> None:
        self._over.set()
        self._relay()

    def emit(self, record: logging.LogRecord) -> None:
        outputs = map(Path, getattr(record, "output", ()))
        names = (each.name for each in outputs if each.parent.parent.name == self._run.path.name)
        if (name := next(names, "")) in self._batches:
            self._noticed.add(name)
            if self._queue:
                self._queue.refresh(at_once=True)
            message = str(getattr(record, "rule_msg", None) or "")
            logs = "".join(f"; see {log}" for log in getattr(record, "log", ())[-1:] if Path(log).exists())
            self._report_end(name, self._cause(name) or _gist(message) or "its job failed", logs)

    def _follow(self, program: str) -> None:
        while not self._over.wait(_RELAY_S):
            self._relay()
            if self.is_stuck(program):
                notify("ending the run, since the executor waits for a job that is gone")
                signal.pthread_kill(threading.main_thread().ident or 0, GIVE_UP)
                return

    def is_stuck(self, program: str) -> bool:
        """Looks at the jobs, and says whether all that Snakemake still waits for are gone."""
        batches = self._batches
        if all(map(self._run.is_done, self._targets)):
            return False
        if self._queue:
            self._queue.refresh()
        done = {name for name, batch in batches.items() if self._run.note(batch.output_folder, name).exists()}
        for name in batches.keys() - done:
            if cause := self._cause(name):
                self._report_end(name, cause)
            elif name not in self._noticed:
                self._ended.discard(name)  # Slurm has requeued it.
        if batches.keys() - done - self._ended or _has_child_running(program):
            self._busy_at = time.monotonic()
            return False
        idle_s = time.monotonic() - self._busy_at
        if self._ended - self._noticed:  # A probe that has come back may still bring more jobs.
            is_settled = not any(batches[name].probe for name in done - self._noticed)
            return idle_s > (_GRACE_S if is_settled else _LONGEST_POLL_S)
        forgotten = self._queue and any(self._queue.state(name) == FORGOTTEN for name in done)
        return bool(forgotten) and not self._ended and idle_s > _LONGEST_POLL_S

    def _cause(self, name: str) -> str | None:
        """Says why the batch will not finish, if it is known that it will not."""
        if self._queue:
            return self._queue.bad_end(name)
        try:
            heartbeat = self._run.note("heartbeats", name).read_bytes()
        except OSError:  # The batch is still in the queue.
            return None
        if heartbeat != self._heartbeats.get(name, (None,))[0]:
            self._heartbeats[name] = heartbeat, time.monotonic()
        is_silent = time.monotonic() - self._heartbeats[name][1] > self._silence_s
        return f"its job has shown no sign of life for {self._silence_s:.0f} s" if is_silent else None

    def _report_end(self, name: str, cause: str, logs: str = "") -> None:
        assert self.lock
        with self.lock:
            if name in self._ended:
                return
            self._ended.add(name)
            self._relay()
            batch = self._batches[name]
            left = sum(not self._run.is_done(each) for each in batch.jobs)
            lost = f"{left} of its {len(batch.jobs)} workloads unfinished" if batch.jobs else "no probe"
            remedy = _REMEDIES.get(cause.rpartition(" ")[2], "")
            notify(f"{batch.platform}: {cause}, with {lost}{remedy}{logs}")

    def _relay(self) -> None:
        assert self.lock
        with self.lock, suppress(OSError):
            for path in sorted(self._run.path.glob("messages/*")):
                with path.open("rb") as file:
                    file.seek(self._relayed.get(path, 0))
                    text, newline, _ = file.read().rpartition(b"\n")  # The rest is still being written.
                self._relayed[path] = self._relayed.get(path, 0) + len(text + newline)
                if text:
                    notify(text.decode(errors="replace"))


def _has_child_running(program: str) -> bool:
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if any(program in word for word in child.cmdline()):
                return True
    return False


def _gist(message: str) -> str:
    """Returns the executor's message, without the command that it quotes and its general advice."""
    for tail in ("sbatch call:", "Detailed failure reason", "For further error details"):
        message = message.partition(tail)[0]
    return " ".join(message.split()).rstrip(".")
