"""Whether a GPU works here, and if not, why. As a program it prints the extra that fits the GPU, if any."""

from collections.abc import Callable
from functools import cache

from ...kernels.capabilities import OLDEST_GPU
from ...platforms.libcuda import CudaDevice, CudaError, Libcuda
from ..records.provenance import version


@cache
def visible_gpu() -> CudaDevice | str:
    """The GPU that cuda cells would run on, or why there is none."""
    try:
        return Libcuda().device()
    except CudaError as error:
        return str(error)


def resolve_automatic(
    notify: Callable[[str], None], gpu: CudaDevice | str | None = None, where: str = "here"
) -> str:
    obstacle = numba_cuda_obstacle(gpu)
    name = "numba-cpu" if obstacle else "numba-cuda"
    notify(f"engine numba means {name} {where}" + (f": {obstacle}" if obstacle else ""))
    return name


def numba_cuda_obstacle(gpu: CudaDevice | str | None = None) -> str | None:
    """`gpu` is what `visible_gpu` gave on a platform. By default it is this process's."""
    gpu = gpu or visible_gpu()
    if isinstance(gpu, str):
        return gpu
    bindings = version("cuda-bindings")
    if not (version("numba-cuda") and bindings):
        return f"numba-cuda is not installed; install benchbook's extra {fitting_extra(gpu)}"
    cuda = int(bindings.split(".")[0])
    if gpu.capability < (oldest := OLDEST_GPU.get(cuda, max(OLDEST_GPU.values()))):
        remedy = "; install the extra cu12 instead" if gpu.capability >= OLDEST_GPU[12] else ""
        has, needs = ("".join(map(str, each)) for each in (gpu.capability, oldest))
        return f"the {gpu.name} is too old: it is sm_{has}, and CUDA {cuda} needs sm_{needs}{remedy}"
    if gpu.driver_cuda < cuda:
        return (
            f"the NVIDIA driver runs CUDA {gpu.driver_cuda}, but the extra cu{cuda} is installed; update it"
        )
    return None


def fitting_extra(gpu: CudaDevice) -> str:
    return "cu13" if gpu.driver_cuda >= 13 and gpu.capability >= OLDEST_GPU[13] else "cu12"


if __name__ == "__main__" and isinstance(found := visible_gpu(), CudaDevice):
    print(fitting_extra(found))
