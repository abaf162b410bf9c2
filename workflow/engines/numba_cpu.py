"""The `numba-cpu` engine, which runs every problem on the kernels of `kernels.cpu`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...kernels.cpu import operators
from ...kernels.cpu.conv.convolution import LAYOUT
from ...kernels.cpu.matmul.binary import pack_flags
from ...kernels.cpu.network.executor import Executor
from ...kernels.cpu.runtime.compile_ahead import compile_missing
from ...kernels.cpu.runtime.machine import machine
from ...kernels.cpu.runtime.plan import Plan, allowed_threads
from ...kernels.cpu.simd import target
from ...kernels.problems import GemmBin, Network, Pass, Problem
from .interface import Arrays, Program, Setup, Unsupported, looped


def _target() -> dict[str, str]:
    tile = f"{target.TILE_ROWS}x{target.TILE_COLUMNS}"
    return {"vector": f"{target.LANES} floats", "tile": tile, "machine model": str(machine())}


def prepare(problem: Problem, setup: Setup) -> Program:
    if setup.threads > allowed_threads():
        raise Unsupported(f"{setup.threads} threads were asked for, but numba's pool has {allowed_threads()}")
    match problem.op:
        case "network":
            return _NetworkProgram(problem, setup)
        case "gemm_bin":
            return _BinaryProgram(problem, setup)
        case "gemm":
            return _OperatorProgram(operators.gemm_operator(problem, setup.threads), setup)
        case "reduce":
            return _OperatorProgram(operators.reduce_operator(problem, setup.threads), setup)
        case "softmax":
            return _OperatorProgram(operators.softmax_operator(problem, setup.threads), setup)
        case "layer_norm":
            return _OperatorProgram(operators.layer_norm_operator(problem, setup.threads), setup)
        case "attention":
            return _OperatorProgram(operators.attention_operator(problem, setup.threads), setup)
        case "conv":
            return _OperatorProgram(operators.conv_operator(problem, setup.threads, setup.passes), setup)
    raise Unsupported(f"this engine has no kernel for the operator {problem.op}")


def compile_ahead(problem: Problem, setup: Setup, cores: int) -> None:
    compile_missing(partial(prepare, problem, setup), cores)


class _OperatorProgram:
    def __init__(self, operator: operators.Operator, setup: Setup) -> None:
        self._operator = operator
        self._plans = {name: Plan(operator.stages[name], setup.threads) for name in setup.passes}

    def load(self, inputs: Arrays) -> None:
        for name, array in self._operator.inputs.items():
            if name in inputs:
                array[...] = inputs[name]

    def runner(self, name: Pass, calls: int) -> Callable[[], object]:
        return looped(self._plans[name].run, calls)

    def poison(self) -> None:
        for array in self._operator.outputs.values():
            array.fill(np.nan)

    def read(self, name: str) -> NDArray[Any]:
        return (self._operator.inputs | self._operator.outputs)[name]

    def algorithms(self) -> dict[str, str]:
        return _target() | self._operator.algorithms

    def layer_times(self, name: Pass) -> dict[str, float]:
        return {}


class _BinaryProgram(_OperatorProgram):
    """Runs `gemm_bin`. It packs the flags to bits as they are loaded, so that packing is not timed."""

    def __init__(self, problem: GemmBin, setup: Setup) -> None:
        self._flags = np.zeros((problem.m, problem.k), np.uint8)
        self._bits = pack_flags(self._flags)
        super().__init__(operators.gemm_bin_operator(problem, setup.threads, self._bits), setup)

    def load(self, inputs: Arrays) -> None:
        super().load(inputs)
        if "flags" in inputs:
            self._flags[...] = inputs["flags"]
            self._bits[...] = pack_flags(self._flags)

    def read(self, name: str) -> NDArray[Any]:
        return self._flags if name == "flags" else super().read(name)


class _NetworkProgram:
    def __init__(self, network: Network, setup: Setup) -> None:
        self._executor = Executor(network, setup.threads, setup.passes, keep_weights=False)
        self._results = {each.name: each for each in network.results}

    def load(self, inputs: Arrays) -> None:
        for name, array in inputs.items():
            if name == "labels":
                self._executor.labels = array
            elif name == "step_size":
                self._executor.step_size = float(array)
            else:
                self._executor.load(name, array)

    def runner(self, name: Pass, calls: int) -> Callable[[], object]:
        return looped(partial(self._executor.run, name), calls)

    def poison(self) -> None:
        self._executor.poison()

    def read(self, name: str) -> NDArray[Any]:
        if name == "labels":
            return self._executor.labels
        if name == "step_size":
            return np.array(self._executor.step_size, np.float32)
        result = self._results.get(name)
        return self._executor.result(result) if result else self._executor.arrays[name]

    def algorithms(self) -> dict[str, str]:
        return _target() | {"layout": LAYOUT} | self._executor.algorithms()

    def layer_times(self, name: Pass) -> dict[str, float]:
        return self._executor.layer_times(name)
