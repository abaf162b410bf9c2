"""The machine-wide lock. Only its holder times anything, whoever runs it and from whichever folder."""

import glob
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from ..base.errors import BenchbookError

# The lock is not under TMPDIR, which differs between users and between Snakemake runs.
DEFAULT_LOCK = "/tmp/benchbook.lock"


@contextmanager
def machine_lock(work: str, say: Callable[[str], None], tick: Callable[[], None]) -> Iterator[None]:
    """Holds the lock, which the system releases if its holder dies. `tick` may raise to stop the wait.

    Whoever waits is told who holds it, and for which `work`.
    """
    lock = FileLock(os.environ.get("BENCHBOOK_LOCK") or DEFAULT_LOCK, mode=0o666)
    path, waiting = Path(lock.lock_file), False
    while not lock.is_locked:
        try:
            lock.acquire(timeout=0.5)
        except Timeout:
            tick()
            if not waiting:
                say(f"waiting for {_holder(path)}, which holds {path}")
            waiting = True
        except OSError as error:
            cause = f"cannot lock {lock.lock_file}: {error.strerror}"
            raise BenchbookError(f"{cause}; set BENCHBOOK_LOCK to another file") from None
    note = path.with_name(f"{path.name}.holder-{os.getpid()}")
    try:
        for earlier in _notes(path):  # Holders that were killed have left these.
            with suppress(OSError):
                earlier.unlink()
        with suppress(OSError), note.open("x") as file:
            file.write(f"{work} in {Path.cwd()}")
        yield
    finally:
        with suppress(OSError):
            note.unlink()
        lock.release()


def _notes(lock: Path) -> list[Path]:
    """Lists the holders' notes. Each writes its own, since in /tmp it could not replace another user's."""
    return list(lock.parent.glob(f"{glob.escape(lock.name)}.holder-*"))


def _holder(lock: Path) -> str:
    for note in _notes(lock):
        with suppress(OSError, ValueError, psutil.Error):
            process = psutil.Process(int(note.name.rpartition("-")[2]))
            return f"process {process.pid} of {process.username()} ({note.read_text()[:300]})"
    return "another process on this machine"
