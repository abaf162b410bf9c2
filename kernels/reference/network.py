"""A network's output, loss and gradients in float64, straight from its layers."""

from collections.abc import Callable, Iterator, Mapping
from math import inf

from .. import lazy_numpy as np
from ..layers import LAYER_TYPES
from ..layers.interface import Factors
from ..lazy_numpy import Array, Exact
from ..problems import DATA, Layer, Network

# float32 activations stray by up to a few 1e-6 of a layer's RMS, Winograd's by some 1e-5. A ReLU or a
# max-pool that is decided by less than this may go the other way in a correct engine.
CLOSE_CALL = 1e-4


def forward(layer: Layer, xs: list[Exact], inputs: Mapping[str, Array]) -> Exact:
    """Computes a layer's output before its bounds. `inputs` has its parameters."""
    return LAYER_TYPES[layer.op].forward(layer, xs, [inputs[name] for name in layer.parameters])


def outputs(
    network: Network, inputs: Mapping[str, Array], rounded: Callable[[Exact], Exact] = lambda y: y
) -> dict[str, Exact]:
    """Runs the forward pass alone, without the loss. It keeps no other output past its last reader.

    `rounded` is applied to each layer's output, to show what a narrow type does to the result.
    """
    values = {name: np.asarray(inputs[name], np.float64) for name in network.feeds}
    batch, wanted = max(map(len, values.values())), {each.layer for each in network.results}
    last_reader = {name: layer for layer in network.layers for name in layer.inputs if name not in wanted}
    for layer in network.layers:
        y = forward(layer, [values[name] for name in layer.inputs], inputs)
        y = rounded(np.clip(y, *layer.bounds) if layer.bounds != (-inf, inf) else y)
        values = {name: x for name, x in values.items() if last_reader.get(name) is not layer}
        values[layer.name] = np.broadcast_to(y, (batch, *layer.out_shape))
    return {each.name: values[each.layer].reshape(batch, *each.shape) for each in network.results}


def logits(
    network: Network, inputs: Mapping[str, Array], rounded: Callable[[Exact], Exact] = lambda y: y
) -> Exact:
    return outputs(network, inputs, rounded)["logits"]


def log_shares(logits: Exact) -> Exact:
    shifted = logits - logits.max(axis=1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True)))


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
            margins = [np.abs(y)] if layer.relu else LAYER_TYPES[layer.op].margins(layer, xs, y)
            if any(_has_close_call(each, y) for each in margins):
                self._close_calls.add(layer.name)
            self._values[layer.name] = np.maximum(y, 0) if layer.relu else y

        batch = len(self._values[DATA])
        shares = np.full(batch, 1 / batch) if shares is None else shares
        self.logits = self._values[self._layers[-1].name].reshape(batch, -1)
        log_p = log_shares(self.logits)
        truth = np.arange(network.classes) == inputs["labels"][:, None]
        self.loss = float(-log_p[truth] @ shares)
        self._dlogits = (np.exp(log_p) - truth) * shares[:, None]

    def gradients(self) -> Iterator[tuple[str, Exact]]:
        """Yields the gradient of each parameter, one at a time to bound memory, and last that of `data`."""
        for name, each in self.factored_gradients():
            yield name, each.left if each.right is None else each.left @ each.right

    def factored_gradients(self) -> Iterator[tuple[str, Factors]]:
        """Works like `gradients`, but leaves that of a fully connected layer as two thin matrices."""
        last = self._layers[-1].name
        pending = {last: self._dlogits.reshape(self._values[last].shape)}
        for layer in reversed(self._layers):
            dy = pending.pop(layer.name)
            if layer.relu:
                dy = dy * (self._values[layer.name] > 0)
            if layer.name in self._close_calls or layer.name in self.fragile:
                self.fragile.update(layer.inputs, layer.parameters)
            xs = [self._values[name] for name in layer.inputs]
            parameters = [self._inputs[name] for name in layer.parameters]
            dxs, dparameters = LAYER_TYPES[layer.op].backward(layer, xs, parameters, dy)
            for name, dx in zip(layer.inputs, dxs, strict=True):
                pending[name] = pending[name] + dx if name in pending else dx
            yield from zip(layer.parameters, dparameters, strict=True)
        yield DATA, Factors(pending[DATA])


def _has_close_call(margins: Exact, y: Exact) -> bool:
    return bool(np.any((margins > 0) & (margins < CLOSE_CALL * np.linalg.norm(y) / np.sqrt(y.size))))
