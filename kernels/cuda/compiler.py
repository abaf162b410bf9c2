"""Compiles a kernel variant to PTX and to a cubin. This needs no GPU.

numba.cuda compiles the Python to PTX, and nvJitLink assembles that very PTX into the cubin that the device
runs. Every repetition is a fresh process, so results are kept on disk, keyed on the sources, the
toolchain and the target. A process that finds them all there never imports numba.
"""

import re
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ..cache import cache_folder
from . import toolchain
from .errors import EXTRAS, CudaError, NoExtra
from .kept import keep, read_kept
from .launch import Kernel

_HERE = Path(__file__).parent
_FIRST_WITH_NO_CACHE_OPTION = (12, 5)  # An older nvJitLink refuses the option `-no-cache`.


@dataclass(frozen=True)
class Compiled:
    entry: str  # the kernel's name in the PTX and the cubin
    ptx: str
    cubin: bytes
    log: str  # the assembler's report of registers, shared memory and spills


def is_compiled(kernel: Kernel, capability: tuple[int, int]) -> bool:
    return _path(kernel, capability).exists()


def _path(kernel: Kernel, capability: tuple[int, int]) -> Path:
    """Returns the kernel's cache file, in a folder named for every source that shapes the compiled code."""
    sources = [
        *_HERE.glob("device/*.py"),
        *(_HERE / f"{name}.py" for name in ("compiler", "operands", "tiles")),
        *(_HERE.parent / f"{name}.py" for name in ("gates", "toom_cook")),
    ]
    folder = cache_folder("cuda", sources, toolchain.identity(), capability)
    return folder / f"{kernel.name}-{kernel.threads}x{kernel.resident}"


def compile_kernel(kernel: Kernel, capability: tuple[int, int]) -> Compiled:
    path = _path(kernel, capability)
    if (kept := read_kept(path)) is None:
        fresh = compile_afresh(kernel, capability)
        kept = {"entry": fresh.entry, "ptx": fresh.ptx, "cubin": fresh.cubin.hex(), "log": fresh.log}
        keep(path, kept)
    return Compiled(kept["entry"], kept["ptx"], bytes.fromhex(kept["cubin"]), kept["log"])


def compile_afresh(kernel: Kernel, capability: tuple[int, int]) -> Compiled:
    toolchain.libraries()  # Loading these before numba looks for them makes both use the same libraries.
    return assemble(_to_ptx(kernel, capability), capability)


@cache
def _function_of(kernel: Kernel) -> Any:
    """Keeps the kernel's Python function, so that its device functions are typed once for all targets."""
    return getattr(import_module(f".device.{kernel.module}", __package__), kernel.factory)(*kernel.options)


def _to_ptx(kernel: Kernel, capability: tuple[int, int]) -> str:
    toolchain.restore_row_stack()
    try:
        from numba import cuda
        from numba.cuda import dispatcher
        from numba.cuda.cudadrv.error import NvvmSupportError
    except ImportError as error:
        raise NoExtra(f"numba-cuda cannot be imported ({error}): {EXTRAS}") from None
    from .device.intrinsics import signature

    function = _function_of(kernel)
    # numba-cuda asks the current GPU for its capability whenever it meets a device function, and has no
    # option to be told instead. We answer for the GPU while it compiles, so that none is needed.
    ask_the_gpu = dispatcher.get_current_device
    dispatcher.get_current_device = lambda: SimpleNamespace(compute_capability=capability)
    try:
        bounds = (kernel.threads, kernel.resident)
        ptx, _ = cuda.compile_ptx(function, signature(function), cc=capability, launch_bounds=bounds)
    except NvvmSupportError as error:
        raise NoExtra(f"the CUDA compiler is missing ({error}): {EXTRAS}") from None
    finally:
        dispatcher.get_current_device = ask_the_gpu
    return str(ptx)


def assemble(ptx: str, capability: tuple[int, int]) -> Compiled:
    """Assembles a PTX module that holds one kernel into a cubin."""
    toolchain.libraries()
    linker: Any = import_module("cuda.bindings.nvjitlink")
    options = [f"-arch=sm_{capability[0]}{capability[1]}", "-Xptxas=-v", "-verbose"]
    if linker.version() >= _FIRST_WITH_NO_CACHE_OPTION:  # A cached cubin would lack the assembler's report.
        options.append("-no-cache")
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
        toolchain.require_one_release(ptx)
        raise CudaError(f"nvJitLink refused a kernel ({error}): {_text(log)}") from None
    finally:
        linker.destroy(handle)
    return Compiled(re.findall(r"\.entry\s+([\w$]+)", ptx)[0], ptx, bytes(cubin), _text(log))


def _text(log: bytearray) -> str:
    return log.decode().strip("\0").strip()
