"""The marker files in results/jobs, by which Snakemake knows what is up to date.

Only the store knows what is measured, so each planning brings the markers into line with it. Every rule that
has a marker among its outputs takes one stamp as an input, whose date is long ago. A marker that is dated
before the stamp makes its job run. Deleting it would not, as Snakemake does not miss an intermediate file.
"""

import os
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from ..base.files import require_writable

STAMP = Path(".snakemake/benchbook/plan")  # It is a folder, which Snakemake judges by date, not by checksum.
_STAMPED, _STALE = 1_000_000_000, 900_000_000
LONG_DONE = _STAMPED + 1  # A finished job's marker gets this date. The present would outdate its tables.


@cache
def claim() -> BaseFileLock | None:
    """Locks results/jobs until this process ends, or returns None if another Snakemake here has locked it.

    Snakemake deletes a job's outputs as the job starts, so two runs at once cannot share markers.
    """
    require_writable(STAMP.parent, "Snakemake's folder")
    STAMP.mkdir(exist_ok=True)
    if STAMP.stat().st_mtime != _STAMPED:
        os.utime(STAMP, (_STAMPED, _STAMPED))
    lock = FileLock(STAMP.with_name("lock"), mode=0o666)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        return None
    return lock


def keep_fresh(marker: Path, date: int | None = None) -> None:
    with suppress(FileNotFoundError):
        if _STAMPED < marker.stat().st_mtime <= time.time():
            return
    _touch(marker)
    if date:
        os.utime(marker, (date, date))


def outdate(marker: Path, even_if_missing: bool = False) -> None:
    if even_if_missing:
        _touch(marker)
    with suppress(FileNotFoundError):
        os.utime(marker, (_STALE, _STALE))


def _touch(marker: Path) -> None:
    marker.parent.mkdir(parents=True, exist_ok=True)
    marker.touch()
