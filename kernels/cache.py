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
    """Returns the folder that `BENCHBOOK_CACHE` names, or else one of this user's own under /var/tmp."""
    if chosen := os.environ.get("BENCHBOOK_CACHE"):
        return Path(chosen)
    parent = Path("/var/tmp") if os.access("/var/tmp", os.W_OK) else Path(tempfile.gettempdir())
    root = parent / f"benchbook-{os.getuid()}"
    root.mkdir(mode=0o700, exist_ok=True)
    if root.lstat().st_uid != os.getuid():  # cached code gets executed, so nobody else may own it
        raise PermissionError(f"{root} belongs to another user: set BENCHBOOK_CACHE to a folder of your own")
    return root


def cache_folder(name: str, sources: Iterable[Path], *settings: object) -> Path:
    """Returns the folder for code compiled from these files with these settings, such as the target."""
    digest = hashlib.sha256(repr(settings).encode())
    for path in sorted(sources):
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    folder = cache_root() / f"{name}-{digest.hexdigest()[:16]}"
    folder.mkdir(parents=True, exist_ok=True)
    return folder
