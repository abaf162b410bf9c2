"""Finds out whether a GPU works here. Run as a program, it prints the extra to install, if any fits."""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from ...kernels.cache import cache_folder
from ...kernels.cuda import driver, toolchain
from ...kernels.cuda.errors import CudaError
from ...kernels.cuda.kept import keep, read_kept
from ...kernels.cuda.launch import Device
from ..base.files import PACKAGE
from ..records.provenance import version
from ..records.scrubbing import scrub

_TRIAL_LIMIT_S = 300
# Variables whose names start like this decide which libraries are found, and how they behave.
_TRIAL_VARIABLES = ("CUDA_", "NUMBA_", "CONDA_PREFIX", "LD_", "PYTHONPATH")


@dataclass(frozen=True)
class CudaDevice:
    """Device 0 as a platform's probe finds it. The probes of cluster nodes are kept in this form."""

    name: str
    capability: tuple[int, int]
    driver_cuda: int  # the newest major version of CUDA that the driver runs
    fault: str | None = None  # why our kernels could not be compiled or run on it


@cache
def visible_gpu() -> CudaDevice | str:
    """Returns the GPU that cuda cells would run on, or the reason that there is none."""
    try:
        found = driver.describe()
    except CudaError as error:
        return str(error)
    gpu = CudaDevice(found.name, found.capability, found.driver_cuda)
    return replace(gpu, fault=missing_extra(gpu) or _trial_fault(found))


def resolve_automatic(
    notify: Callable[[str], None], gpu: CudaDevice | str | None = None, where: str = "here"
) -> str:
    obstacle = numba_cuda_obstacle(gpu)
    name = "numba-cpu" if obstacle else "numba-cuda"
    notify(f"engine numba means {name} {where}" + (f": {obstacle}" if obstacle else ""))
    return name


def numba_cuda_obstacle(gpu: CudaDevice | str | None = None) -> str | None:
    """Says why our kernels cannot run. `gpu` is a platform's `visible_gpu`, by default this process's."""
    gpu = gpu or visible_gpu()
    return gpu if isinstance(gpu, str) else missing_extra(gpu) or gpu.fault


def missing_extra(gpu: CudaDevice) -> str | None:
    """Says why the installed packages do not suit this GPU, as far as their versions tell."""
    try:
        toolchain.require(gpu.name, gpu.capability, gpu.driver_cuda)
    except CudaError as error:
        return str(error)
    return None


def _trial_fault(device: Device) -> str | None:
    """Says why a trial kernel does not run. A success is believed until a library that it used changes."""
    variables = {name: value for name, value in os.environ.items() if name != "NUMBA_ENABLE_CUDASIM"}
    bearing = sorted(item for item in variables.items() if item[0].startswith(_TRIAL_VARIABLES))
    sources = PACKAGE.glob("kernels/cuda/**/*.py")
    packages = (sys.prefix, toolchain.versions(), version("numpy"))
    note = cache_folder("cuda-trial", sources, packages, bearing, device) / "libraries"
    if (used := read_kept(note)) and used == {path: _stamp(path) for path in used}:
        return None
    # A process of its own keeps numba out of planning, and survives a library that crashes as it loads.
    command = [sys.executable, "-P", "-m", "benchbook.kernels.cuda.trial"]
    try:
        done = subprocess.run(command, env=variables, capture_output=True, timeout=_TRIAL_LIMIT_S)
    except subprocess.TimeoutExpired:
        return f"compiling and running a trial kernel took over {_TRIAL_LIMIT_S} s"
    if done.returncode:
        last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        return _brief(f"a trial kernel ended its process with status {done.returncode}. {last_words}")
    finding = json.loads(done.stdout.splitlines()[-1])
    if "fault" in finding:
        return _brief(finding["fault"])
    keep(note, {path: _stamp(path) for path in finding["libraries"]})
    return None


def _stamp(path: str) -> str:
    with suppress(OSError):
        facts = Path(path).stat()
        return f"{facts.st_size} bytes at {facts.st_mtime_ns}"
    return "missing"


def _brief(fault: str) -> str:
    """Shortens a fault, and makes it fit to share, as the reason of a skipped row."""
    return scrub(" ".join(fault.split()))[:400]


def extra_to_install() -> str | None:
    """Returns the extra that fits the GPU, unless one is installed: neither may be put over the other."""
    if cuda := toolchain.installed_cuda():
        return f"cu{cuda}"
    with suppress(CudaError):
        gpu = driver.describe()
        return f"cu{toolchain.fitting_cuda(gpu.capability, gpu.driver_cuda)}"
    return None


if __name__ == "__main__":
    print(extra_to_install() or "")
