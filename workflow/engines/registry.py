"""From an engine's name to its code and libraries, and whether it can run here. Imports no engine."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from ...kernels.cuda import toolchain
from ...kernels.problems import Pass, Problem
from ..records.provenance import PACKAGE, software, version, versions
from ..records.schema import Device, Engine, Software
from .cuda_support import CudaDevice, missing_extra, numba_cuda_obstacle, visible_gpu
from .snapshot import Snapshot
from .user_code import UserCode

AUTOMATIC = "numba"
ONNX_RUNTIME = "onnxruntime-cpu"

_OPERATORS = ("gemm", "gemm_bin", "reduce", "conv")
_EVERY_ENGINE = ("kernels/problems.py", "workflow/engines/interface.py")
_OUR_KERNELS = tuple(
    f"kernels/{name}.py" for name in ("arguments", "cache", "forking", "schedule", "toom_cook")
)
_FUNCTIONS = "workflow/engines/functions.py"
_TORCH = ("workflow/engines/torch_*.py", "kernels/schedule.py")
_ONNX = ("workflow/engines/onnx_*.py", "workflow/models/file.py")
_NUMBA = ("numba", "llvmlite")
_USERS_CUDA = (
    *(f"workflow/engines/{name}.py" for name in ("gpu_libraries", "launching")),
    *(
        f"kernels/cuda/{name}.py"
        for name in ("arrays", "bindings", "driver", "errors", "launch", "toolchain")
    ),
)
_WITH_OWN_ARRAYS = ("torch", "triton", "cupy")  # the starts of the names of such distributions
_CUDA_PEERS = ("nvidia-cublas", "nvidia-cudnn-cu13", "nvidia-cublas-cu12", "nvidia-cudnn-cu12")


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
        "cuda",
        "numba_cuda",
        (*_OUR_KERNELS, "kernels/cuda/**/*.py"),
        (*toolchain.PACKAGES, *toolchain.COMPILER_WHEELS),
    ),
    "torch-cpu": BuiltIn("cpu", "torch_engine", _TORCH, ("torch",)),
    "torch-cuda": BuiltIn("cuda", "torch_engine", _TORCH, ("torch", *_CUDA_PEERS)),
    ONNX_RUNTIME: BuiltIn("cpu", "onnxruntime_cpu", _ONNX, ("onnxruntime", "onnx"), ops=("network",)),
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
    code: UserCode | None = None
    is_recorded: bool = False  # it comes from a snapshot, not from today's files

    @property
    def user_folder(self) -> Path | None:
        return self.code.folder if self.code else None

    @property
    def user_files(self) -> dict[str, Path]:
        return self.code.files if self.code else {}

    def obstacle_to(self, op: str) -> str | None:
        return self.obstacle if op in self.ops else f"this engine runs only {', '.join(self.ops)}"

    def lacks(self, problem: Problem) -> str | None:
        """Why this engine cannot run a model anywhere, if it has an operator that no layer stands for."""
        lacking = problem.model.lacking if problem.op == "network" and problem.model else ()
        if not lacking or self.engine.name == ONNX_RUNTIME:
            return None
        return f"benchbook has no layer for {', '.join(lacking)}; only {ONNX_RUNTIME} can run this model"

    def passes_of(self, problem: Problem, passes: tuple[Pass, ...]) -> tuple[Pass, ...]:
        """Those of a workload's passes that this engine runs."""
        return ("fw",) if self.engine.name == ONNX_RUNTIME and problem.op == "network" else passes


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
    return EngineSource(engine, snapshot, software(files), spec.ops, obstacle(engine))


def users(name: str, device: Device, code: UserCode) -> EngineSource:
    adapter = "user_cuda" if device == "cuda" else "user_cpu"
    ours = _our_files(
        adapter, (_FUNCTIONS, "workflow/engines/user_cpu.py", *(_USERS_CUDA if device == "cuda" else ()))
    )
    options = {"module": code.module, "root": code.root.relative_to(code.folder).as_posix()}
    files = _read(ours, PACKAGE, "engine")
    files |= {f"user/{name}": path.read_bytes() for name, path in code.files.items()}
    libraries = {"numpy", *code.distributions, *(toolchain.PACKAGES if device == "cuda" else ())}
    if "triton" in libraries:  # it is handed PyTorch's tensors
        libraries.add("torch")
    # A toolkit's libraries must be loaded before numba looks for them. PyTorch needs its own to come first.
    if device == "cuda" and {"numba", "numba-cuda"} & set(code.distributions) and "torch" not in libraries:
        options["compiler"] = "numba"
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
        file=next(iter(_within_this_folder([code.file] if code.file else [])), None),
        depends=_within_this_folder(code.depends),
    )
    return EngineSource(
        engine, snapshot, software(list(code.files.values())), _OPERATORS, obstacle(engine), code
    )


def obstacle(engine: Engine, gpu: CudaDevice | str | None = None) -> str | None:
    """Why the engine cannot run with this GPU, which by default is the one that this process sees."""
    if engine.name == ONNX_RUNTIME and not (version("onnxruntime") and version("onnx")):
        return "ONNX Runtime is not installed; install benchbook's extra onnx"
    if engine.name in ("torch-cpu", "torch-cuda") and not version("torch"):
        return "PyTorch is not installed; install benchbook's extra torch"
    if engine.device == "cpu":
        return None
    if isinstance(gpu := gpu or visible_gpu(), str):
        return gpu
    if any(name.startswith(_WITH_OWN_ARRAYS) for name in engine.libraries):
        return None
    return numba_cuda_obstacle(gpu) if engine.name in BUILT_IN else missing_extra(gpu)


def _within_this_folder(paths: Iterable[Path]) -> tuple[str, ...]:
    """Any other path could give away the names of the user's folders."""
    return tuple(path.relative_to(Path.cwd()).as_posix() for path in paths if path.is_relative_to(Path.cwd()))


def _our_files(adapter: str, patterns: tuple[str, ...]) -> list[Path]:
    patterns = (f"workflow/engines/{adapter}.py", *_EVERY_ENGINE, *patterns)
    return list(dict.fromkeys(path for pattern in patterns for path in sorted(PACKAGE.glob(pattern))))


def _read(files: list[Path], base: Path, prefix: str) -> dict[str, bytes]:
    return {f"{prefix}/{path.relative_to(base).as_posix()}": path.read_bytes() for path in files}
