"""Walks an ONNX graph: works out its constants and shape arithmetic, and turns the rest into layers."""

from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, inliner, numpy_helper
from pydantic import ValidationError

from ....kernels.problems import DATA, Layer, Shape
from .builder import Builder, Lacking, Operand, Value, canonical
from .folding import Weights, fold
from .node import Node
from .operators import TRANSLATORS
from .signature import STANDARD, graph_inputs, opset_of

OLDEST_OPSET = 7  # Before this opset, broadcasting had other rules.
_NOT_CONSTANT = ("Random", "Bernoulli", "Multinomial", "If", "Loop", "Scan")


class Unknown(Enum):
    """The output of a node that cannot be translated. The walk goes on, so as to name every such node."""

    TENSOR = 1
    CONSTANT = 2  # It does not depend on the input's values.


@dataclass(frozen=True)
class Translation:
    """A model as layers. If anything is `lacking`, there are no layers and no weights."""

    input_shape: Shape
    layers: tuple[Layer, ...]
    weights: Weights
    lacking: tuple[str, ...]


def translate(model: ModelProto, shape: Shape, batched: bool = True) -> Translation:
    """Translates an image classifier whose input has this shape. Raises ValueError if it is inconsistent."""
    image = canonical(shape[batched:])
    walk = Walk(inlined(model), builder := Builder({DATA: image}, shape[:batched]))
    walk.values |= {each.name: Value(DATA, shape) for each in graph_inputs(model)}
    outputs = walk.outputs()
    if len(outputs) > 1:
        walk.lack("a second output")
    if walk.lacking:
        return Translation(image, (), {}, tuple(walk.lacking))
    if not isinstance(outputs[0], Value):
        raise ValueError("its output does not depend on its input, so there is nothing to time")
    if (last := builder.layer_of(outputs[0])) == DATA:
        last = builder.add("sum", [DATA])
    return Translation(image, *fold(builder.graph.layers, builder.weights, [last])[:2], ())


def inlined(model: ModelProto) -> ModelProto:
    return inliner.inline_local_functions(model) if model.functions else model


def operator_name(node: NodeProto) -> str:
    return node.op_type if node.domain in STANDARD else f"{node.domain}.{node.op_type}"


class Walk:
    """Visits a graph's nodes in order. The caller puts the graph's inputs into `values`."""

    def __init__(self, model: ModelProto, builder: Builder) -> None:
        self.graph, self.builder, self.opset = model.graph, builder, opset_of(model)
        self.lacking: dict[str, str] = {}  # for each thing that has no layer, the first node that needs it
        self.values: dict[str, Any] = {}
        self.used = {name for node in self.graph.node for name in node.input if name}
        self.used |= {each.name for each in self.graph.output}

    def outputs(self) -> list[Any]:
        """Walks the graph, and returns the values of its outputs. There are none if it is unreadable."""
        if self.opset < OLDEST_OPSET or self.graph.sparse_initializer:
            self.lack(f"opset {self.opset}" if self.opset < OLDEST_OPSET else "sparse weights")
            return []
        self.values |= {tensor.name: _array(tensor) for tensor in self.graph.initializer}
        for index, node in enumerate(self.graph.node):
            self.visit(node, node.name or f"{node.op_type}{index}")
        return [self._value(each.name) for each in self.graph.output]

    def lack(self, what: str, label: str = "") -> None:
        self.lacking.setdefault(what, label)

    def knows(self, op: str, inputs: list[Any]) -> bool:
        """Says whether the operator may be translated, when not all its inputs are constant."""
        return op in TRANSLATORS

    def translate(self, proto: NodeProto, node: Node) -> list[Any]:
        return [TRANSLATORS[node.op](self.builder, node)]

    def _value(self, name: str) -> Any:
        if name not in self.values:
            raise ValueError(f"nothing before it gives the tensor {name!r}")
        return self.values[name]

    def visit(self, node: NodeProto, label: str) -> None:
        self.builder.label, op = label, operator_name(node)
        results: list[Any] = [Unknown.TENSOR] * len(node.output)
        try:
            with np.errstate(all="ignore"):  # Weights that are not finite are refused later.
                results = self._results(node, op)
            if self.used.intersection(node.output[len(results) :]):
                results = [Unknown.TENSOR] * len(node.output)
                raise Lacking("with a second output")
        except Lacking as how:
            self.lack(f"{op} {how}".strip(), label)
        except ValidationError as error:
            first = error.errors()[0]
            raise ValueError(
                f"node {label!r} ({op}): its {first['loc'][0]} is not valid: {first['msg']}"
            ) from None
        except ValueError as error:
            raise ValueError(f"node {label!r} ({op}): {error}".replace(f"layer {label!r}: ", "")) from None
        except (LookupError, TypeError, AttributeError, ArithmeticError) as error:
            raise ValueError(f"node {label!r} ({op}) is malformed ({error!r}); export it again") from None
        self.values.update(zip(node.output, results, strict=False))

    def _results(self, node: NodeProto, op: str) -> list[Any]:
        inputs = [self._value(name) if name else None for name in node.input]
        is_fixed = all(
            each is None or each is Unknown.CONSTANT or isinstance(each, np.ndarray) for each in inputs
        )
        if op.startswith(_NOT_CONSTANT) or not (
            is_fixed or op in ("Shape", "Size") or self.knows(op, inputs)
        ):
            raise Lacking
        if any(isinstance(each, Unknown) for each in inputs):
            is_fixed |= op in ("Shape", "Size")
            return [Unknown.CONSTANT if is_fixed else Unknown.TENSOR] * len(node.output)
        attributes = {each.name: _decoded(helper.get_attribute_value(each)) for each in node.attribute}
        if op in ("Shape", "Size") and inputs[0] is not None:
            sizes = np.array(inputs[0].shape[attributes.get("start") : attributes.get("end")], np.int64)
            return [sizes if op == "Shape" else np.array(sizes.prod())]
        given = Node(op, self.opset, inputs, attributes, len(node.output))
        return self.evaluate(node, given) if is_fixed else self.translate(node, given)

    def evaluate(self, node: NodeProto, given: Node) -> list[Any]:
        """Computes a node whose inputs are all constant."""
        if given.op == "Identity":
            return given.inputs
        if given.op == "Constant" and "value" in given.attributes:
            return [_array(given.attributes["value"])]
        from onnx.reference import ReferenceEvaluator  # It is slow to import, and many models do without it.

        feed = {name: value for name, value in zip(node.input, given.inputs, strict=True) if name}
        names = [[helper.make_empty_tensor_value_info(name) for name in each] for each in (feed, node.output)]
        try:
            graph = helper.make_graph([node], "constant", names[0], names[1])
            results = ReferenceEvaluator(graph, opsets={"": self.opset}).run(None, feed)
            return [np.asarray(each) for each in results]
        except Exception:  # The evaluator raises no single type for an operator that it lacks.
            raise Lacking from None


def _array(tensor: TensorProto) -> Operand:
    try:
        return numpy_helper.to_array(tensor)
    except (ValueError, TypeError, KeyError):
        raise ValueError(
            f"the data of {tensor.name!r} does not fit its shape and type; export it again"
        ) from None


def _decoded(attribute: Any) -> Any:
    return attribute.decode(errors="replace") if isinstance(attribute, bytes) else attribute
