"""ONNX Runtime as a peer for a network's fw pass, at its best: every graph optimisation, fixed shapes,
weights that it may pack, and inputs and outputs bound once.

A model file runs as its exporter wrote it, so it also checks our reading of it.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnxruntime.capi import onnxruntime_pybind11_state as errors

from ...kernels.problems import DATA, Network, Pass, Problem
from ..workloads.onnx.file import image_input, input_shape, open_model
from .interface import Arrays, Program, Setup, Unsupported, looped
from .onnx_batch import exported_batch, fix_input, rebatch
from .onnx_graph import to_onnx

_REFUSALS = (errors.Fail, errors.InvalidArgument, errors.InvalidGraph, errors.NotImplemented)
_FAILURES = (*_REFUSALS, errors.RuntimeException)


def prepare(problem: Problem, setup: Setup) -> Program:
    if problem.op != "network" or setup.passes != ("fw",):
        raise Unsupported("this engine runs only the fw pass of networks")
    if problem.model is None:
        return _DescribedProgram(problem, setup.threads)
    assert setup.model is not None
    return _FileProgram(problem, setup.threads, setup.model)


class _Program:
    def __init__(self, network: Network, threads: int) -> None:
        self._network, self._threads = network, threads
        self._inputs: dict[str, NDArray[Any]] = {
            DATA: np.zeros((network.batch, *network.input_shape), np.float32)
        }
        self._outputs: dict[str, NDArray[Any]] = {}
        self._session: Any = None
        self._binding: Any = None

    def load(self, inputs: Arrays) -> None:
        for name, array in self._inputs.items():
            if name in inputs:
                array[...] = inputs[name]

    def runner(self, name: Pass, calls: int) -> Callable[[], object]:
        return looped(lambda: self._session.run_with_iobinding(self._binding), calls)

    def poison(self) -> None:
        for array in self._outputs.values():
            array.fill(np.nan)

    def read(self, name: str) -> NDArray[Any]:
        return (self._inputs | self._outputs)[name]

    def algorithms(self) -> dict[str, str]:
        return {"optimisation": "all", "shapes": "fixed", "binding": "once"}

    def layer_times(self, name: Pass) -> dict[str, float]:
        """Returns no times, since the optimised graph's nodes are not the network's layers."""
        return {}

    def _bind(self, inputs: Arrays, outputs: Arrays) -> None:
        """Has the session work on these very arrays, without copying them."""
        self._binding = self._session.io_binding()
        for bind, arrays in ((self._binding.bind_input, inputs), (self._binding.bind_output, outputs)):
            for name, array in arrays.items():
                bind(name, "cpu", 0, array.dtype.type, array.shape, array.ctypes.data)


class _DescribedProgram(_Program):
    """Runs a network that is given as layers. New weights make a new session, since a session packs them."""

    def __init__(self, network: Network, threads: int) -> None:
        super().__init__(network, threads)
        self._weights: dict[str, Any] = {}
        self._outputs["logits"] = np.empty((network.batch, network.classes), np.float32)
        if not network.inference:
            self._inputs["labels"] = np.zeros(network.batch, np.int32)
            self._outputs["loss"] = np.empty((), np.float32)

    def load(self, inputs: Arrays) -> None:
        super().load(inputs)
        given = self._network.parameters.keys() & inputs.keys()
        if self._session and not given:
            return
        self._session = self._binding = None
        for name in given:
            self._weights[name] = onnxruntime.OrtValue.ortvalue_from_numpy(np.ascontiguousarray(inputs[name]))
        self._session = _session(to_onnx(self._network), self._threads, self._weights)
        columns = {name: array[:, None] for name, array in self._inputs.items() if name == "labels"}
        self._bind(self._inputs | columns, self._outputs)


class _FileProgram(_Program):
    """Runs a model's file, with the file's own weights."""

    def __init__(self, network: Network, threads: int, path: Path) -> None:
        super().__init__(network, threads)
        model = open_model(path).model
        name, exported = image_input(model).name, exported_batch(model)
        image = input_shape(model, network.input_shape)[1:]
        fix_input(model, (exported or network.batch, *image))
        self._data = self._inputs[DATA].reshape(network.batch, *image)
        if exported is None or exported == network.batch:
            self._session = _session(model, threads)
        else:
            self._session = self._rebatched(model, name, exported)
        outputs = [each.name for each in self._session.get_outputs()]
        if network.layers:
            self._outputs["logits"] = np.empty((network.batch, network.classes), np.float32)
            shape = self._session.run(None, {name: self._data})[0].shape
            self._bind({name: self._data}, {outputs[0]: self._outputs["logits"].reshape(shape)})
        else:  # The outputs' shapes may depend on the data, so they cannot be bound.
            self._feed = {name: self._data}

    def runner(self, name: Pass, calls: int) -> Callable[[], object]:
        if self._binding:
            return super().runner(name, calls)
        return looped(partial(self._session.run, None, self._feed), calls)

    def algorithms(self) -> dict[str, str]:
        return super().algorithms() | ({} if self._binding else {"binding": "each call"})

    def _rebatched(self, model: onnx.ModelProto, name: str, exported: int) -> Any:
        """Returns a session for another batch size than the exported one, if it gives the same outputs."""
        batch = self._network.batch
        images = np.random.default_rng(0).standard_normal((exported, *self._data.shape[1:]), np.float32)
        order = np.arange(batch) % exported
        wanted = _session(model, self._threads).run(None, {name: images})
        rebatch(model, exported, batch)
        try:
            session = _session(model, self._threads)
            if all(map(_repeats, session.run(None, {name: images[order]}), wanted, [order] * len(wanted))):
                return session
        except (Unsupported, *_FAILURES):
            pass
        raise Unsupported(
            f"the model was exported at a fixed batch of {exported}, and does not carry over to {batch}; "
            "export it with a dynamic batch"
        )


def _repeats(got: Any, original: Any, order: NDArray[np.intp]) -> bool:
    if np.ndim(original) == 0 or len(original) <= order.max() or np.shape(got) != original[order].shape:
        return False
    size = np.abs(np.nan_to_num(original.astype(float))).max(initial=0)
    return np.allclose(got, original[order], rtol=0, atol=1e-3 * size, equal_nan=True)


def _session(model: onnx.ModelProto, threads: int, weights: dict[str, Any] | None = None) -> Any:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    if weights:
        options.add_external_initializers(list(weights), list(weights.values()))
    try:
        return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    except _REFUSALS as error:
        raise Unsupported(f"ONNX Runtime refuses the model: {' '.join(str(error).split())}") from None
