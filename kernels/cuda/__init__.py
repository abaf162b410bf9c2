"""numba.cuda kernels on float32 arrays. Importing needs no driver. Only the names below are public."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import CudaError, LaunchFailed, NoDriver, NoExtra, OldGpu, OutOfMemory, TooLarge, Unavailable

if TYPE_CHECKING:
    from .arrays import DeviceArray
    from .library import attention, conv2d, conv2d_backward, gemm, gemm_bin, layer_norm, reduce, softmax

__all__ = [
    "CudaError",
    "DeviceArray",
    "LaunchFailed",
    "NoDriver",
    "NoExtra",
    "OldGpu",
    "OutOfMemory",
    "TooLarge",
    "Unavailable",
    "attention",
    "conv2d",
    "conv2d_backward",
    "gemm",
    "gemm_bin",
    "layer_norm",
    "reduce",
    "softmax",
]


def __getattr__(name: str) -> Any:
    """Imports `library` on first use, so that planning a grid can import `driver` without loading NumPy."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(".library", __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
