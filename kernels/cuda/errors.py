"""The errors of the CUDA kernels, with one class for each cause."""

EXTRAS = "install benchbook[cu13], or benchbook[cu12] for a driver before 580 or a GPU before Turing"


class CudaError(RuntimeError):
    """The base class of all the errors in this module."""


class Unavailable(CudaError):
    """Nothing can run on a GPU here."""


class NoDriver(Unavailable):
    """There is no NVIDIA driver, or the driver sees no GPU."""


class NoExtra(Unavailable):
    """The CUDA packages are missing or damaged, or do not match the driver or each other."""


class OldGpu(Unavailable):
    """The installed compiler cannot target this GPU."""


class OutOfMemory(CudaError):
    """The problem needs more GPU memory than is free."""


class TooLarge(CudaError):
    """The problem exceeds a grid limit or 32-bit indexing."""


class LaunchFailed(CudaError):
    """The driver refused a kernel, or a kernel faulted while it ran."""
