"""The numba.cuda kernels as an engine. Data stays on the device, and a run is one CUDA graph."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...kernels.cuda import driver, toolchain
from ...kernels.cuda.compiler import compile_kernel
from ...kernels.cuda.errors import OutOfMemory, TooLarge, Unavailable
from ...kernels.cuda.launch import Pointer
from ...kernels.cuda.plans import Plan, plan_problem
from ...kernels.cuda.runtime import Graph, Memory
from ...kernels.cuda.tuning import compile_missing, tuned
from ...kernels.problems import Pass, Problem
from .interface import Arrays, Program, Setup, Unsupported


def prepare(problem: Problem, setup: Setup) -> Program:
    try:
        gpu = driver.current()
        return CudaProgram(gpu, tuned(gpu, lambda planner: plan_problem(planner, problem, setup.passes)))
    except (Unavailable, OutOfMemory, TooLarge) as error:
        raise Unsupported(str(error)) from None


def compile_ahead(problem: Problem, setup: Setup, cores: int) -> None:
    with suppress(Unavailable, OutOfMemory, TooLarge):  # `prepare` will say why the cell is skipped.
        compile_missing(driver.current(), lambda planner: plan_problem(planner, problem, setup.passes), cores)


class CudaProgram:
    def __init__(self, gpu: driver.Driver, plan: Plan) -> None:
        self._driver, self._plan = gpu, plan
        self._memory = Memory(gpu, plan.buffers)
        self._layer_graphs: dict[Pass, list[tuple[str, Graph]]] = {}
        for pointer, values in plan.tables.items():
            self._memory.upload(pointer, values)

    def load(self, inputs: Arrays) -> None:
        for name, stored in self._plan.inputs.items():
            if name in inputs:
                self._memory.upload(stored.pointer, stored.pack(np.asarray(inputs[name])))

    def runner(self, name: Pass, calls: int) -> Callable[[], object]:
        return Graph(self._memory, self._plan.passes[name], calls)

    def poison(self) -> None:
        """Fills all but the inputs with NaN, so that no run can use what an earlier one left behind."""
        inputs = {stored.pointer.buffer for stored in self._plan.inputs.values()}
        inputs |= {pointer.buffer for pointer in self._plan.tables}
        for name, words in self._plan.buffers.items():
            if name not in inputs:
                self._memory.fill(Pointer(name, words), np.nan)

    def read(self, name: str) -> NDArray[Any]:
        stored = {**self._plan.inputs, **self._plan.outputs}[name]
        return stored.unpack(self._memory.download(stored.pointer, stored.words))

    def algorithms(self) -> dict[str, str]:
        compiled = compile_kernel(self._plan.launches[0].kernel, self._driver.device.capability)
        return {"compiler": toolchain.describe(compiled.ptx), **self._plan.choices}

    def layer_times(self, name: Pass) -> dict[str, float]:
        """Times each layer as a graph of its own, so the times add up to more than the pass.

        They include the gaps between the graphs, and layers that overlap in the pass do not overlap here.
        """
        if name not in self._layer_graphs:
            self._layer_graphs[name] = self._graphs_by_layer(name) if self._driver.real else []
        if not (steps := self._layer_graphs[name]):
            return {}
        measured = self._driver.time([graph.handle for _, graph in steps])
        times: dict[str, float] = defaultdict(float)
        for (layer, _), seconds in zip(steps, measured, strict=True):
            times[layer] += seconds
        return dict(times)

    def _graphs_by_layer(self, name: Pass) -> list[tuple[str, Graph]]:
        groups = groupby(self._plan.passes[name], lambda each: each.layer)
        steps = [(layer, Graph(self._memory, list(launches))) for layer, launches in groups if layer]
        for _, graph in steps:
            graph()  # A graph's first replay also uploads it, so that one is not timed.
        return steps
