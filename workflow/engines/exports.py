"""Runs a user's PyTorch module on an engine that takes an ONNX file or benchbook's own layers."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...kernels.problems import Gemm, Outline, Pass, Problem
from ..base.errors import InputError, Unfit
from ..workloads.files.definition import UserDefinition
from ..workloads.files.module import ModuleOracle
from ..workloads.onnx.definition import no_layer_for
from ..workloads.onnx.file import open_model
from ..workloads.onnx.reader import read_model, read_weights
from ..workloads.onnx.signature import graph_inputs
from ..workloads.streams import Streams
from .interface import Arrays, Program, Setup

Prepare = Callable[[Problem, Setup], Program]


def export(definition: UserDefinition, folder: Path) -> Path:
    """Returns the module's ONNX file in `folder`, which the first engine to need it writes."""
    path, done = folder / "module.onnx", folder / "done"
    if not done.exists():
        oracle = definition.oracle
        assert isinstance(oracle, ModuleOracle)
        folder.mkdir(exist_ok=True)
        arguments = definition.arguments(definition.drawn(Streams(definition.seed), ("fw",)))
        try:
            oracle.export(arguments, [each.name for each in definition.outline.outputs], path)
        except RuntimeError as error:
            raise Unfit(f"PyTorch cannot export the module to ONNX: {_first_cause(error)}") from None
        done.touch()
    return path


def on_our_kernels(outline: Outline, path: Path, prepare: Prepare, setup: Setup) -> Program:
    """Runs the export as a matrix product if it is just that, and otherwise as a network."""
    output = outline.outputs[0]
    if product := _as_product(outline, path):
        problem, operands = product
        return _Renamed(prepare(problem, setup), operands | {output.name: _Place("c", output.shape)}, outline)
    try:
        network = read_model(path).problem
    except InputError as error:
        raise Unfit(f"benchbook's layers cannot run the module: {str(error).partition(': ')[2]}") from None
    assert network.op == "network" and network.model
    if network.model.lacking:
        raise Unfit(no_layer_for(network.model))
    shapes = {each.name: each.shape for each in outline.inputs}
    names = [each.name for each in graph_inputs(open_model(path).model)]
    network = replace(network, batch=shapes[names[0]][0])
    feeds = zip(names, network.feeds.items(), strict=True)
    places = {name: _Place(key, (network.batch, *shape)) for name, (key, shape) in feeds}
    for each, result in zip(outline.outputs, network.results, strict=True):
        places[each.name] = _Place(result.name, each.shape)
    return _Renamed(prepare(network, setup), places, outline, read_weights(network, path))


@dataclass(frozen=True)
class _Place:
    """The name and shape under which an engine knows one of the module's arrays."""

    name: str
    shape: tuple[int, ...]
    is_transposed: bool = False


class _Renamed:
    def __init__(
        self, program: Program, places: Mapping[str, _Place], outline: Outline, weights: Arrays | None = None
    ) -> None:
        self._program, self._places, self._weights = program, places, dict(weights or {})
        self._shapes = {each.name: each.shape for each in (*outline.inputs, *outline.outputs)}
        self._unused: dict[str, NDArray[Any]] = {}  # the inputs that the export does not read
        self.poison, self.algorithms = program.poison, program.algorithms

    def load(self, inputs: Arrays) -> None:
        placed, self._weights = self._weights, {}
        for name, values in inputs.items():
            if place := self._places.get(name):
                placed[place.name] = values.T if place.is_transposed else values.reshape(place.shape)
            else:
                self._unused[name] = values
        self._program.load(placed)

    def runner(self, name: Pass, calls: int) -> Callable[[], object]:
        return self._program.runner(name, calls)

    def read(self, name: str) -> NDArray[Any]:
        if not (place := self._places.get(name)):
            return self._unused[name]
        values = np.asarray(self._program.read(place.name))
        return values.T if place.is_transposed else values.reshape(self._shapes[name])

    def layer_times(self, name: Pass) -> dict[str, float]:
        return {}


def _as_product(outline: Outline, path: Path) -> tuple[Gemm, dict[str, _Place]] | None:
    """Recognises the product of two input matrices, either of which may be transposed first."""
    nodes = open_model(path).model.graph.node
    if not nodes or len(outline.outputs) > 1:
        return None
    *before, last = nodes
    shapes = {each.name: each.shape for each in outline.inputs if each.dtype == "float32"}
    turned = {
        node.output[0]: node.input[0]
        for node in before
        if node.op_type == "Transpose" and all(list(each.ints) == [1, 0] for each in node.attribute)
    }
    if last.op_type not in ("MatMul", "Gemm") or len(turned) != len(before):
        return None
    names = [turned.get(each, each) for each in last.input]
    options = {each.name: each.i or each.f for each in last.attribute}
    if (
        len(set(names)) != 2
        or options.get("alpha", 1) != 1
        or any(len(shapes.get(each, ())) != 2 for each in names)
    ):
        return None
    flips = [
        (each in turned) != bool(options.get(key))
        for each, key in zip(last.input, ("transA", "transB"), strict=True)
    ]
    a, b = (shapes[name][::-1] if flip else shapes[name] for name, flip in zip(names, flips, strict=True))
    places = {names[0]: _Place("a", a, flips[0]), names[1]: _Place("b", b, flips[1])}
    return Gemm(a[0], b[1], a[1], flips[0], flips[1]), places


def _first_cause(error: BaseException) -> str:
    """The exporter wraps the error that names the operator in pages of advice."""
    while error.__cause__:
        error = error.__cause__
    return re.sub(r"\x1b\[[\d;]*m", "", str(error)).strip().partition("\n")[0][:300]
