"""Ends every process that a worker started, even one that left its process group: `-m ...reaper TOKEN`."""

import os
import signal
import sys
import time
from contextlib import suppress

import psutil

MARK = "BENCHBOOK_WORKER"  # A worker's descendants inherit this variable, which holds that worker's token.


def reap(token: str) -> None:
    deadline = time.monotonic() + 10
    while (marked := groups(token)) and time.monotonic() < deadline:
        signal_groups(marked, signal.SIGKILL)
        time.sleep(0.01)


def signal_groups(marked: set[int], number: signal.Signals) -> None:
    for group in marked:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group, number)


def groups(token: str) -> set[int]:
    """Finds the process groups of a worker and of all that it started."""
    found = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.environ().get(MARK) == token:
                found.add(os.getpgid(process.pid))
    return found


if __name__ == "__main__":
    reap(sys.argv[1])
