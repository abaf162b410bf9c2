"""Finds the packages and libraries that compile kernels, and checks that they suit the GPU.

NVVM turns numba's output into PTX, and nvJitLink assembles that. They come from wheels, from conda, or from
a toolkit under CUDA_HOME, so the versions of Python packages alone do not say which compiler ran.
"""

import ctypes
import re
from functools import cache
from importlib import import_module, metadata
from pathlib import Path

from .errors import EXTRAS, NoExtra, OldGpu

# The oldest compute capability that the kernels are built for, by major version of CUDA.
OLDEST_GPU = {12: (6, 0), 13: (7, 5)}
PACKAGES = ("numba", "numba-cuda", "llvmlite", "cuda-bindings", "cuda-core")
COMPILER_WHEELS = ("nvidia-nvvm", "nvidia-nvjitlink", "nvidia-cuda-nvcc-cu12", "nvidia-nvjitlink-cu12")


@cache
def versions() -> dict[str, str]:
    """Returns the versions of the installed packages that affect what the compiler produces."""
    found = {}
    for name in PACKAGES + COMPILER_WHEELS:
        try:
            found[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            continue
    return found


def installed_cuda() -> int | None:
    """Returns the major version of CUDA that numba-cuda is installed for, or None if it is not installed."""
    found = versions()
    return (
        int(found["cuda-bindings"].split(".")[0]) if {"numba-cuda", "cuda-bindings"} <= set(found) else None
    )


def restore_row_stack() -> None:
    """Restores `np.row_stack`, which NumPy 2.5 removed and numba-cuda still looks up when it compiles."""
    import numpy as np  # imported late, because planning a grid imports this module and must start fast

    vars(np).setdefault("row_stack", np.vstack)


def fitting_cuda(capability: tuple[int, int], driver_cuda: int) -> int:
    """Returns the major version of CUDA to install for this GPU and driver."""
    return 13 if driver_cuda >= 13 and capability >= OLDEST_GPU[13] else 12


def require(gpu: str, capability: tuple[int, int], driver_cuda: int) -> None:
    """Raises NoExtra or OldGpu unless the installed packages suit this GPU and driver. Loads no library."""
    cuda, fitting = installed_cuda(), f"benchbook's extra cu{fitting_cuda(capability, driver_cuda)}"
    if cuda is None:
        raise NoExtra(f"numba-cuda is not installed; install {fitting}")
    if capability < (oldest := OLDEST_GPU.get(cuda, max(OLDEST_GPU.values()))):
        remedy = f"install {fitting} instead" if capability >= OLDEST_GPU[12] else "no extra supports it"
        has, needs = ("".join(map(str, each)) for each in (capability, oldest))
        raise OldGpu(f"the {gpu} is too old: it is sm_{has}, and CUDA {cuda} needs sm_{needs}; {remedy}")
    if driver_cuda < cuda:
        remedy = "update the driver" + f", or install {fitting} instead" * (driver_cuda in OLDEST_GPU)
        raise NoExtra(f"the NVIDIA driver runs CUDA {driver_cuda}, but cu{cuda} is installed; {remedy}")


@cache
def libraries() -> dict[str, Path]:
    """Loads NVVM and nvJitLink, and returns their paths. Raises NoExtra if either cannot be loaded."""
    nvvm = _load("nvvm")
    # PyTorch brings a wheel of nvJitLink, which would be found first and may be older than a toolkit's NVVM.
    # Loading the toolkit's own nvJitLink beforehand makes the search find that one instead.
    if nvvm.parent.match("nvvm/lib64"):
        for own in nvvm.parents[2].glob("lib64/libnvJitLink.so.??"):
            ctypes.CDLL(str(own))
    return {"NVVM": nvvm, "nvJitLink": _load("nvJitLink")}


def identity() -> tuple[object, ...]:
    """Returns a cache key that changes whenever the compiler may produce different code.

    A toolkit has no package version, so the sizes of its libraries stand for its release.
    """
    return versions(), [(path.name, path.stat().st_size) for path in libraries().values()]


def releases(ptx: str) -> dict[str, tuple[int, int]]:
    """Returns the CUDA release of nvJitLink, and of the NVVM that wrote this PTX if the PTX states it."""
    libraries()
    stated = re.search(r"Cuda compilation tools, release (\d+)\.(\d+)", ptx)
    nvvm = {"NVVM": (int(stated[1]), int(stated[2]))} if stated else {}
    return nvvm | {"nvJitLink": import_module("cuda.bindings.nvjitlink").version()}


def describe(ptx: str) -> str:
    """Returns the compiler's releases as text, such as `NVVM 13.0, nvJitLink 13.0`."""
    return ", ".join(f"{name} {major}.{minor}" for name, (major, minor) in releases(ptx).items())


def require_one_release(ptx: str) -> None:
    """Raises NoExtra if this PTX comes from an NVVM that is too new for nvJitLink to read it."""
    found = releases(ptx)
    if found["nvJitLink"] < found.get("NVVM", (0, 0)):
        raise NoExtra(
            f"nvJitLink is older than NVVM ({describe(ptx)}), and cannot read its output; "
            f"to get both from one release, {EXTRAS}"
        )


def _load(name: str) -> Path:
    try:
        return Path(import_module("cuda.pathfinder").load_nvidia_dynamic_lib(name).abs_path).resolve()
    except (ImportError, RuntimeError, OSError) as error:  # DynamicLibNotFoundError is a RuntimeError
        cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
        raise NoExtra(
            f"the CUDA library {name} cannot be loaded ({cause}); set CUDA_HOME to a toolkit, or {EXTRAS}"
        ) from None
