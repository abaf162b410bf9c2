"""The machine-wide lock. Only its holder times anything, whoever runs it and from whichever folder."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from ..errors import BenchbookError

# Not under TMPDIR, which differs between users and between Snakemake runs.
DEFAULT_LOCK = "/tmp/benchbook.lock"


@contextmanager
def machine_lock(say: Callable[[str], None], tick: Callable[[], None]) -> Iterator[None]:
    """The system releases it when its holder dies. `tick` may raise to stop the wait."""
    lock = FileLock(os.environ.get("BENCHBOOK_LOCK") or DEFAULT_LOCK, mode=0o666)
    waiting = False
    while not lock.is_locked:
        try:
            lock.acquire(timeout=0.5)
        except Timeout:
            tick()
            if not waiting:
                say("waiting for another benchbook run on this machine")
            waiting = True
        except OSError as error:
            cause = f"cannot lock {lock.lock_file}: {error.strerror}"
            raise BenchbookError(f"{cause}; set BENCHBOOK_LOCK to another file") from None
    try:
        yield
    finally:
        lock.release()
