"""Seeded inputs. Each array has a stream of its own, so none depends on which others were made."""

import os
import zlib
from concurrent.futures import ThreadPoolExecutor
from math import prod, sqrt
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...kernels.problems import Conv, Layer, Network, Problem, Reduce, Shape

STEP_SIZE = 1e-8
# A larger batch repeats these in a seeded order. Engines do the full work, and the reference does not.
DISTINCT_IMAGES = 8
_PIECE, _MOST_THREADS = 1 << 19, 8  # so many floats fill a huge page, and stay in the cache

Inputs = dict[str, NDArray[Any]]


class Streams:
    def __init__(self, seed: int, draw: int = 0) -> None:
        self.seed, self.draw = seed, draw

    def __call__(self, name: str) -> np.random.Generator:
        return np.random.default_rng(self._entropy(name))

    def normal(self, name: str, shape: Shape) -> NDArray[np.float32]:
        return self(name).standard_normal(shape, np.float32)

    def uniform(self, name: str, shape: Shape, std: float) -> NDArray[np.float32]:
        """A large array is filled in pieces on several threads, with the values that one stream gives."""
        values = np.empty(prod(shape), np.float32)

        def fill(start: int) -> None:
            piece, stream = values[start : start + _PIECE], np.random.PCG64(self._entropy(name))
            stream.advance(start // 2)  # each of its steps gives two floats
            np.random.Generator(stream).random(dtype=np.float32, out=piece)
            piece -= 0.5
            piece *= sqrt(12) * std

        if values.size <= _PIECE:
            fill(0)
        else:
            with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
                list(pool.map(fill, range(0, values.size, _PIECE)))
        return values.reshape(shape)

    def _entropy(self, name: str) -> list[int]:
        return [self.seed, self.draw, zlib.crc32(name.encode())]


def make_inputs(
    problem: Problem, seed: int, draw: int = 0, backward: bool = True, weights: Inputs | None = None
) -> Inputs:
    """The arrays that `engines.interface` names. Another `draw` gives other values.

    A network from a model file takes its parameters from `weights`.
    """
    streams = Streams(seed, draw)
    if problem.op == "network":
        return _network_inputs(problem, streams, weights)
    if problem.op == "conv":
        return _conv_inputs(problem, streams, backward)
    if problem.op == "reduce":
        return {"a": _reduce_input(problem, streams)}
    m, n, k = problem.m, problem.n, problem.k
    if problem.op == "gemm_bin":
        return {"flags": streams("flags").integers(0, 2, (m, k), np.uint8), "b": streams.normal("b", (k, n))}
    return {
        "a": streams.normal("a", (k, m)).T if problem.trans_a else streams.normal("a", (m, k)),
        "b": streams.normal("b", (n, k)).T if problem.trans_b else streams.normal("b", (k, n)),
    }


def model_weights(problem: Problem, model: Path | None) -> Inputs | None:
    """None unless the problem is a network from a model file."""
    if problem.op != "network" or not problem.model:
        return None
    from ..models.reader import read_weights  # imports onnx

    assert model, "the task lacks the path of its model"
    return read_weights(problem, model)


def image_sources(batch: int, seed: int) -> NDArray[np.intp]:
    """Which distinct image stands at each place of a batch. The distinct ones come first."""
    sources = Streams(seed)("sources").integers(0, DISTINCT_IMAGES, batch, np.intp)
    sources[:DISTINCT_IMAGES] = np.arange(min(batch, DISTINCT_IMAGES))
    return sources


def _network_inputs(network: Network, streams: Streams, weights: Inputs | None) -> Inputs:
    sources = image_sources(network.batch, streams.seed)
    distinct = min(network.batch, DISTINCT_IMAGES)
    inputs: Inputs = {"data": streams.normal("data", (distinct, *network.input_shape))[sources]}
    if not network.inference:
        inputs["labels"] = streams("labels").integers(0, network.classes, distinct, np.int32)[sources]
        inputs["step_size"] = np.array(STEP_SIZE, np.float32)
    if network.model:
        assert weights is not None, "a model's weights are never made up"
        return inputs | weights
    for layer in network.layers:
        for name, shape in layer.parameters.items():
            inputs[name] = streams.uniform(name, shape, _spread(layer, name, shape))
    return inputs


def _spread(layer: Layer, name: str, shape: Shape) -> float:
    """Weights keep the activations' scale from layer to layer, far from subnormals and overflow."""
    if name.endswith(".bias"):
        return 0.05
    return 1.0 if layer.op == "constant" else sqrt((2 if layer.bounds[0] == 0 else 1) / prod(shape[1:]))


def _conv_inputs(conv: Conv, streams: Streams, backward: bool) -> Inputs:
    inputs: Inputs = {
        "x": streams.normal("x", conv.x_shape),
        "w": streams.uniform("w", conv.w_shape, prod(conv.w_shape[1:]) ** -0.5),
    }
    if conv.bias:
        inputs["bias"] = streams.normal("bias", (conv.k,))
    if backward:
        inputs["dy"] = streams.uniform("dy", conv.y_shape, 1.0)
    return inputs


def _reduce_input(problem: Reduce, streams: Streams) -> NDArray[np.float32]:
    a = streams.normal("a", problem.shape)
    if problem.fn in ("max", "min"):
        # An extreme depends on one element, so put some where kernels slip: at either end of the axis.
        # The second draw lies wholly on the far side of zero, which shows a wrong starting value.
        sign = 1 if problem.fn == "max" else -1
        a.reshape(problem.extents)[::3, streams.draw % 2 - 1, ::3] += 12 * sign
        a -= 20 * sign * (streams.draw % 2)
    return a
