"""Gathers an engine's code and libraries, and finds out whether it can run here. It imports no engine."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from ...kernels.problems import DType, Pass, Problem, UserProblem
from ..base.files import PACKAGE
from ..base.values import spelt
from ..records.provenance import software, version, versions
from ..records.schema import Device, Engine, Software
from ..workloads.onnx.definition import no_layer_for
from .catalogue import BUILT_IN, NUMBA_LIBRARIES, USERS, Declaration, declaration_of
from .cuda_support import CudaDevice, missing_extra, numba_cuda_obstacle, visible_gpu
from .snapshot import Snapshot
from .user_code import UserCode

_WITH_OWN_ARRAYS = ("torch", "triton", "cupy")  # These start the names of libraries with GPU arrays.
_USERS_OWN = ("file", "module")
_FOR_EXPORT = ("onnx", "onnxscript")


@dataclass(frozen=True)
class EngineSource:
    """An engine as it stands at planning."""

    engine: Engine
    snapshot: Snapshot = field(repr=False)
    software: Software
    obstacle: str | None = None  # why it cannot run here
    code: UserCode | None = None
    is_recorded: bool = False  # whether it comes from a snapshot, and not from today's files
    dtypes: tuple[DType, ...] = ()  # the only types that a user's entry allows, if it names any

    def with_params(self, params: Mapping[str, str]) -> "EngineSource":
        """Returns one setting of the engine, which is labelled like `mine[block=64]`."""
        if not params:
            return self
        params = dict(sorted(params.items()))
        name = f"{self.engine.family}[{spelt(params.items())}]"
        return replace(self, engine=self.engine.changed(name=name, params=params))

    def engine_for(self, problem: Problem) -> Engine:
        """The libraries that a user's workload imports count as the engine's, which may be timing them."""
        if not (isinstance(problem, UserProblem) and problem.libraries):
            return self.engine
        return self.engine.changed(libraries=versions(problem.libraries) | self.engine.libraries)

    @property
    def user_folder(self) -> Path | None:
        return self.code.folder if self.code else None

    @property
    def user_files(self) -> dict[str, Path]:
        return self.code.files if self.code else {}

    def obstacle_to(self, problem: Problem, dtype: DType = "float32") -> str | None:
        """Says why the engine cannot run this problem here, if it cannot."""
        declared, network = declaration_of(self.engine), problem if problem.op == "network" else None
        if dtype not in (dtypes := self.dtypes or declared.dtypes) and problem.op in declared.ops:
            return f"this engine has no {dtype}, only {', '.join(dtypes)}"
        if isinstance(problem, UserProblem):
            return _obstacle_to_users(problem, declared) or self.obstacle
        if network and network.model and declared.runs_model_files:
            return self.obstacle
        if network and network.model and network.model.lacking:
            able = " and ".join(name for name, each in BUILT_IN.items() if each.runs_model_files)
            return f"{no_layer_for(network.model)}; only {able} can run this model"
        if problem.op not in declared.ops:
            return f"this engine runs only {', '.join(op for op in declared.ops if op not in _USERS_OWN)}"
        if network and (ops := {each.op for each in network.layers} - {*declared.layers}):
            return f"this engine has no layer {', '.join(sorted(ops))}"
        return self.obstacle

    def passes_of(self, problem: Problem, passes: tuple[Pass, ...]) -> tuple[Pass, ...]:
        """Returns those of a workload's passes that this engine runs."""
        return (declaration_of(self.engine).network_passes if problem.op == "network" else None) or passes


def built_in(name: str) -> EngineSource:
    spec = BUILT_IN[name]
    files = _our_files(spec)
    snapshot = Snapshot.of(spec.adapter, {}, _read(files), spec.layers)
    engine = Engine(
        name=name,
        device=spec.device,
        version=version(spec.libraries[0]),
        code_hash=snapshot.hash,
        libraries=versions({"numpy", *spec.libraries}),
    )
    return EngineSource(engine, snapshot, software(files), obstacle(engine))


def users(name: str, device: Device, code: UserCode) -> EngineSource:
    spec = USERS[device]
    options = {"module": code.module, "root": code.root.relative_to(code.folder).as_posix()}
    files = _read(_our_files(spec))
    files |= {f"user/{name}": path.read_bytes() for name, path in code.files.items()}
    libraries = {"numpy", *code.distributions, *spec.libraries}
    if "triton" in libraries:  # Triton is handed PyTorch's tensors.
        libraries.add("torch")
    # A toolkit's libraries must be loaded before numba looks for them. PyTorch needs its own to come first.
    if device == "cuda" and {"numba", "numba-cuda"} & set(code.distributions) and "torch" not in libraries:
        options["compiler"] = "numba"
    if "benchbook" in libraries:  # It calls our kernels, and our version does not move with every edit.
        files |= _read(sorted(PACKAGE.glob("kernels/**/*.py")))
    if libraries & {"numba", "benchbook"}:
        libraries.update(NUMBA_LIBRARIES)
    snapshot = Snapshot.of(spec.adapter, options, files)
    engine = Engine(
        name=name,
        device=device,
        version=snapshot.hash[:8],
        code_hash=snapshot.hash,
        libraries=versions(libraries),
        file=next(iter(_within_this_folder([code.file] if code.file else [])), None),
        depends=_within_this_folder(code.depends),
    )
    return EngineSource(engine, snapshot, software(list(code.files.values())), obstacle(engine), code)


def obstacle(engine: Engine, gpu: CudaDevice | str | None = None) -> str | None:
    """Says why the engine cannot run with this GPU, which by default is the one that this process sees."""
    declared = declaration_of(engine)
    if not all(map(version, declared.needs)):
        return declared.if_missing
    if engine.device == "cpu":
        return None
    if isinstance(gpu := gpu or visible_gpu(), str):
        return gpu
    if any(name.startswith(_WITH_OWN_ARRAYS) for name in engine.libraries):
        return None
    return numba_cuda_obstacle(gpu) if declared.compiles_our_cuda else missing_extra(gpu)


def _obstacle_to_users(problem: UserProblem, declared: Declaration) -> str | None:
    if problem.op not in declared.ops:
        if problem.op == "file":
            return "only numpy and your own engines run a workload file of NumPy functions"
        return "this engine does not run PyTorch modules"
    if problem.op == "module" and not version("torch"):
        return "the workload is a PyTorch module; install benchbook's extra torch"
    if (
        problem.op == "module"
        and declared.takes_modules_as != "module"
        and not all(map(version, _FOR_EXPORT))
    ):
        return "this engine runs a module's export to ONNX; install benchbook's extra onnx"
    return None


def _within_this_folder(paths: Iterable[Path]) -> tuple[str, ...]:
    """Keeps the paths within the working folder. Any other could give away the user's folder names."""
    return tuple(path.relative_to(Path.cwd()).as_posix() for path in paths if path.is_relative_to(Path.cwd()))


def _our_files(spec: Declaration) -> list[Path]:
    patterns = (f"workflow/engines/{spec.adapter}.py", "workflow/engines/interface.py", *spec.files)
    return list(dict.fromkeys(path for pattern in patterns for path in sorted(PACKAGE.glob(pattern))))


def _read(files: list[Path]) -> dict[str, bytes]:
    return {f"engine/{path.relative_to(PACKAGE).as_posix()}": path.read_bytes() for path in files}
