"""ONNX Runtime as a peer for a forward pass, at its best: every graph optimisation, fixed shapes, weights
that it may pack, and inputs and outputs bound once.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from onnx import ModelProto

from ...kernels.problems import Problem
from .interface import Arrays, Program, Setup, Unsupported
from .onnx_programs import prepare_with

# Official builds send telemetry unless this is set before they start, as the package's Privacy.md says.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as errors

_REFUSALS = (
    errors.Fail,
    errors.InvalidArgument,
    errors.InvalidGraph,
    errors.NotImplemented,
    errors.RuntimeException,
)


def prepare(problem: Problem, setup: Setup) -> Program:
    return prepare_with(_Session, problem, setup)


class _Session:
    def __init__(self, model: ModelProto | Path, threads: int, weights: Arrays) -> None:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
        self._weights = [onnxruntime.OrtValue.ortvalue_from_numpy(each) for each in weights.values()]
        if weights:
            options.add_external_initializers(list(weights), self._weights)
        source = str(model) if isinstance(model, Path) else model.SerializeToString()
        with _refusing():
            self._session = onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
        self._results: list[Any] = []
        self.choices = {"optimisation": "all"}

    def run(self, inputs: Arrays) -> list[Any]:
        with _refusing():
            return list(self._session.run(None, dict(inputs)))

    def bind(self, inputs: Arrays, outputs: Sequence[NDArray[Any]] | None) -> Callable[[], object]:
        if outputs is None:  # A binding would keep the first call's outputs, whose shapes may not last.
            return partial(self._run_unbound, dict(inputs))
        binding, names = self._session.io_binding(), [each.name for each in self._session.get_outputs()]
        named = dict(zip(names, outputs, strict=True))
        for bind, arrays in ((binding.bind_input, inputs), (binding.bind_output, named)):
            for name, array in arrays.items():
                bind(name, "cpu", 0, array.dtype.type, array.shape, array.ctypes.data)
        return partial(self._session.run_with_iobinding, binding)

    def output(self, index: int) -> Any:
        return self._results[index]

    def _run_unbound(self, inputs: Arrays) -> None:
        self._results = self._session.run(None, inputs)


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except _REFUSALS as error:
        raise Unsupported(f"ONNX Runtime refuses the model: {' '.join(str(error).split())}") from None
