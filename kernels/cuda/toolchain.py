"""The packages and libraries that compile kernels: whether they suit a GPU, and which ones they are.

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
    """The installed packages that decide what the compiler produces."""
    found = {}
    for name in PACKAGES + COMPILER_WHEELS:
        try:
            found[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            continue
    return found


def installed_cuda() -> int | None:
    """The major version of CUDA that numba-cuda is installed for, if it is installed."""
    found = versions()
    return (
        int(found["cuda-bindings"].split(".")[0]) if {"numba-cuda", "cuda-bindings"} <= set(found) else None
    )


def restore_row_stack() -> None:
    """NumPy 2.5 dropped this name, and numba-cuda looks it up when it compiles."""
    import numpy as np  # here, because planning imports this module and compiles nothing

    vars(np).setdefault("row_stack", np.vstack)


def fitting_cuda(capability: tuple[int, int], driver_cuda: int) -> int:
    """The major version of CUDA to install for such a GPU and driver."""
    return 13 if driver_cuda >= 13 and capability >= OLDEST_GPU[13] else 12


def require(gpu: str, capability: tuple[int, int], driver_cuda: int) -> None:
    """Raises NoExtra or OldGpu unless the installed packages are those for such a GPU. It loads nothing."""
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
    """Loads NVVM and nvJitLink, and gives their files. Raises NoExtra if either cannot be loaded."""
    nvvm = _load("nvvm")
    # PyTorch brings a wheel of nvJitLink, which would be found first and may be older than a toolkit's NVVM.
    # So a toolkit's own is loaded beforehand, and is then the one that is found.
    if nvvm.parent.match("nvvm/lib64"):
        for own in nvvm.parents[2].glob("lib64/libnvJitLink.so.??"):
            ctypes.CDLL(str(own))
    return {"NVVM": nvvm, "nvJitLink": _load("nvJitLink")}


def identity() -> tuple[object, ...]:
    """Changes whenever the compiler may produce other code. A toolkit's release shows in its files' sizes."""
    return versions(), [(path.name, path.stat().st_size) for path in libraries().values()]


def releases(ptx: str) -> dict[str, tuple[int, int]]:
    """The CUDA releases of the NVVM that wrote this PTX, where it says so, and of nvJitLink."""
    libraries()
    stated = re.search(r"Cuda compilation tools, release (\d+)\.(\d+)", ptx)
    nvvm = {"NVVM": (int(stated[1]), int(stated[2]))} if stated else {}
    return nvvm | {"nvJitLink": import_module("cuda.bindings.nvjitlink").version()}


def describe(ptx: str) -> str:
    """As in `NVVM 13.0, nvJitLink 13.0`."""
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
