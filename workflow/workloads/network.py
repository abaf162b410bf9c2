"""A network's costs, inputs and answers, behind the same interface as an operator's."""

import re
from functools import cached_property, partial

from ...kernels.problems import Layer, Network, Pass, as_channels_last
from .answers import Answers, Reference
from .drawing import drawn_inputs
from .dtypes import FLOAT32
from .interface import Definition, Inputs, are_sizes, elements
from .layers import Graph, LayerEntry, keys_of
from .limits import would_pass
from .network_answers import forward_answers, network_inputs, training_answers, typed_answers
from .network_file import token_inputs
from .streams import Streams
from .workload import passes_of


class NetworkDefinition(Definition[Network]):
    has_shortcuts = True

    def label(self) -> str:
        network = self.problem
        parameters = parameter_count(network)
        sequence = f", sequence {network.sequence}" if network.sequence else ""
        return f"{len(network.layers)} layers, {parameters:,} parameters, batch {network.batch}{sequence}"

    def flops(self) -> int:
        return 2 * self.problem.batch * sum(layer.macs for layer in self.problem.layers)

    def least_bytes(self) -> int:
        network = self.problem
        image = elements(*network.feeds.values(), *(each.shape for each in network.results))
        read = sum(weights_read(layer, network.batch) for layer in network.layers)
        return self.dtype.bytes * (network.batch * image + read)

    def sizes(self) -> dict[str, int]:
        sizes = {
            "the batch size": self.problem.batch,
            "the number of parameters": parameter_count(self.problem),
        }
        return sizes | {"the number of layers": len(self.problem.layers)}

    def is_sound(self, passes: tuple[Pass, ...]) -> bool:
        network = self.problem
        if network.model and (network.model.lacking or network.model.inputs or network.tokens):
            return False
        if network.tokens != token_inputs([each.name for each in network.tokens], network.layers):
            return False
        return passes in (("fw",), passes_of(network)) and not network.outputs and infers_again(network)

    def inputs(self, streams: Streams, passes: tuple[Pass, ...]) -> Inputs:
        return network_inputs(self.problem, streams, self._weights)

    def fresh(self, streams: Streams, passes: tuple[Pass, ...]) -> Inputs:
        drawn = drawn_inputs(self.problem, streams, distinct=self.problem.batch)
        return {name: self.dtype.stored(each) for name, each in drawn.items()}

    def readable(self, inputs: Inputs) -> list[str]:
        """Weights are left out, since an engine may keep them only packed."""
        return list(self.problem.feeds)

    def reference(self, passes: tuple[Pass, ...], seed: int) -> Reference:
        draws = self.answers(passes, seed)
        if len(draws) > 1 and would_pass(draws[0]["logits"], draws[1]["logits"].plain_values):
            cause = "the output barely depends on the input, so a fault in an early layer would not show"
            return Reference(draws, (f"{cause}; use trained weights",))
        return Reference(draws)

    def answers(self, passes: tuple[Pass, ...], seed: int) -> list[Answers]:
        """A network that is trained gets one draw, since its step already changes what it computes."""
        if passes != ("fw",):
            return [self.training_answers(Streams(seed))]
        forward = forward_answers if self.dtype is FLOAT32 else partial(typed_answers, dtype=self.dtype)
        draws = (forward(self.problem, Streams(seed, draw), self._weights) for draw in (0, 1))
        return [{each.name: each for each in answers} for answers in draws]

    def training_answers(self, streams: Streams) -> Answers:
        return {each.name: each for each in training_answers(self.problem, streams)}

    @cached_property
    def _weights(self) -> Inputs | None:
        if not self.problem.model:
            return None
        from .onnx.reader import read_weights  # The package onnx is optional.

        assert self.model, "the task lacks the path of its model"
        return read_weights(self.problem, self.model)


def parameter_count(network: Network) -> int:
    """Counts as papers do: a folded batch normalisation has a scale for each channel, besides the bias."""
    scales = sum(layer.out_shape[0] for layer in network.layers if layer.batchnorm)
    return elements(*network.parameters.values()) + scales


def weights_read(layer: Layer, batch: int) -> int:
    """Counts the parameters that a forward pass reads. An embedding reads only its tokens' rows."""
    weights = elements(*layer.parameters.values())
    return min(weights, batch * elements(layer.out_shape)) if layer.op == "embedding" else weights


def infers_again(network: Network) -> bool:
    """Says whether shape inference gives the network's own layers again. It may raise ValueError."""
    if network.model and not (network.inference and re.fullmatch("[0-9a-f]{64}", network.model.sha256)):
        return False
    ranks = (1, 2, 3) if network.inference else (1, 3)
    if not all(len(shape) in ranks and are_sizes(network.batch, *shape) for shape in network.feeds.values()):
        return False
    graph = Graph(network.feeds, network.inference)
    for layer in network.layers:
        graph.add(_entry(layer))
    if not network.layers or tuple(graph.layers) != network.layers or not graph.ends_in_classes():
        return False
    computed = {layer.name: elements(layer.out_shape) for layer in network.layers if layer.inputs}
    fit = (
        are_sizes(*each.shape) and computed.get(each.layer) == elements(each.shape)
        for each in network.results
    )
    return all(fit) and {*graph.unused()} <= {each.layer for each in network.results}


def _entry(layer: Layer) -> LayerEntry:
    channels = as_channels_last(layer.out_shape)[-1]
    stated = {"out": channels, "shape": layer.out_shape, "inputs": layer.inputs or None}
    fields = vars(layer) | vars(layer.window) | stated
    return LayerEntry.model_validate({key: fields[key] for key in keys_of(layer.op)})
