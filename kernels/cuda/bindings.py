"""Loads the CUDA driver library and exposes its functions. Only `driver.py` uses this module.

NVIDIA's own bindings make the calls wherever they are installed and suit the driver. Two things must work
without them: finding out which extra fits the GPU, and timing PyTorch or CuPy. For those, the same calls go
through ctypes.
"""

import ctypes
from ctypes import c_char, c_char_p, c_float, c_int, c_size_t, c_uint, c_uint64
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from .errors import EXTRAS, NoDriver, NoExtra


@dataclass(frozen=True)
class _Out:
    """An output parameter: a pointer through which the driver returns a value of the ctypes type `kind`."""

    kind: Any
    is_read: bool = False  # true if the driver also reads an input through the pointer


_HANDLE = _ADDRESS = c_uint64
_TEXT = _Out(c_char * 256)

# The parameter types of each function, by its symbol in cuda.h. None passes a null pointer for an output that
# we do not need.
_SYMBOLS: dict[str, tuple[Any, ...]] = {
    "cuInit": (c_uint,),
    "cuGetErrorName": (c_int, _Out(c_char_p)),
    "cuDriverGetVersion": (_Out(c_int),),
    "cuDeviceGet": (_Out(c_int), c_int),
    "cuDeviceGetAttribute": (_Out(c_int), c_int, c_int),
    "cuDeviceGetName": (_TEXT, c_int, c_int),
    "cuDeviceGetPCIBusId": (_TEXT, c_int, c_int),
    "cuDeviceTotalMem_v2": (_Out(c_size_t), c_int),
    "cuDevicePrimaryCtxRetain": (_Out(_HANDLE), c_int),
    "cuCtxSetCurrent": (_HANDLE,),
    "cuCtxPushCurrent_v2": (_HANDLE,),
    "cuCtxPopCurrent_v2": (_Out(_HANDLE),),
    "cuCtxSynchronize": (),
    "cuMemGetInfo_v2": (_Out(c_size_t), _Out(c_size_t)),
    "cuMemAlloc_v2": (_Out(_ADDRESS), c_size_t),
    "cuMemFree_v2": (_ADDRESS,),
    "cuMemcpyHtoD_v2": (_ADDRESS, _ADDRESS, c_size_t),
    "cuMemcpyDtoH_v2": (_ADDRESS, _ADDRESS, c_size_t),
    "cuMemcpyDtoDAsync_v2": (_ADDRESS, _ADDRESS, c_size_t, _HANDLE),
    "cuMemsetD32Async": (_ADDRESS, c_uint, c_size_t, _HANDLE),
    "cuModuleLoadData": (_Out(_HANDLE), c_char_p),
    "cuModuleGetFunction": (_Out(_HANDLE), _HANDLE, c_char_p),
    "cuLaunchKernel": (_HANDLE, *[c_uint] * 7, _HANDLE, _ADDRESS, _ADDRESS),
    "cuEventCreate": (_Out(_HANDLE), c_uint),
    "cuEventDestroy_v2": (_HANDLE,),
    "cuEventRecord": (_HANDLE, _HANDLE),
    "cuEventQuery": (_HANDLE,),
    "cuEventSynchronize": (_HANDLE,),
    "cuEventElapsedTime": (_Out(c_float), _HANDLE, _HANDLE),
    "cuStreamCreate": (_Out(_HANDLE), c_uint),
    "cuThreadExchangeStreamCaptureMode": (_Out(c_int, is_read=True),),
    "cuStreamBeginCapture_v2": (_HANDLE, c_int),
    "cuStreamGetCaptureInfo_v2": (_HANDLE, _Out(c_int), _Out(c_uint64), _Out(_HANDLE), None, None),
    "cuStreamEndCapture": (_HANDLE, _Out(_HANDLE)),
    "cuGraphGetNodes": (_HANDLE, None, _Out(c_size_t)),
    "cuGraphInstantiateWithFlags": (_Out(_HANDLE), _HANDLE, c_uint64),
    "cuGraphLaunch": (_HANDLE, _HANDLE),
    "cuGraphDestroy": (_HANDLE,),
    "cuGraphExecDestroy": (_HANDLE,),
}


class _ThroughCtypes:
    """Imitates `cuda.bindings.driver`: a function takes only its inputs, and returns (status, *results)."""

    CUdevice_attribute = CUstreamCaptureMode = int

    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library

    def __getattr__(self, name: str) -> Any:
        for symbol in (name, f"{name}_v2", f"{name}WithFlags"):
            if symbol in _SYMBOLS:
                return partial(self._call, symbol)
        raise NoExtra(f"{name} needs NVIDIA's bindings, in a version that suits the driver: {EXTRAS}")

    def _call(self, symbol: str, *inputs: Any) -> tuple[Any, ...]:
        given = iter(inputs)
        arguments: list[Any] = []
        results: list[Any] = []
        for kind in _SYMBOLS[symbol]:
            if isinstance(kind, _Out):
                results.append(kind.kind(next(given)) if kind.is_read else kind.kind())
                arguments.append(ctypes.byref(results[-1]))
            else:
                arguments.append(kind and kind(next(given)))
        status = getattr(self._library, symbol)(*arguments)
        return status, *(each.value for each in results)


@cache
def api() -> Any:
    """Returns an object whose attributes are the driver's functions. Raises NoDriver if none is installed."""
    try:
        plain = _ThroughCtypes(ctypes.CDLL("libcuda.so.1"))
    except OSError:
        raise NoDriver("no NVIDIA driver is installed (libcuda.so.1 was not found)") from None
    try:
        from cuda.bindings import driver

        driver.cuDriverGetVersion()  # the bindings load the driver on their first call
    except (ImportError, RuntimeError):
        return plain
    # Bindings of a later major version of CUDA ask for entry points that the driver lacks.
    return driver if plain.cuDriverGetVersion()[1] // 1000 >= driver.CUDA_VERSION // 1000 else plain
