"""Folders for compiled code.

numba's own cache runs stale code after a callee in another file changes, so each version of the sources
gets a folder of its own. The folders are on the local disk, where locks and renames can be relied on.
"""

import hashlib
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path


def cache_root() -> Path:
    """`BENCHBOOK_CACHE`, or else a folder that belongs to this user under /var/tmp."""
    if chosen := os.environ.get("BENCHBOOK_CACHE"):
        return Path(chosen)
    parent = Path("/var/tmp") if os.access("/var/tmp", os.W_OK) else Path(tempfile.gettempdir())
    root = parent / f"benchbook-{os.getuid()}"
    root.mkdir(mode=0o700, exist_ok=True)
    if root.lstat().st_uid != os.getuid():  # what is cached here gets executed
        raise PermissionError(f"{root} belongs to another user: set BENCHBOOK_CACHE to a folder of your own")
    return root


def cache_folder(name: str, sources: Iterable[Path], *settings: object) -> Path:
    """The folder for code compiled from these files under these settings (versions, target, options)."""
    digest = hashlib.sha256(repr(settings).encode())
    for path in sorted(sources):
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    folder = cache_root() / f"{name}-{digest.hexdigest()[:16]}"
    folder.mkdir(parents=True, exist_ok=True)
    return folder
