"""Finds the PTX that a loaded cubin was assembled from, since the interpreter cannot run machine code."""

import ctypes
import inspect
import os
import struct
from functools import cache
from pathlib import Path

import ptx

_ELF = b"\x7fELF"


def read_image(address):
    """Returns the image's PTX if that can be found, or else its cubin up to the end of the ELF tables."""
    header = ctypes.string_at(address, 4)
    if header != _ELF:
        return ctypes.string_at(address).decode()
    programs, sections, _, _, *sizes = struct.unpack_from("<QQIHHHHH", ctypes.string_at(address, 64), 32)
    cubin = ctypes.string_at(address, max(programs + sizes[0] * sizes[1], sections + sizes[2] * sizes[3]))
    for compiled in _in_callers("compiled"):  # benchbook's `Driver.load` was given the PTX beside the cubin
        if getattr(compiled, "cubin", b"").startswith(cubin):
            return compiled.ptx
    return cubin


@cache
def decode(image, entry):
    """Returns the decoded kernel, and whether to look for races in it.

    Triton's kernels are not checked for races, because they let many threads store one value on purpose.
    """
    if isinstance(image, str):
        return ptx.load(image, entry), True
    if text := next(_from_triton(image, entry), None):
        kernel = ptx.load(text, entry)
        kernel.unwritten = set()  # Triton shuffles unwritten registers among lanes that it then ignores
        return kernel, False
    if text := next(_from_numba(image, entry), None):
        return ptx.load(text, entry), True
    raise ptx.Unsupported(f"the stand-in finds no PTX for the kernel {entry}")


def _in_callers(name):
    """Yields the value of each local variable of this name on the call stack."""
    frame = inspect.currentframe()
    while frame := frame.f_back:
        if name in frame.f_locals:
            yield frame.f_locals[name]


def _from_triton(image, entry):
    for cubin in Path(os.environ["TRITON_CACHE_DIR"]).glob(f"*/{entry}.cubin"):
        if cubin.read_bytes().startswith(image):
            yield cubin.with_suffix(".ptx").read_text()


def _from_numba(image, entry):
    """Asks the calling numba dispatcher for its PTX, which `@cuda.jit` makes only on request."""
    for dispatcher in _in_callers("self"):
        if type(dispatcher).__name__ == "CUDADispatcher":
            yield from (text for text in dispatcher.inspect_asm().values() if f".entry {entry}(" in text)
