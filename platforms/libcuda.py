"""The CUDA driver library, called directly.

Planning asks it whether a GPU works, and the harness times with it. Neither may need an engine's libraries.
"""

import ctypes
import os
from dataclasses import dataclass
from typing import Any

_MULTIPROCESSORS, _L2_BYTES, _MAJOR, _MINOR = 16, 38, 75, 76  # CUdevice_attribute
_NO_DEVICE = 100  # CUresult


class CudaError(RuntimeError):
    """The driver is missing, or refused a call."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class CudaDevice:
    """Device 0, as CUDA_VISIBLE_DEVICES leaves it."""

    name: str
    capability: tuple[int, int]
    driver_cuda: int  # the newest major version of CUDA that the driver runs
    multiprocessors: int
    l2_bytes: int
    pci_bus_id: str


class Libcuda:
    def __init__(self, library: Any = None) -> None:
        try:
            self._library = library or ctypes.CDLL("libcuda.so.1")
        except OSError:
            raise CudaError("no NVIDIA driver is installed (libcuda.so.1 was not found)") from None
        try:
            self.call("cuInit", 0)
        except CudaError as error:
            visible = os.environ.get("CUDA_VISIBLE_DEVICES")
            setting = "" if visible is None else f" with CUDA_VISIBLE_DEVICES={visible!r}"
            cause = "sees no GPU" if error.status == _NO_DEVICE else f"does not start ({error})"
            raise CudaError(f"the NVIDIA driver {cause}{setting}") from None
        self._device = self.make("cuDeviceGet", ctypes.c_int, 0)

    def call(self, function: str, *arguments: Any) -> None:
        if status := getattr(self._library, function)(*arguments):
            name = ctypes.c_char_p()
            self._library.cuGetErrorName(status, ctypes.pointer(name))
            raise CudaError(f"{function} gave {(name.value or b'error').decode()}, code {status}", status)

    def make(self, function: str, kind: Any, *arguments: Any) -> Any:
        """Calls a function whose first parameter receives a value of the ctypes type `kind`."""
        result = kind()
        self.call(function, ctypes.pointer(result), *arguments)
        return result

    def device(self) -> CudaDevice:
        def attribute(code: int) -> int:
            return int(self.make("cuDeviceGetAttribute", ctypes.c_int, code, self._device).value)

        def text(function: str) -> str:
            return str(self.make(function, ctypes.c_char * 256, 256, self._device).value.decode())

        return CudaDevice(
            name=text("cuDeviceGetName"),
            capability=(attribute(_MAJOR), attribute(_MINOR)),
            driver_cuda=self.make("cuDriverGetVersion", ctypes.c_int).value // 1000,
            multiprocessors=attribute(_MULTIPROCESSORS),
            l2_bytes=attribute(_L2_BYTES),
            pci_bus_id=text("cuDeviceGetPCIBusId"),
        )

    def use_primary_context(self) -> None:
        """Joins the context that numba, PyTorch and CuPy all use."""
        self.call("cuCtxSetCurrent", self.make("cuDevicePrimaryCtxRetain", ctypes.c_void_p, self._device))

    def allocate(self, size: int) -> Any:
        return self.make("cuMemAlloc_v2", ctypes.c_uint64, ctypes.c_size_t(size))
