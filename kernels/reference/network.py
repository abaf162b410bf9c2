"""A network's output, loss and gradients in float64, straight from its layers."""

from collections.abc import Iterator, Mapping
from functools import reduce
from math import prod
from typing import NamedTuple

import numpy as np

from ..problems import DATA, Layer, Network
from .layers import forward
from .operators import Array, Exact, conv2d_backward, padded, row_blocks, taps, unpadded

# float32 activations stray by up to a few 1e-6 of a layer's RMS, Winograd's by some 1e-5. A ReLU or a
# max-pool that is decided by less than this may go the other way in a correct engine.
CLOSE_CALL = 1e-4


class Factors(NamedTuple):
    """The array `left @ right`, or `left` alone."""

    left: Exact
    right: Exact | None = None


def logits(network: Network, inputs: Mapping[str, Array]) -> Exact:
    """The forward pass alone, without the loss. It keeps no output past its last reader."""
    values = {DATA: np.asarray(inputs[DATA], np.float64)}
    batch = len(values[DATA])
    last_reader = {name: layer for layer in network.layers for name in layer.inputs}
    for layer in network.layers:
        y = forward(layer, [values[name] for name in layer.inputs], inputs)
        y = np.minimum(np.maximum(y, layer.bounds[0]), layer.bounds[1])
        values = {name: x for name, x in values.items() if last_reader.get(name) is not layer}
        values[layer.name] = np.broadcast_to(y, (batch, *layer.out_shape))
    return values[network.layers[-1].name].reshape(batch, -1)


class Evaluation:
    """Runs the forward pass when made; `gradients` then runs the backward pass.

    `shares` is each image's weight in the loss, 1 / batch unless given.
    """

    def __init__(self, network: Network, inputs: Mapping[str, Array], shares: Exact | None = None) -> None:
        if network.inference:
            raise ValueError("a network for inference has no loss and no gradients")
        self._layers = network.layers
        self._inputs = inputs
        self._values = {DATA: np.asarray(inputs[DATA], np.float64)}
        self._close_calls: set[str] = set()
        #: The gradients yielded so far that depend on a close call, and so may differ by more than rounding.
        self.fragile: set[str] = set()
        for layer in self._layers:
            xs = [self._values[name] for name in layer.inputs]
            y = forward(layer, xs, inputs)
            if layer.op == "maxpool":
                self._note_close_maxima(layer, xs[0], y)
            if layer.relu:
                self._note_close_calls(layer, np.abs(y), y)
                y = np.maximum(y, 0)
            self._values[layer.name] = y

        batch = len(self._values[DATA])
        shares = np.full(batch, 1 / batch) if shares is None else shares
        self.logits = self._values[self._layers[-1].name].reshape(batch, -1)
        shifted = self.logits - self.logits.max(axis=1, keepdims=True)
        log_p = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
        truth = np.arange(network.classes) == inputs["labels"][:, None]
        self.loss = float(-log_p[truth] @ shares)
        self._dlogits = (np.exp(log_p) - truth) * shares[:, None]

    def gradients(self) -> Iterator[tuple[str, Exact]]:
        """The gradient of each parameter, one at a time to bound memory, and last that of `data`."""
        for name, (left, right) in self.factored_gradients():
            yield name, left if right is None else left @ right

    def factored_gradients(self) -> Iterator[tuple[str, Factors]]:
        """As `gradients`, but that of a fully connected layer's weights is left as two thin matrices."""
        last = self._layers[-1].name
        pending = {last: self._dlogits.reshape(self._values[last].shape)}
        for layer in reversed(self._layers):
            dy = pending.pop(layer.name)
            if layer.relu:
                dy = dy * (self._values[layer.name] > 0)
            if layer.name in self._close_calls or layer.name in self.fragile:
                self.fragile.update(layer.inputs, layer.parameters)
            dxs, dparameters = self._backward(layer, dy)
            for name, dx in zip(layer.inputs, dxs, strict=True):
                pending[name] = pending[name] + dx if name in pending else dx
            yield from zip(layer.parameters, dparameters, strict=True)
        yield DATA, Factors(pending[DATA])

    def _note_close_calls(self, layer: Layer, margins: Exact, values: Exact) -> None:
        if np.any((margins > 0) & (margins < CLOSE_CALL * np.linalg.norm(values) / np.sqrt(values.size))):
            self._close_calls.add(layer.name)

    def _note_close_maxima(self, layer: Layer, x: Exact, y: Exact) -> None:
        view = taps(padded(x, layer.window, -np.inf), layer.window)
        for r, s in np.ndindex(layer.window.kernel):
            if layer.name not in self._close_calls:
                self._note_close_calls(layer, y - view[:, :, r, s], y)

    def _backward(self, layer: Layer, dy: Exact) -> tuple[list[Exact], list[Factors]]:
        """The gradients of the layer's inputs, and of its parameters."""
        x = self._values[layer.inputs[0]]
        parameters = [self._inputs[name] for name in layer.parameters]
        match layer.op:
            case "conv":
                dx, dw, dbias = conv2d_backward(x, parameters[0], dy, layer.window, layer.groups)
                return [dx], [Factors(dw), Factors(dbias)]
            case "fc":
                flat = reduce(np.add, (dy[:, rows] @ w for rows, w in row_blocks(parameters[0])))
                return [flat.reshape(x.shape)], [
                    Factors(dy.T, x.reshape(len(x), -1)),
                    Factors(dy.sum(axis=0)),
                ]
            case "maxpool" | "avgpool":
                return [_pool_backward(layer, x, self._values[layer.name], dy)], []
            case "concat":
                ends = np.cumsum([self._values[name].shape[1] for name in layer.inputs])
                return np.split(dy, ends[:-1], axis=1), []
            case "sum":
                return [dy] * len(layer.inputs), []
            case _:
                raise ValueError(f"{layer.op} has no backward pass")


def _pool_backward(layer: Layer, x: Exact, y: Exact, dy: Exact) -> Exact:
    window = layer.window
    dx = padded(np.zeros(x.shape), window)
    sources, targets = taps(padded(x, window, -np.inf), window), taps(dx, window)
    unclaimed = np.ones(y.shape, bool)
    for r, s in np.ndindex(window.kernel):
        if layer.op == "avgpool":
            targets[:, :, r, s] += dy / prod(window.kernel)
        else:
            wins = unclaimed & (sources[:, :, r, s] == y)
            unclaimed &= ~wins
            targets[:, :, r, s] += dy * wins
    return unpadded(dx, window)
