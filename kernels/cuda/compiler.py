"""From a kernel variant to its PTX and cubin, with no GPU.

numba.cuda compiles the Python to PTX, and nvJitLink assembles that very PTX into the cubin that the device
runs. Every repetition is a fresh process, so results are kept on disk, keyed on the sources, the library
versions and the target. A process that finds them all there never imports numba.
"""

import hashlib
import json
import os
import re
import tempfile
from dataclasses import dataclass
from functools import cache
from importlib import import_module, metadata
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import numpy as np

from ..cache import cache_folder
from ..capabilities import OLDEST_GPU
from .errors import CudaError, NoExtra, OldGpu
from .launch import Kernel

EXTRAS = "install benchbook[cu13], or benchbook[cu12] for a driver before 580 or a GPU before Turing"
_HERE = Path(__file__).parent
_TOOLS = ("numba", "numba-cuda", "llvmlite", "cuda-bindings", "nvidia-nvvm", "nvidia-nvjitlink")
_TOOLS_CU12 = ("nvidia-cuda-nvcc-cu12", "nvidia-nvjitlink-cu12")


@dataclass(frozen=True)
class Compiled:
    entry: str  # the kernel's name in the PTX and the cubin
    ptx: str
    cubin: bytes
    log: str  # the assembler's report of registers, shared memory and spills


@cache
def versions() -> dict[str, str]:
    """The installed packages that decide what the compiler produces."""
    found = {}
    for name in _TOOLS + _TOOLS_CU12:
        try:
            found[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            continue
    return found


def require(capability: tuple[int, int]) -> None:
    """Raises NoExtra or OldGpu unless kernels can be compiled for such a GPU."""
    installed = versions()
    if "numba-cuda" not in installed:
        raise NoExtra(f"numba-cuda is not installed: {EXTRAS}")
    least = OLDEST_GPU[12 if installed.get("cuda-bindings", "").startswith("12.") else 13]
    if capability < least:
        remedy = "benchbook[cu12] reaches it" if capability >= OLDEST_GPU[12] else "no extra supports it"
        raise OldGpu(
            f"the GPU is too old: its compute capability is {capability[0]}.{capability[1]}, "
            f"and the installed CUDA needs {least[0]}.{least[1]} ({remedy})"
        )


def compile_kernel(kernel: Kernel, capability: tuple[int, int]) -> Compiled:
    require(capability)
    sources = [
        *_HERE.glob("device/*.py"),
        *(_HERE / f"{name}.py" for name in ("compiler", "cook_toom", "operands", "tiles")),
    ]
    folder = cache_folder("cuda", sources, versions(), capability)
    path = folder / f"{kernel.name}-{kernel.threads}x{kernel.resident}"
    if (kept := read_kept(path)) is None:
        ptx = _to_ptx(kernel, capability)
        cubin, log = _assemble(ptx, capability)
        kept = {"ptx": ptx, "cubin": cubin.hex(), "log": log}
        keep(path, kept)
    entry = re.findall(r"\.entry\s+([\w$]+)", kept["ptx"])[0]
    return Compiled(entry, kept["ptx"], bytes.fromhex(kept["cubin"]), kept["log"])


def keep(path: Path, value: dict[str, str]) -> None:
    """Write atomically, behind a checksum."""
    body = json.dumps(value).encode()
    handle, draft = tempfile.mkstemp(dir=path.parent)
    with os.fdopen(handle, "wb") as file:
        file.write(hashlib.sha256(body).digest() + body)
    Path(draft).replace(path)


def read_kept(path: Path) -> dict[str, str] | None:
    """What `keep` wrote, or None if the file is missing or damaged."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    digest, body = content[:32], content[32:]
    return json.loads(body) if hashlib.sha256(body).digest() == digest else None


def _to_ptx(kernel: Kernel, capability: tuple[int, int]) -> str:
    vars(np).setdefault("row_stack", np.vstack)  # gone in NumPy 2.5, but numba-cuda still overloads it
    try:
        from numba import cuda
        from numba.cuda.cudadrv.error import NvvmSupportError
    except ImportError as error:
        raise NoExtra(f"numba-cuda cannot be imported ({error}): {EXTRAS}") from None
    from .device.intrinsics import signature

    module = import_module(f".device.{kernel.module}", __package__)
    function = getattr(module, kernel.factory)(*kernel.options)
    # numba-cuda asks the current GPU for its capability whenever it meets a device function.
    target = SimpleNamespace(compute_capability=capability)
    try:
        with patch("numba.cuda.dispatcher.get_current_device", lambda: target):
            bounds = (kernel.threads, kernel.resident)
            ptx, _ = cuda.compile_ptx(function, signature(function), cc=capability, launch_bounds=bounds)
    except NvvmSupportError as error:
        raise NoExtra(f"the CUDA compiler is missing ({error}): {EXTRAS}") from None
    return str(ptx)


def _assemble(ptx: str, capability: tuple[int, int]) -> tuple[bytes, str]:
    linker: Any = import_module("cuda.bindings.nvjitlink")
    options = [f"-arch=sm_{capability[0]}{capability[1]}", "-Xptxas=-v", "-verbose", "-no-cache"]
    handle = linker.create(len(options), options)
    try:
        text = ptx.encode()
        linker.add_data(handle, linker.InputType.PTX, text, len(text), "kernel")
        linker.complete(handle)
        cubin = bytearray(linker.get_linked_cubin_size(handle))
        linker.get_linked_cubin(handle, cubin)
        log = bytearray(linker.get_info_log_size(handle))
        linker.get_info_log(handle, log)
    except linker.nvJitLinkError as error:
        log = bytearray(linker.get_error_log_size(handle))
        linker.get_error_log(handle, log)
        cause = f"{error}: {log.decode().strip(chr(0)).strip()}"
        raise CudaError(f"nvJitLink refused a kernel; are it and NVVM of one release? {cause}") from None
    finally:
        linker.destroy(handle)
    return bytes(cubin), log.decode().strip("\0")
