"""Describes who and what made a record."""

import os
import platform
import re
import secrets
import subprocess
import sysconfig
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from functools import cache, partial
from importlib import metadata
from pathlib import Path

from platformdirs import user_config_path

from ..base.errors import BenchbookError, InputError
from ..base.files import write_whole
from .schema import Project, Software
from .scrubbing import scrub_variable
from .store import RESULTS

_HARNESS_PACKAGES = ("numpy", "llvmlite", "psutil", "pydantic", "snakemake", "threadpoolctl")
_RECORDED_VARIABLES = (
    "ATEN_CPU_CAPABILITY",
    "BENCHBOOK_CPU_LANES",
    "BENCHBOOK_CPU_MODEL",
    "CUDA_DEVICE_ORDER",
    "CUDA_LAUNCH_BLOCKING",
    "CUDA_VISIBLE_DEVICES",
    "DNNL_MAX_CPU_ISA",
    "GLIBC_TUNABLES",
    "GOMP_CPU_AFFINITY",
    "GOMP_SPINCOUNT",
    "KMP_AFFINITY",
    "KMP_BLOCKTIME",
    "LD_PRELOAD",
    "MKL_ENABLE_INSTRUCTIONS",
    "NPY_DISABLE_CPU_FEATURES",
    "NUMBA_BOUNDSCHECK",
    "NUMBA_CPU_FEATURES",
    "NUMBA_CPU_NAME",
    "NUMBA_DISABLE_JIT",
    "NUMBA_ENABLE_AVX",
    "NUMBA_OPT",
    "NUMBA_THREADING_LAYER",
    "OMP_PLACES",
    "OMP_PROC_BIND",
    "OMP_WAIT_POLICY",
    "ONEDNN_MAX_CPU_ISA",
    "OPENBLAS_CORETYPE",
)
# glibc hands large blocks back to the system by default, which slows an engine that allocates in each step.
ALLOCATOR_POLICY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 40)}


def origin() -> str:
    """Returns a lasting random token that tells this user's machine from an identical one."""
    if chosen := os.environ.get("BENCHBOOK_ORIGIN"):
        if not re.fullmatch(r"\w[\w.-]{0,63}", chosen):
            raise InputError("BENCHBOOK_ORIGIN must be at most 64 letters, digits, '_', '.' and '-'")
        return chosen
    path = user_config_path("benchbook") / "origin"
    try:
        if not (path.exists() and path.read_text().strip()):
            _create_origin(path)
        return path.read_text().strip()
    except OSError as error:
        raise BenchbookError(f"cannot keep {path}: {error.strerror}; set BENCHBOOK_ORIGIN instead") from None


def _create_origin(path: Path) -> None:
    """Writes a new token. If two runs race, a hard link picks one, since home folders may lack locks."""
    token = f"u{secrets.token_hex(6)}"
    write_whole(draft := path.with_name(f".{token}"), f"{token}\n".encode())
    try:
        path.hardlink_to(draft)
    except OSError:
        if not (path.exists() and path.read_text().strip()):  # It is empty, or the disk has no hard links.
            draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def environment() -> dict[str, str]:
    return ALLOCATOR_POLICY | {
        name: scrub_variable(name, os.environ[name]) for name in _RECORDED_VARIABLES if name in os.environ
    }


@cache
def version(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


def versions(distributions: Iterable[str]) -> dict[str, str]:
    return {name: found for name in sorted(distributions) if (found := version(name))}


def software(code: list[Path]) -> Software:
    return Software(
        benchbook=version("benchbook"),
        python=platform.python_version(),
        packages=versions(_HARNESS_PACKAGES),
        commit=_commit(code),
        project=project(code),
    )


def project(code: list[Path]) -> Project | None:
    """Describes the working folder's checkout. Only tracked files and the engine's code make it dirty."""
    here = Path.cwd()
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        commit, committed = _git(here, "log", "-1", "--no-show-signature", "--format=%H %cI").split()
        top = _git(here, "rev-parse", "--show-toplevel")
        changes = _git(here, "status", "--porcelain", "--untracked-files=no", "--", ":/", f":!{RESULTS}")
        installed = sysconfig.get_path("purelib")  # An environment may lie in the checkout.
        if own := [path for path in code if path.is_relative_to(top) and not path.is_relative_to(installed)]:
            changes += _git(here, "status", "--porcelain", "--untracked-files=all", "--", *own)
        return Project(commit=commit, dirty=bool(changes), committed=datetime.fromisoformat(committed))
    return None


def _git(folder: Path, *arguments: str | Path) -> str:
    command = ["git", "--no-optional-locks", "-C", folder, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=30).stdout.strip()


def _commit(code: list[Path]) -> str | None:
    """Returns the commit of the checkout that tracks the first file, if any does."""
    if not code:
        return None
    git = partial(_git, code[0].parent)
    with suppress(OSError, subprocess.SubprocessError):
        if git("ls-files", "--", code[0]):
            top = git("rev-parse", "--show-toplevel")
            changes = git("status", "--porcelain", "--", *(path for path in code if path.is_relative_to(top)))
            return git("rev-parse", "HEAD") + ("-dirty" if changes else "")
    return None
