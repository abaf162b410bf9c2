"""Runs code that takes or returns PyTorch's tensors: a user's functions, or a module.

PyTorch is imported only where a tensor is made, so an engine that uses none does without it.
"""

import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...kernels.problems import DType, Pass
from .functions import FunctionProgram
from .interface import Setup, Unsupported

_PLAIN_ITERATORS = (tuple.__iter__, list.__iter__)


def is_tensor(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def as_tensor(array: NDArray[Any]) -> Any:
    """Returns a tensor in the array's memory, or in a copy if the array is read-only."""
    torch, array = import_module("torch"), array if array.flags.writeable else array.copy("K")
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def as_array(value: Any) -> NDArray[Any]:
    """Returns an array in the memory of a tensor on the CPU, or of anything else that NumPy can read."""
    if not is_tensor(value):
        return np.asarray(value)
    torch = sys.modules["torch"]
    tensor = torch.Tensor.detach(value)
    if tensor.dtype == torch.bfloat16:
        return np.asarray(tensor.view(torch.int16).numpy().view(import_module("ml_dtypes").bfloat16))
    return np.asarray(tensor.numpy())


def use_gpu(dtype: DType) -> None:
    """Has PyTorch's CUDA libraries compute as precisely as the row's type says, and no less."""
    torch = import_module("torch")
    if not torch.cuda.is_available():
        raise Unsupported(f"PyTorch {torch.__version__} cannot use a GPU here; install its CUDA build")
    if dtype == "tf32" and torch.cuda.get_device_capability() < (8, 0):
        raise Unsupported("this GPU has no tf32, which needs compute capability 8.0")
    matmul = torch.backends.cuda.matmul
    torch.backends.cudnn.allow_tf32 = matmul.allow_tf32 = dtype == "tf32"
    # By default cuBLAS may round partial sums to the narrow type. The limits assume sums in float32.
    matmul.allow_fp16_reduced_precision_reduction = matmul.allow_bf16_reduced_precision_reduction = False


def users_model(engine: object, setup: Setup) -> Any:
    """Makes the `ModelNew` of a user's engine, with the reference's weights."""
    if not callable(kind := getattr(engine, "ModelNew", None)):
        raise Unsupported("this engine defines no ModelNew, so it cannot run a PyTorch module")
    assert setup.module
    return setup.module.build(partial(kind, **setup.params))


class TensorProgram(FunctionProgram):
    """Runs functions that may return tensors. With `takes_tensors` they are given tensors too."""

    def __init__(self, module: Any, setup: Setup, takes_tensors: bool = False) -> None:
        super().__init__(module, setup)
        self._takes_tensors = takes_tensors
        if takes_tensors:
            import_module("torch").set_num_threads(setup.threads)

    def _array(self, name: str, output: Any) -> Any:
        """A subclass of Tensor may put off its work until it is read, so from now on each call reads it."""
        if output is None or self._is_plain(output):
            return output
        self._lazy.add(name)
        if not is_tensor(output):
            return self._forced(output)
        copy = sys.modules["torch"].empty(output.shape, dtype=output.dtype, device=output.device)
        copy.copy_(output)
        return copy

    def _is_plain(self, output: Any) -> bool:
        torch = sys.modules.get("torch")
        return type(output) in ((np.ndarray, torch.Tensor, torch.nn.Parameter) if torch else (np.ndarray,))

    def _put(self, values: NDArray[Any], held: Any) -> Any:
        array = super()._put(values, None if held is None else as_array(held))
        if held is not None:
            return held
        return as_tensor(array) if self._takes_tensors else array

    def _get(self, array: Any) -> NDArray[Any]:
        return as_array(array)


class ModuleProgram(TensorProgram):
    """Calls a PyTorch module without autograd. It times the reference's module and a user's alike."""

    def __init__(self, module: Any, setup: Setup) -> None:
        assert setup.module
        self._model, self._list_outputs = module, setup.module.outputs
        super().__init__(module, setup, takes_tensors=True)

    def runner(self, name: Pass, calls: int) -> Callable[[], object]:
        run, no_grad = super().runner(name, calls), sys.modules["torch"].no_grad

        def without_autograd() -> None:
            with no_grad():
                run()

        return without_autograd

    def _function(self, name: str) -> tuple[Callable[..., Any], bool]:
        return self._model, False

    def _settled(self, name: str, result: Any) -> Any:
        if not _is_plain_nest(result):
            self._lazy.add(name)
        outputs, wanted = self._list_outputs(result), len(self._used[name].outputs)
        if len(outputs) != wanted:
            raise TypeError(
                f"forward must return {wanted} tensor{'s' * (wanted != 1)}, as the reference does, "
                f"but its {type(result).__name__} has {len(outputs)}"
            )
        outputs = [self._array(name, each) for each in outputs]
        return outputs if wanted > 1 else outputs[0]

    def _kept(self) -> list[Any]:
        held = (*self._model.parameters(), *self._model.buffers())
        return [*super()._kept(), *(each for each in held if each.layout == sys.modules["torch"].strided)]


def _is_plain_nest(result: Any) -> bool:
    """Says whether the containers in a result run no code of their own when they are read."""
    if type(result) is dict:
        return all(map(_is_plain_nest, result.values()))
    if getattr(type(result), "__iter__", None) in _PLAIN_ITERATORS:
        return all(map(_is_plain_nest, result))
    return result is None or is_tensor(result)
