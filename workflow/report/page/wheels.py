"""Finds the wheels that carry the page's JavaScript. They are large, and the main job does without them.

The extra `page` installs them. Otherwise pip fetches them into the cache, once. Neither is ever imported.
"""

import subprocess
import sys
import zipfile
from functools import cache
from importlib.metadata import Distribution, PackageNotFoundError, distribution
from pathlib import Path

from ....kernels.cache import cache_root
from ...base.errors import BenchbookError, notify
from ...base.files import require_cache, write_whole
from ...grid.leftovers import scratch

VERSIONS = {"plotly": "7.3.0", "itables": "2.9.1"}


@cache
def carrier(package: str) -> Distribution:
    try:
        return distribution(package)
    except PackageNotFoundError:
        stem = f"{package}-{VERSIONS[package]}"
    wheel = cache_root() / "wheels" / f"{stem}.whl"
    if not zipfile.is_zipfile(wheel):
        _fetch(package, wheel)
    (found,) = Distribution.discover(name=package, path=[str(wheel)])
    return found


def _fetch(package: str, wheel: Path) -> None:
    require_cache()
    pin = f"{package}=={VERSIONS[package]}"
    notify(f"fetching {pin} with pip, for the page's JavaScript; it is kept in {wheel.parent}")
    with scratch() as folder:
        options = ["--quiet", "--no-deps", "--only-binary=:all:", "--retries=1", "--dest", str(folder)]
        done = subprocess.run(
            [sys.executable, "-m", "pip", "download", *options, pin], capture_output=True, text=True
        )
        if done.returncode:
            cause = "".join(done.stderr.strip().splitlines()[-1:])
            raise BenchbookError(
                f"the page needs {pin}, which pip cannot fetch ({cause}); install the extra page"
            )
        write_whole(wheel, next(folder.glob("*.whl")).read_bytes())
