"""A network's loss and gradients in float64, straight from its layers."""

from collections.abc import Iterator, Mapping
from math import prod

import numpy as np

from ..problems import DATA, Layer, Network
from .operators import Array, Exact, conv2d, conv2d_backward, padded, taps, unpadded

# float32 activations stray by up to a few 1e-6 of a layer's RMS, Winograd's by some 1e-5. A ReLU or a
# max-pool that is decided by less than this may go the other way in a correct engine.
CLOSE_CALL = 1e-4


class Evaluation:
    """Runs the forward pass when made; `gradients` then runs the backward pass.

    `shares` is each image's weight in the loss, 1 / batch unless given.
    """

    def __init__(self, network: Network, inputs: Mapping[str, Array], shares: Exact | None = None) -> None:
        self._layers = network.layers
        self._inputs = inputs
        self._values = {DATA: np.asarray(inputs[DATA], np.float64)}
        self._close_calls: set[str] = set()
        #: The gradients yielded so far that depend on a close call, and so may differ by more than rounding.
        self.fragile: set[str] = set()
        for layer in self._layers:
            y = self._forward(layer, [self._values[name] for name in layer.inputs])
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
        yield DATA, pending[DATA]

    def _note_close_calls(self, layer: Layer, margins: Exact, values: Exact) -> None:
        if np.any((margins > 0) & (margins < CLOSE_CALL * np.linalg.norm(values) / np.sqrt(values.size))):
            self._close_calls.add(layer.name)

    def _forward(self, layer: Layer, xs: list[Exact]) -> Exact:
        x = xs[0]
        parameters = [self._inputs[name] for name in layer.parameters]
        match layer.op:
            case "conv":
                return conv2d(x, parameters[0], parameters[1], layer.window, layer.groups)
            case "fc":
                return np.asarray(x.reshape(len(x), -1) @ parameters[0].astype(np.float64).T + parameters[1])
            case "maxpool":
                view = taps(padded(x, layer.window, -np.inf), layer.window)
                y: Exact = view.max(axis=(2, 3))
                for r, s in np.ndindex(layer.window.kernel):
                    if layer.name not in self._close_calls:
                        self._note_close_calls(layer, y - view[:, :, r, s], y)
                return y
            case "avgpool":
                return np.asarray(taps(padded(x, layer.window), layer.window).mean(axis=(2, 3)))
            case "concat":
                return np.concatenate(xs, axis=1)
            case "sum":
                return np.asarray(np.sum(xs, axis=0))

    def _backward(self, layer: Layer, dy: Exact) -> tuple[list[Exact], list[Exact]]:
        """The gradients of the layer's inputs, and of its parameters."""
        x = self._values[layer.inputs[0]]
        parameters = [self._inputs[name] for name in layer.parameters]
        match layer.op:
            case "conv":
                dx, dw, dbias = conv2d_backward(x, parameters[0], dy, layer.window, layer.groups)
                return [dx], [dw, dbias]
            case "fc":
                dx = (dy @ parameters[0].astype(np.float64)).reshape(x.shape)
                return [dx], [dy.T @ x.reshape(len(x), -1), dy.sum(axis=0)]
            case "maxpool" | "avgpool":
                return [_pool_backward(layer, x, self._values[layer.name], dy)], []
            case "concat":
                ends = np.cumsum([self._values[name].shape[1] for name in layer.inputs])
                return np.split(dy, ends[:-1], axis=1), []
            case "sum":
                return [dy] * len(layer.inputs), []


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
