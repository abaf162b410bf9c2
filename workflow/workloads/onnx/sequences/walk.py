"""Walks a transformer's graph at one sequence length, and turns it into a network with named outputs."""

from dataclasses import replace
from functools import cache, partial
from typing import Any, cast

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto

from .....kernels.problems import ModelInput, Network, Result
from ...network_file import MAX_LAYERS, RESERVED_NAMES
from ..builder import NO_MARGINS, Lacking, Value
from ..folding import Weights, fold
from ..node import Node
from ..signature import Feed, exported_batch, feeds_of, output_keys
from ..translation import Unknown, Walk, inlined, operator_name
from .attention import attention, with_padding
from .builder import SequenceBuilder
from .operators import TRANSLATORS
from .patterns import Pending, curve, forced, layer_norm
from .probes import Probed, lookup, probed_input, samples_of
from .views import View

_OPEN_BATCH = 2  # An open batch is given this size, so that an operator which mixes images shows.
_ONLY_IN_PATTERNS = ("Attention", "Erf", "IsNaN", "Pow", "Sqrt", "Where")


class _Blamed(Exception):
    """An earlier node cannot be translated, and is already listed."""


def translated(model: ModelProto, network: Network) -> tuple[Network, Weights]:
    """Returns the network with layers and their weights, or else without any and with what it lacks."""
    assert network.model
    feeds = feeds_of(model := inlined(model), network)
    walk = _SequenceWalk(model, network, feeds)
    results = walk.results(output_keys(model, [each.key for each in feeds]))
    if not walk.lacking:
        layers, weights, names = fold(
            walk.builder.graph.layers, walk.builder.weights, [each.layer for each in results]
        )
        if len(layers) > MAX_LAYERS:
            walk.lack(f"a network of over {MAX_LAYERS} layers")
        if not all(np.isfinite(each).all() for each in weights.values()):
            walk.lack("weights that are NaN or infinite")
    file = replace(network.model, lacking=tuple(walk.lacking), nodes=tuple(walk.lacking.values()))
    if walk.lacking:
        return replace(network, layers=(), outputs=(), model=file), {}
    outputs = tuple(replace(each, layer=name) for each, name in zip(results, names, strict=True))
    return replace(network, layers=layers, outputs=outputs, model=file), weights


class _SequenceWalk(Walk):
    builder: SequenceBuilder

    def __init__(self, model: ModelProto, network: Network, feeds: list[Feed]) -> None:
        super().__init__(model, SequenceBuilder(network.feeds, exported_batch(feeds) or _OPEN_BATCH))
        for feed, described in zip(feeds, network.inputs, strict=True):
            self.values[feed.name] = self._input(feed, described)

    def results(self, keys: list[str]) -> list[Result]:
        found, b = [], self.builder
        for key, output in zip(keys, self.outputs(), strict=False):
            b.label = key
            try:
                if not isinstance(output, Unknown):
                    with np.errstate(all="ignore"):  # Weights that are not finite are found later.
                        found.append(self._result(key, output))
            except (Lacking, ValueError) as how:
                self.lack(f"the output {key!r}, {how}")
            except _Blamed:
                continue
        return found

    def _result(self, key: str, output: Any) -> Result:
        b = self.builder
        if not isinstance(output, Value | Pending):
            raise Lacking("which no layer computes")
        if key in RESERVED_NAMES and key != "logits":
            raise Lacking("whose name is reserved")
        if output.shape[:1] != b.batch:
            raise Lacking("whose first axis is not the batch")
        layer = b.ordered(forced(b, output)).layer
        is_input = all(each.name != layer for each in b.graph.layers)
        return Result(key, b.add("sum", [layer]) if is_input else layer, output.shape[1:])

    def _input(self, feed: Feed, described: ModelInput) -> View | Probed | Unknown:
        shape = feed.shape_at(self.builder.images)
        if feed.batch_axis != 0 or not 1 <= len(self.builder.graph.shapes[feed.key]) <= 3:
            self.lack(f"the input {feed.name!r}, which is not a batch of tokens, sequences or images")
        elif feed.key in RESERVED_NAMES:
            self.lack(f"the input {feed.name!r}, whose name is reserved")
        else:
            return (
                View.of(feed.key, shape) if described.values == "normal" else probed_input(described, shape)
            )
        return Unknown.TENSOR

    def visit(self, node: NodeProto, label: str) -> None:
        """Nothing here refuses a file, since the peers may still be able to run it."""
        try:
            super().visit(node, label)
        except (ValueError, _Blamed) as error:
            if isinstance(error, ValueError):
                self.lack(
                    f"{operator_name(node)} at these sizes ({str(error).partition('): ')[2] or error})", label
                )
            self.values |= dict.fromkeys(node.output, Unknown.TENSOR)

    def knows(self, op: str, inputs: list[Any]) -> bool:
        is_tensor = any(isinstance(each, Value | Pending) or each is Unknown.TENSOR for each in inputs)
        return not is_tensor or op in TRANSLATORS or op in _ONLY_IN_PATTERNS

    def translate(self, proto: NodeProto, node: Node) -> list[Any]:
        b, first = self.builder, node.inputs[0]
        if not any(isinstance(each, Value | Pending) for each in node.inputs):
            return [found] if (found := lookup(b, node)) is not None else self._probed(proto, node)
        is_copy = node.op == "Identity" or (node.op == "Dropout" and not np.any(node.optional(2)))
        if is_copy or (node.op == "Cast" and node.attributes.get("to") == TensorProto.FLOAT):
            return [first]
        for recognise in (layer_norm, attention, curve):
            if (match := recognise(b, node)) is None:
                continue
            if isinstance(match, Pending) and not any(match is each for each in node.inputs):
                return [replace(match, plain=cache(partial(self._later, node, b.label)))]
            return [match]
        return self._plainly(node)

    def _probed(self, proto: NodeProto, node: Node) -> list[Probed]:
        inputs = {
            key: value
            for each in node.inputs
            if isinstance(each, Probed)
            for key, value in each.inputs.items()
        }
        probes = zip(*map(samples_of, node.inputs), strict=True)
        outputs = list(
            zip(*(self.evaluate(proto, replace(node, inputs=list(each))) for each in probes), strict=True)
        )
        if any(len({each.shape for each in samples}) > 1 for samples in outputs):
            raise Lacking("whose shape depends on the tokens")
        return [Probed(samples, inputs) for samples in outputs]

    def _plainly(self, node: Node) -> list[Value]:
        b, label = self.builder, self.builder.label
        if node.op not in TRANSLATORS:
            raise Lacking
        inputs = [forced(b, each) if isinstance(each, Pending) else each for each in node.inputs]
        b.label = label
        if any(isinstance(each, Probed) for each in inputs):
            x, addend = (inputs[-1], inputs[0]) if isinstance(inputs[0], Probed) else (inputs[0], inputs[-1])
            if node.op == "Add" and (masked := with_padding(b, b.viewed(x), cast(Probed, addend))):
                return [masked]
            raise Lacking("of a tensor and a mask or tokens")
        found = TRANSLATORS[node.op](b, replace(node, inputs=inputs))
        return [
            b.viewed(each) if each.padding == NO_MARGINS else each
            for each in (found if isinstance(found, list) else [found])
        ]

    def _later(self, node: Node, label: str) -> View:
        """Translates a node that was put off, and turned out not to be part of a pattern."""
        before, self.builder.label = self.builder.label, label
        try:
            return self.builder.viewed(self._plainly(node)[0])
        except Lacking as how:
            self.lack(f"{node.op} {how}".strip(), label)
            raise _Blamed from None
        finally:
            self.builder.label = before
