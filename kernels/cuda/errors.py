"""Why the GPU could not do what was asked. Each cause has its own class and names its remedy."""

EXTRAS = "install benchbook[cu13], or benchbook[cu12] for a driver before 580 or a GPU before Turing"


class CudaError(RuntimeError):
    """The base of all the others."""


class Unavailable(CudaError):
    """Nothing can run on a GPU here."""


class NoDriver(Unavailable):
    """No NVIDIA driver, or a driver that sees no GPU."""


class NoExtra(Unavailable):
    """The CUDA packages are missing or damaged, or suit neither the driver nor each other."""


class OldGpu(Unavailable):
    """The installed compiler cannot target this GPU."""


class OutOfMemory(CudaError):
    """The problem needs more GPU memory than is free."""


class TooLarge(CudaError):
    """The problem exceeds a grid limit or 32-bit indexing."""


class LaunchFailed(CudaError):
    """The driver refused a kernel, or one faulted."""
