"""Writes files, and turns a failure into a message that names the place and the cause."""

import tempfile
from pathlib import Path

from ...kernels import atomic
from ...kernels.cache import cache_root
from .errors import BenchbookError

PACKAGE = Path(__file__).resolve().parents[2]  # the folder that holds kernels/ and workflow/


def write_whole(path: Path, content: bytes, durable: bool = True) -> None:
    """After a crash or on a full disk, the file is either complete or as it was."""
    try:
        atomic.write(path, content, durable)
    except OSError as error:
        raise BenchbookError(
            f"cannot write {path}: {error.strerror}. No record is harmed, and the same command resumes."
        ) from None


def require_writable(folder: Path, what: str, remedy: str = "") -> None:
    """Makes the folder if need be, and tries to write there."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        cause = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise BenchbookError(f"cannot write to {what} {folder.absolute()}: {cause}{remedy}") from None


def require_cache() -> None:
    require_writable(cache_root(), "the cache", "; set BENCHBOOK_CACHE to another folder")
