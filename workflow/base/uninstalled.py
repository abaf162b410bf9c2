"""Lets the workflow run from a clone that was never installed, whatever its folder is called."""

import hashlib
import os
import runpy
import sys
from contextlib import suppress
from pathlib import Path


def expose() -> None:
    """Makes the clone importable as `benchbook`, here and in child processes, through a link."""
    clone = Path(__file__).resolve().parents[2]
    cache = runpy.run_path(str(clone / "kernels" / "cache.py"))["cache_root"]()
    folder = cache / f"clone-{hashlib.sha256(bytes(clone)).hexdigest()[:16]}"
    folder.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        (folder / "benchbook").symlink_to(clone)
    sys.modules.pop("benchbook", None)
    sys.path.insert(0, str(folder))
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
