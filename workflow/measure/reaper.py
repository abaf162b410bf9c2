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
    while (marked := _marked(token)) and time.monotonic() < deadline:
        for pid in marked:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(os.getpgid(pid), signal.SIGKILL)
        time.sleep(0.01)


def _marked(token: str) -> list[int]:
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.environ().get(MARK) == token:
                found.append(process.pid)
    return found


if __name__ == "__main__":
    reap(sys.argv[1])
