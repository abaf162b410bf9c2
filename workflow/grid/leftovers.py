"""Temporary files and folders. Each is named so that the next run can remove it after a kill."""

import os
import secrets
import shutil
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import psutil
from platformdirs import user_config_path

from ...kernels.cache import cache_root
from ..records.identity import content_id

RUNS = ".runs"  # the folder in results/ for the plans of runs that are under way
_SCRATCH = "benchbook-scratch-"
_ABANDONED_S = 60 * 24 * 3600  # Another host's processes cannot be seen, so its folders expire by age.
_CACHE_FOLDERS = ("answers-*", "code-*", "cpu-*", "cuda-*", "wheels")
_FOLDERS_WITHOUT_DRAFTS = (RUNS, "jobs", "logs")


def own_name() -> str:
    """Returns a new name, <pid>-<host>-<token>, for a folder that lasts as long as this process."""
    return f"{os.getpid()}-{_host()}-{secrets.token_hex(4)}"


def has_live_owner(folder: Path) -> bool:
    pid, *host = folder.name.removeprefix(_SCRATCH).split("-")[:-1] or [""]
    try:
        if host and host != [_host()]:
            return time.time() - folder.stat().st_mtime < _ABANDONED_S
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except (psutil.NoSuchProcess, ValueError, OSError):
        return False


@contextmanager
def scratch(parent: Path | None = None) -> Iterator[Path]:
    """Makes a temporary folder, by default on the local disk."""
    with tempfile.TemporaryDirectory(prefix=f"{_SCRATCH}{own_name()}", dir=parent) as folder:
        yield Path(folder)


def sweep(results: Path | None = None) -> None:
    """Removes what killed processes have left on this machine, and in `results`."""
    folders = [*Path(tempfile.gettempdir()).glob(f"{_SCRATCH}*")]
    folders += results.glob(f"{RUNS}/[0-9]*-*") if results else []
    for folder in folders:
        if not has_live_owner(folder):
            shutil.rmtree(folder, ignore_errors=True)
    trees = [user_config_path("benchbook"), *([results] if results else [])]
    with suppress(OSError):  # The code that needs the cache reports what is wrong with it.
        for draft in cache_root().glob(".peaks-*.part"):
            draft.unlink()
        trees += [folder for pattern in _CACHE_FOLDERS for folder in cache_root().glob(pattern)]
    for tree in trees:
        _remove_drafts(tree)


def _remove_drafts(tree: Path) -> None:
    """Deletes the atomic writer's unfinished files. A writer whose draft is deleted makes another."""
    for folder, subfolders, files in os.walk(tree):
        if Path(folder) == tree:
            subfolders[:] = [name for name in subfolders if name not in _FOLDERS_WITHOUT_DRAFTS]
        for name in files:
            if name.endswith(".part") and name.startswith("."):
                with suppress(OSError):
                    Path(folder, name).unlink()


@cache
def _host() -> str:
    return content_id(socket.gethostname())[:8]
