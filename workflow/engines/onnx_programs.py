"""The programs of an engine that runs ONNX graphs. The adapter supplies only a `Session` of its runtime.

A model file runs as its exporter wrote it, so it also checks our reading of it.
"""

import time
from collections.abc import Callable, Sequence
from math import prod
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import onnx
from numpy.typing import NDArray

from ...kernels.problems import DATA, Network, Outline, Pass, Problem, Shape
from ..workloads.onnx.file import open_model
from ..workloads.onnx.signature import (
    as_array,
    exported_batch,
    feeds_of,
    graph_inputs,
    no_other_batch,
    output_keys,
    shapes_follow_values,
)
from .interface import Arrays, Program, Setup, Unsupported, looped
from .onnx_batch import fix_inputs, rebatch
from .onnx_graph import to_onnx

_ALIGNMENT = 64  # the bytes of a cache line, to which both runtimes align their own tensors
_COMPARED_ROWS = 8  # A changed batch is compared with the original model on this many rows.


class Session(Protocol):
    """A compiled model. Making it and `run` raise Unsupported for what the runtime refuses."""

    choices: dict[str, str]  # the settings for a record's `algorithms`

    def __init__(self, model: onnx.ModelProto | Path, threads: int, weights: Arrays) -> None:
        """`weights` has the values of the initializers that a ModelProto marks as external."""

    def run(self, inputs: Arrays) -> list[Any]:
        """Runs once on inputs with the graph's names, and returns copies of the outputs in order."""

    def bind(self, inputs: Arrays, outputs: Sequence[NDArray[Any]] | None) -> Callable[[], object]:
        """Returns a call that works on these very arrays. Without `outputs`, the runtime allocates them."""

    def output(self, index: int) -> Any:
        """Returns an output that the runtime allocated in the last bound call."""


def prepare_with(runtime: type[Session], problem: Problem, setup: Setup) -> Program:
    if setup.passes != ("fw",) or not (problem.op == "network" or problem.op == "module"):
        raise Unsupported("this engine runs only the fw pass of networks and modules")
    if problem.op == "network" and problem.model is None:
        return _DescribedProgram(runtime, setup.threads, problem)
    assert setup.model is not None
    if problem.op == "network":
        return _FileProgram(runtime, setup.threads, problem, setup.model)
    assert problem.outline is not None
    return _ExportProgram(runtime, setup.threads, problem.outline, setup.model)


class _Program:
    """Binds its arrays in the first `load`, since a trial on anything but valid inputs might crash."""

    def __init__(self, runtime: type[Session], threads: int) -> None:
        self._runtime, self._threads = runtime, threads
        self._inputs: dict[str, NDArray[Any]] = {}  # by the harness's names
        self._feed: dict[str, NDArray[Any]] = {}  # views of those, by the graph's names
        self._keys: list[str] = []  # the harness's names for the graph's outputs
        self._outputs: list[NDArray[Any]] | None = None  # None if the runtime allocates them in each call
        self._binds_outputs = True
        self._session: Session
        self._call: Callable[[], object] | None = None
        self.compile_s: float | None = None

    def load(self, inputs: Arrays) -> None:
        self.rewrite(inputs)
        if self._call is None:
            trial = self._first_run()
            if self._binds_outputs and all(
                isinstance(x, np.ndarray) and x.dtype.kind in "fiub" for x in trial
            ):
                self._outputs = [_aligned(each.shape, each.dtype) for each in trial]
            self._call = self._session.bind(self._feed, self._outputs)

    def rewrite(self, inputs: Arrays) -> None:
        for name, array in self._inputs.items():
            if name in inputs:
                array[...] = inputs[name]

    def runner(self, name: Pass, calls: int) -> Callable[[], object]:
        def run() -> None:
            assert self._call, "nothing has been loaded"
            looped(self._call, calls)()

        return run

    def poison(self) -> None:
        """An output that the runtime allocates is new in each call, so it needs no poison."""
        for array in self._outputs or ():
            kind = array.dtype.kind
            array.fill(np.nan if kind == "f" else True if kind == "b" else np.iinfo(array.dtype).max)

    def read(self, name: str) -> NDArray[Any]:
        if name in self._inputs:
            return self._inputs[name]
        index = self._keys.index(name)
        return self._outputs[index] if self._outputs else as_array(self._session.output(index))

    def algorithms(self) -> dict[str, str]:
        return self._session.choices | {
            "shapes": "fixed",
            "binding": "once" if self._outputs else "each call",
        }

    def layer_times(self, name: Pass) -> dict[str, float]:
        """Returns no times, since the optimised graph's nodes are not the network's layers."""
        return {}

    def _compile(self, model: onnx.ModelProto | Path, weights: Arrays) -> None:
        start = time.perf_counter()
        self._session = self._runtime(model, self._threads, weights)
        self.compile_s = self.compile_s or time.perf_counter() - start  # Only the first is part of the setup.

    def _first_run(self) -> list[Any]:
        return self._session.run(self._feed)


class _DescribedProgram(_Program):
    """Runs a network that is given as layers. New weights make a new session, since a session packs them."""

    def __init__(self, runtime: type[Session], threads: int, network: Network) -> None:
        super().__init__(runtime, threads)
        self._network = network
        self._weights: dict[str, NDArray[Any]] = {}
        for each in network.inputs:
            shape = each.sizes(network.batch, network.sequence)
            self._inputs[each.name] = self._feed[each.name] = _aligned(shape, each.dtype)
        self._keys, self._outputs = ["logits"], [_aligned((network.batch, network.classes), np.float32)]
        if not network.inference:
            self._inputs["labels"] = _aligned((network.batch,), np.int32)
            self._feed["labels"] = self._inputs["labels"].reshape(-1, 1)
            self._keys.append("loss")
            self._outputs.append(_aligned((), np.float32))

    def load(self, inputs: Arrays) -> None:
        self.rewrite(inputs)
        given = self._network.parameters.keys() & inputs.keys()
        if self._call and not given:
            return
        if self._call:  # The old session goes first, so that the packed weights are not held twice.
            self._call = None
            del self._session
        self._weights |= {name: np.ascontiguousarray(inputs[name]) for name in given}
        self._compile(to_onnx(self._network), self._weights)
        self._call = self._session.bind(self._feed, self._outputs)


class _ExportProgram(_Program):
    """Runs a PyTorch module's export. The runtime reads the file itself, so the weights have no limit."""

    def __init__(self, runtime: type[Session], threads: int, outline: Outline, path: Path) -> None:
        super().__init__(runtime, threads)
        model = onnx.load(path, load_external_data=False)
        self._inputs = {each.name: _aligned(each.shape, each.dtype) for each in outline.inputs}
        self._feed = {each.name: self._inputs[each.name] for each in graph_inputs(model)}
        self._keys = [each.name for each in outline.outputs]
        self._binds_outputs = _can_bind_outputs(model)
        self._compile(path, {})


class _FileProgram(_Program):
    """Runs a model's file, with the file's own weights."""

    def __init__(self, runtime: type[Session], threads: int, network: Network, path: Path) -> None:
        super().__init__(runtime, threads)
        assert network.model
        model = open_model(path).model
        self._network, self._feeds = network, feeds_of(model, network)
        for each, feed in zip(network.inputs, self._feeds, strict=True):
            self._inputs[feed.key] = _aligned(each.sizes(network.batch, network.sequence), feed.dtype)
            self._feed[feed.name] = self._inputs[feed.key].reshape(feed.shape)
        self._is_flat = bool(network.layers) and not network.outputs
        self._keys = ["logits"] if self._is_flat else output_keys(model, self._inputs)
        self._binds_outputs = _can_bind_outputs(model)
        self._exported = exported_batch(self._feeds) or network.batch
        self._refusal = Unsupported(no_other_batch(model, self._feeds, network.batch))
        self._original: Session | None = None
        fix_inputs(model, self._feeds, self._exported)
        if self._exported == network.batch:
            self._compile(model, {})
            return
        if all(each.batch_axis is None for each in self._feeds):
            raise self._refusal
        self._original = runtime(model, threads, {})
        rebatch(model, self._feeds, self._exported, network.batch)
        try:
            self._compile(model, {})
        except Unsupported:
            raise self._refusal from None

    def read(self, name: str) -> NDArray[Any]:
        values = super().read(name)
        return values.reshape(self._network.batch, -1) if self._is_flat and name != DATA else values

    def _first_run(self) -> list[Any]:
        """A changed batch must give each row the outputs that the original model gives it."""
        original, self._original = self._original, None
        if original is None:
            return super()._first_run()
        try:
            outputs = super()._first_run()
        except Unsupported:
            raise self._refusal from None
        batch = self._network.batch
        for start in range(0, min(batch, _COMPARED_ROWS), self._exported):
            rows = (start + np.arange(self._exported)) % batch
            wanted = original.run(
                {each.name: each.rows(self._inputs[each.key], rows) for each in self._feeds}
            )
            for got, right in zip(map(as_array, outputs), map(as_array, wanted), strict=True):
                if got.shape[:1] != (batch,) or not _is_close(got[rows], right):
                    raise self._refusal
        return outputs


def _can_bind_outputs(model: onnx.ModelProto) -> bool:
    """A runtime writes no bound array for an output that is an input, or that is listed a second time."""
    names = [each.name for each in model.graph.output]
    own = set(names) - {each.name for each in model.graph.input}
    return len(own) == len(names) and not shapes_follow_values(model)


def _is_close(got: NDArray[Any], right: NDArray[Any]) -> bool:
    size = np.abs(right.astype(float)).max(initial=0, where=np.isfinite(right))
    return got.shape == right.shape and np.allclose(got, right, rtol=0, atol=1e-3 * size, equal_nan=True)


def _aligned(shape: Shape, dtype: Any) -> NDArray[Any]:
    size = prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + _ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT
    return np.asarray(memory[start : start + size].view(dtype).reshape(shape))
