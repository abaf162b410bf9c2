"""numba.cuda kernels on float32 arrays. Importing needs no driver. Only the names below are public."""

from .arrays import DeviceArray
from .errors import CudaError, LaunchFailed, NoDriver, NoExtra, OldGpu, OutOfMemory, TooLarge, Unavailable
from .library import conv2d, conv2d_backward, gemm, gemm_bin, reduce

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
    "conv2d",
    "conv2d_backward",
    "gemm",
    "gemm_bin",
    "reduce",
]
