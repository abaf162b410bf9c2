"""What each engine declares about itself. The harness reads these, and never tests an engine's name."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from ...kernels.cuda import toolchain
from ...kernels.problems import DType, LayerOp, Pass
from ..records.caveats import Caveat, Kind
from ..records.schema import Device, Engine
from ..workloads import operators
from ..workloads.dtypes import TYPES

AUTOMATIC = "numba"  # This name stands for our kernels on the GPU if one works, and otherwise on the CPU.
NUMBA_LIBRARIES = ("numba", "llvmlite")
# Snapshots that list no layers are taken to have these, so never edit them: write `(*FIRST_LAYERS, "new")`.
FIRST_LAYERS: tuple[LayerOp, ...] = (
    *("conv", "fc", "maxpool", "avgpool", "concat", "sum", "mul"),
    *("scale", "constant", "reshape", "sigmoid", "silu", "hardswish", "softmax"),
)
_LAYERS: tuple[LayerOp, ...] = (
    *FIRST_LAYERS,
    *("gelu", "gelu_tanh", "tanh", "slice", "embedding", "linear", "layer_norm", "attention", "matmul"),
)
_OPERATORS = ("gemm", "gemm_bin", "reduce", "conv", "softmax", "layer_norm", "attention")


@dataclass(frozen=True)
class Declaration:
    device: Device
    adapter: str  # a module in this folder
    files: tuple[str, ...]  # patterns for the rest of its code; an edit to any measures the engine again
    libraries: tuple[str, ...]  # The first gives the engine's version.
    ops: tuple[str, ...]
    layers: tuple[LayerOp, ...] = ()
    dtypes: tuple[DType, ...] = ("float32",)
    # It gets a PyTorch module as it is, as an exported ONNX file, or as that file translated into layers.
    takes_modules_as: Literal["module", "export", "layers"] = "module"
    network_passes: tuple[Pass, ...] | None = None  # None stands for those that the workload asks for.
    runs_model_files: bool = False  # It runs an ONNX file itself, whatever layers benchbook has.
    needs: tuple[str, ...] = ()  # the optional distributions without which it cannot run
    if_missing: str = ""  # what a skipped row then says
    compiles_our_cuda: bool = False
    forced_by: tuple[str, str] | None = None  # a variable that picks its kernels, and the library's name

    def hindrances(self, environment: Mapping[str, str]) -> list[Caveat]:
        variable, library = self.forced_by or ("", "")
        detail = f"{variable}={environment.get(variable)} may hold {library} back; unset it"
        return [Caveat(Kind.FORCED_KERNELS, detail)] if environment.get(variable) else []


CPU_DTYPES: tuple[DType, ...] = ("float32", "float64", "float16", "bfloat16")
_FUNCTIONS = "workflow/engines/functions.py"
_TENSORS = "workflow/engines/tensors.py"
_SHARED_BY_DEVICES = ("arguments", "atomic", "cache", "forking", "toom_cook")
_SCHEDULE = tuple(f"kernels/{name}.py" for name in ("gates", "schedule", "steps"))
_KERNELS = (*_SCHEDULE, *(f"kernels/{name}.py" for name in _SHARED_BY_DEVICES))
_CUDA_SEAM = ("arrays", "bindings", "driver", "errors", "launch", "toolchain")
_USERS_CUDA = (
    *(
        f"workflow/engines/{name}.py"
        for name in ("functions", "tensors", "user_cpu", "gpu_libraries", "launching")
    ),
    *(f"kernels/cuda/{name}.py" for name in _CUDA_SEAM),
)
_TORCH = Declaration(
    "cpu",
    "torch_engine",
    ("workflow/engines/torch_*.py", _FUNCTIONS, _TENSORS, "kernels/cache.py", *_SCHEDULE),
    libraries=("torch",),
    ops=(*_OPERATORS, "network", "module"),
    layers=_LAYERS,
    dtypes=CPU_DTYPES,
    needs=("torch",),
    if_missing="PyTorch is not installed; install benchbook's extra torch",
)
_CUDA_PEERS = ("nvidia-cublas", "nvidia-cudnn-cu13", "nvidia-cublas-cu12", "nvidia-cudnn-cu12")
_TORCH_CUDA = replace(
    _TORCH,
    device="cuda",
    files=(*_TORCH.files, "workflow/engines/user_cuda.py", *_USERS_CUDA),  # A module is run as a user's is.
    libraries=("torch", *_CUDA_PEERS),
    dtypes=tuple(TYPES),
)
_ONNX_RUNTIME = Declaration(
    "cpu",
    "onnxruntime_cpu",
    ("workflow/engines/onnx_*.py", "workflow/workloads/onnx/file.py", "workflow/workloads/onnx/signature.py"),
    libraries=("onnxruntime", "onnx"),
    ops=("network", "module"),
    layers=_LAYERS,
    takes_modules_as="export",
    network_passes=("fw",),
    runs_model_files=True,
    needs=("onnxruntime", "onnx"),
    if_missing="ONNX Runtime is not installed; install benchbook's extra onnx",
)

BUILT_IN = {
    "numba-cpu": Declaration(
        "cpu",
        "numba_cpu",
        (*_KERNELS, "kernels/cpu/**/*.py"),
        libraries=NUMBA_LIBRARIES,
        ops=(*_OPERATORS, "network", "module"),
        layers=_LAYERS,
        takes_modules_as="layers",
    ),
    "numba-cuda": Declaration(
        "cuda",
        "numba_cuda",
        (*_KERNELS, "kernels/cuda/**/*.py"),
        libraries=(*toolchain.PACKAGES, *toolchain.COMPILER_WHEELS),
        ops=(*_OPERATORS, "network", "module"),
        layers=_LAYERS,
        takes_modules_as="layers",
        compiles_our_cuda=True,
    ),
    "torch-cpu": _TORCH,
    "torch-cuda": _TORCH_CUDA,
    "torch-compile-cpu": replace(_TORCH, adapter="torch_compiled"),
    "torch-compile-cuda": replace(
        _TORCH_CUDA, adapter="torch_compiled", libraries=(*_TORCH_CUDA.libraries, "triton")
    ),
    "onnxruntime-cpu": _ONNX_RUNTIME,
    "openvino-cpu": replace(
        _ONNX_RUNTIME,
        adapter="openvino_cpu",
        libraries=("openvino", "onnx"),
        needs=("openvino", "onnx"),
        if_missing="OpenVINO is not installed; install benchbook's extra openvino",
    ),
    "numpy": Declaration(
        "cpu",
        "numpy_engine",
        (_FUNCTIONS,),
        libraries=("numpy",),
        ops=("gemm", "gemm_bin", "reduce", "softmax", "layer_norm", "attention", "file"),
        dtypes=CPU_DTYPES,
        forced_by=("OPENBLAS_CORETYPE", "NumPy"),
    ),
}
_USERS_OPS = (*operators.NAMES, "file", "module")
USERS = {
    "cpu": Declaration("cpu", "user_cpu", (_FUNCTIONS, _TENSORS), (), _USERS_OPS, dtypes=tuple(TYPES)),
    "cuda": Declaration(
        "cuda", "user_cuda", _USERS_CUDA, toolchain.PACKAGES, _USERS_OPS, dtypes=tuple(TYPES)
    ),
}


def declaration_of(engine: Engine) -> Declaration:
    return BUILT_IN.get(engine.name) or USERS[engine.device]
