"""Stops `benchbook run` and its jobs within seconds of a signal.

Left alone, Snakemake would let the running job finish, and an executor would sleep until its next poll.
"""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import psutil

from ..base.errors import INTERRUPTED, BenchbookError, notify
from ..grid.slurm.watch import GIVE_UP

STOPPED_EARLY = "the workflow stopped early; finished cells are kept, and the same command resumes"
_PATIENCE_S = 3.0  # the time for Snakemake to cancel a cluster's jobs, and for steps to end their workers


class Stopper:
    """Hears of signals through Python's wakeup file, since Snakemake takes SIGTERM's handler."""

    def __init__(self, tidy: Callable[[], None]) -> None:
        self._tidy = tidy
        self._heard, self._is_unwound = threading.Event(), False
        self._signals, sink = os.pipe()
        os.set_blocking(sink, False)
        signal.set_wakeup_fd(sink)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGTERM, lambda *_: None)
        threading.Thread(target=self._listen, daemon=True).start()

    def wait_if_stopping(self) -> None:
        """The main thread calls this when Snakemake has failed. After a signal, it never returns."""
        with suppress(KeyboardInterrupt):
            if not self._heard.wait(0.1):
                return
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        self._is_unwound = True
        threading.Event().wait()

    def _listen(self) -> None:
        while (number := os.read(self._signals, 1)[0]) not in (signal.SIGINT, signal.SIGTERM, GIVE_UP):
            pass
        self._heard.set()
        if number != GIVE_UP:
            from snakemake.logging import logger  # The stopper must be listening before this slow import.

            logger.addFilter(_is_no_echo_of_the_signal)
        if number == signal.SIGTERM:
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
        deadline, told = time.monotonic() + _PATIENCE_S, set[psutil.Process]()
        while time.monotonic() < deadline:
            steps = _steps()
            if self._is_unwound and not steps:
                break
            for step in steps - told:
                with suppress(psutil.Error):
                    step.terminate()
            told |= steps
            time.sleep(0.05)
        self._tidy()
        if number == GIVE_UP:
            notify(f"error: {STOPPED_EARLY}")
            os._exit(BenchbookError.exit_status)
        notify("Interrupted. Finished cells are kept, and the same command resumes.")
        os._exit(INTERRUPTED)


def _is_no_echo_of_the_signal(record: logging.LogRecord) -> bool:
    """Hides Snakemake's errors about the jobs that the signal stopped, except a failure to cancel one."""
    return record.levelno < logging.ERROR or "cancel" in record.getMessage().lower()


def _steps() -> set[psutil.Process]:
    """Finds the rules' processes. Each ends its own workers, whose death would otherwise be a failed cell."""
    found = set()
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if f"{__package__}.steps" in child.cmdline():
                found.add(child)
    return found
