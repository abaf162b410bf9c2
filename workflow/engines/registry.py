"""From an engine's name to its code and libraries, and whether it can run here. Imports no engine."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from ...platforms.libcuda import CudaDevice, CudaError, Libcuda
from ..records.provenance import PACKAGE, software, version, versions
from ..records.schema import Device, Engine, Software
from .snapshot import Snapshot
from .user_code import UserCode

AUTOMATIC = "numba"

_OPERATORS = ("gemm", "gemm_bin", "reduce", "conv")
_EVERY_ENGINE = ("kernels/problems.py", "workflow/engines/interface.py")
_OUR_KERNELS = ("kernels/arguments.py", "kernels/cache.py", "kernels/schedule.py")
_FUNCTIONS = "workflow/engines/functions.py"
_TORCH = "workflow/engines/torch_*.py"
_NUMBA = ("numba", "llvmlite")
_NUMBA_CUDA = (*_NUMBA, "numba-cuda", "cuda-bindings", "cuda-core")
_CUDA_COMPILERS = ("nvidia-nvvm", "nvidia-nvjitlink", "nvidia-cuda-nvcc-cu12", "nvidia-nvjitlink-cu12")
_CUDA_PEERS = ("nvidia-cublas", "nvidia-cudnn-cu13", "nvidia-cublas-cu12", "nvidia-cudnn-cu12")
_OLDEST_GPU = {12: (6, 1), 13: (7, 5)}  # by major version of CUDA


@dataclass(frozen=True)
class BuiltIn:
    device: Device
    adapter: str
    files: tuple[str, ...]  # besides the adapter; editing any re-measures the engine
    libraries: tuple[str, ...]  # the first gives the engine's version
    ops: tuple[str, ...] = (*_OPERATORS, "network")


BUILT_IN = {
    "numba-cpu": BuiltIn("cpu", "numba_cpu", (*_OUR_KERNELS, "kernels/cpu/**/*.py"), _NUMBA),
    "numba-cuda": BuiltIn(
        "cuda", "numba_cuda", (*_OUR_KERNELS, "kernels/cuda/**/*.py"), (*_NUMBA_CUDA, *_CUDA_COMPILERS)
    ),
    "torch-cpu": BuiltIn("cpu", "torch_engine", (_TORCH,), ("torch",)),
    "torch-cuda": BuiltIn("cuda", "torch_engine", (_TORCH,), ("torch", *_CUDA_PEERS)),
    "numpy": BuiltIn("cpu", "numpy_engine", (_FUNCTIONS,), ("numpy",), ops=("gemm", "gemm_bin", "reduce")),
}


@dataclass(frozen=True)
class EngineSource:
    """An engine as it stands at planning."""

    engine: Engine
    snapshot: Snapshot = field(repr=False)
    software: Software
    ops: tuple[str, ...]
    obstacle: str | None = None  # why it cannot run here
    user_folder: Path | None = None

    def obstacle_to(self, op: str) -> str | None:
        return self.obstacle if op in self.ops else f"this engine runs only {', '.join(self.ops)}"


@cache
def visible_gpu() -> CudaDevice | str:
    """The GPU that cuda cells would run on, or why there is none."""
    try:
        return Libcuda().device()
    except CudaError as error:
        return str(error)


def resolve_automatic(notify: Callable[[str], None]) -> str:
    obstacle = numba_cuda_obstacle()
    notify(
        f"engine numba means numba-cpu here: {obstacle}" if obstacle else "engine numba means numba-cuda here"
    )
    return "numba-cpu" if obstacle else "numba-cuda"


def numba_cuda_obstacle() -> str | None:
    gpu = visible_gpu()
    if isinstance(gpu, str):
        return gpu
    bindings = version("cuda-bindings")
    if not (version("numba-cuda") and bindings):
        return f"numba-cuda is not installed; install benchbook's extra {fitting_extra(gpu)}"
    cuda = int(bindings.split(".")[0])
    if gpu.capability < (oldest := _OLDEST_GPU.get(cuda, max(_OLDEST_GPU.values()))):
        remedy = "; install the extra cu12 instead" if gpu.capability >= _OLDEST_GPU[12] else ""
        has, needs = ("".join(map(str, each)) for each in (gpu.capability, oldest))
        return f"the {gpu.name} is too old: it is sm_{has}, and CUDA {cuda} needs sm_{needs}{remedy}"
    if gpu.driver_cuda < cuda:
        return (
            f"the NVIDIA driver runs CUDA {gpu.driver_cuda}, but the extra cu{cuda} is installed; update it"
        )
    return None


def fitting_extra(gpu: CudaDevice) -> str:
    return "cu13" if gpu.driver_cuda >= 13 and gpu.capability >= _OLDEST_GPU[13] else "cu12"


def built_in(name: str) -> EngineSource:
    spec = BUILT_IN[name]
    files = _our_files(spec.adapter, spec.files)
    snapshot = Snapshot.of(spec.adapter, {}, _read(files, PACKAGE, "engine"))
    engine = Engine(
        name=name,
        device=spec.device,
        version=version(spec.libraries[0]),
        code_hash=snapshot.hash,
        libraries=versions({"numpy", *spec.libraries}),
    )
    return EngineSource(engine, snapshot, software(files), spec.ops, _obstacle(name))


def users(name: str, device: Device, code: UserCode) -> EngineSource:
    adapter = "user_cuda" if device == "cuda" else "user_cpu"
    ours = _our_files(adapter, (_FUNCTIONS, "workflow/engines/user_cpu.py"))
    options = {"module": code.module, "root": code.root.relative_to(code.folder).as_posix()}
    files = _read(ours, PACKAGE, "engine") | _read(list(code.files), code.folder, "user")
    libraries = {"numpy", *code.distributions, *(_NUMBA_CUDA if device == "cuda" else ())}
    if "benchbook" in libraries:  # it calls our kernels, and our version does not move with every edit
        files |= _read(sorted(PACKAGE.glob("kernels/**/*.py")), PACKAGE, "engine")
    if libraries & {"numba", "benchbook"}:
        libraries.update(_NUMBA)
    snapshot = Snapshot.of(adapter, options, files)
    engine = Engine(
        name=name,
        device=device,
        version=snapshot.hash[:8],
        code_hash=snapshot.hash,
        libraries=versions(libraries),
    )
    obstacle = numba_cuda_obstacle() if device == "cuda" else None
    return EngineSource(engine, snapshot, software(list(code.files)), _OPERATORS, obstacle, code.folder)


def _obstacle(name: str) -> str | None:
    if name == "numba-cuda":
        return numba_cuda_obstacle()
    if name.startswith("torch") and not version("torch"):
        return "PyTorch is not installed; install benchbook's extra torch"
    if name == "torch-cuda" and isinstance(gpu := visible_gpu(), str):
        return gpu
    return None


def _our_files(adapter: str, patterns: tuple[str, ...]) -> list[Path]:
    patterns = (f"workflow/engines/{adapter}.py", *_EVERY_ENGINE, *patterns)
    return list(dict.fromkeys(path for pattern in patterns for path in sorted(PACKAGE.glob(pattern))))


def _read(files: list[Path], base: Path, prefix: str) -> dict[str, bytes]:
    return {f"{prefix}/{path.relative_to(base).as_posix()}": path.read_bytes() for path in files}
