"""OpenVINO as a peer for a forward pass, at its best in float32: tuned for latency, with fixed shapes, and
with inputs and outputs bound once.
"""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, TensorProto

from ...kernels.problems import Problem
from .interface import Arrays, Program, Setup, Unsupported
from .onnx_programs import prepare_with

# `import openvino` also imports its model converter, which then writes an ID under the user's home and
# reports the import to a web service. The package does without the converter if that cannot be imported, and
# Python refuses to import a name that stands for None. The runtime reads ONNX by itself.
for _name in ("openvino.tools.ovc", "openvino_telemetry"):
    sys.modules.setdefault(_name, None)  # type: ignore[arg-type]
openvino = import_module("openvino")

# By default OpenVINO computes in bfloat16 or float16 where the CPU has them, quantises the activations of
# compressed weights, and keeps past keys and values in 8 bits.
_IN_FLOAT32 = {
    "INFERENCE_PRECISION_HINT": openvino.Type.f32,
    "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,
    **dict.fromkeys(
        ("KV_CACHE_PRECISION", "KEY_CACHE_PRECISION", "VALUE_CACHE_PRECISION"), openvino.Type.f32
    ),
}
_FOR_LATENCY = {
    "PERFORMANCE_HINT": "LATENCY",
    "NUM_STREAMS": "1",
    "ENABLE_CPU_PINNING": False,  # The platform decides which CPUs a worker has.
    "ENABLE_HYPER_THREADING": True,  # Without it, a row could have no more threads than there are cores.
}
_SOURCE_LINES = re.compile(r"(Exception from|Check '.*?' failed at) \S+:\d+:")


def prepare(problem: Problem, setup: Setup) -> Program:
    return prepare_with(_Session, problem, setup)


@cache
def _core() -> Any:
    """A process has one core, and keeps it.

    Each core sets a stack for signal handlers, and puts the earlier one back when it is dropped. If two are
    dropped in the order in which they were made, that leaves a freed stack, and the next signal is fatal.
    """
    return openvino.Core()


class _Session:
    def __init__(self, model: ModelProto | Path, threads: int, weights: Arrays) -> None:
        core = _core()
        known = core.get_property("CPU", "SUPPORTED_PROPERTIES")
        required = {key: value for key, value in _IN_FLOAT32.items() if key in known}
        required["INFERENCE_NUM_THREADS"] = threads
        with _refusing():
            read = core.read_model(str(model) if isinstance(model, Path) else _serialised(model, weights))
            self._compiled = core.compile_model(read, "CPU", _FOR_LATENCY | required)
            self._request = self._compiled.create_infer_request()
        for key, value in required.items():
            if (reported := self._compiled.get_property(key)) != value:
                raise Unsupported(f"OpenVINO would run with {key} at {reported}, but this row needs {value}")
        self.choices = {"hint": "latency", "precision": "float32"}

    def run(self, inputs: Arrays) -> list[Any]:
        with _refusing():
            self.bind({name: each.copy() for name, each in inputs.items()}, None)()
        return [np.array(self.output(index)) for index in range(len(self._compiled.outputs))]

    def bind(self, inputs: Arrays, outputs: Sequence[NDArray[Any]] | None) -> Callable[[], object]:
        self._arrays = inputs, outputs  # A tensor does not keep the array that it shares alive.
        for index, port in enumerate(self._compiled.inputs):  # An input that no node reads has no port.
            (name,) = inputs.keys() & {*port.get_names(), port.get_node().get_friendly_name()}
            self._request.set_input_tensor(index, _shared(inputs[name]))
        for index, array in enumerate(outputs or ()):
            self._request.set_output_tensor(index, _shared(array))
        return partial(self._request.infer, share_outputs=True)

    def output(self, index: int) -> Any:
        tensor = self._request.get_output_tensor(index)
        return tensor.str_data if tensor.element_type == openvino.Type.string else tensor.data


def _shared(array: NDArray[Any]) -> Any:
    return openvino.Tensor(array, shared_memory=True)


def _serialised(model: ModelProto, weights: Arrays) -> bytes:
    for tensor in model.graph.initializer:
        if tensor.name in weights:
            tensor.raw_data, tensor.data_location = weights[tensor.name].tobytes(), TensorProto.DEFAULT
            del tensor.external_data[:]
    return model.SerializeToString()


@contextmanager
def _refusing() -> Iterator[None]:
    frontend = openvino.frontend
    failures = (frontend.GeneralFailure, frontend.OpConversionFailure, frontend.OpValidationFailure)
    try:
        yield
    except (RuntimeError, frontend.NotImplementedFailure, *failures) as error:
        cause = " ".join(_SOURCE_LINES.sub("", str(error)).split())
        raise Unsupported(f"OpenVINO refuses the model: {cause[:1000]}") from None
