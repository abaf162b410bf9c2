"""Walks an ONNX graph: works out its constants and shape arithmetic, and turns the rest into layers."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, inliner, numpy_helper
from pydantic import ValidationError

from ....kernels.problems import DATA, Layer, Shape
from .builder import Builder, Lacking, Operand, Value
from .folding import Weights, fold
from .node import Node
from .operators import TRANSLATORS
from .signature import STANDARD, graph_inputs, opset_of

OLDEST_OPSET = 7  # Before this opset, broadcasting had other rules.
_NOT_CONSTANT = ("Random", "Bernoulli", "Multinomial", "If", "Loop", "Scan")


class _Unknown(Enum):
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
    """Translates a model for an input of this shape. Raises ValueError if its graph is inconsistent."""
    return _Walk(inlined(model), shape, batched, {}).run()


def lacking_for(model: ModelProto, unfit: Mapping[str, str]) -> tuple[str, ...]:
    """Names what keeps a model from having layers, if it has inputs that no layer takes.

    `unfit` says what each such input is, as in "an integer input".
    """
    return _Walk(inlined(model), (1, 1), True, unfit).run().lacking


def inlined(model: ModelProto) -> ModelProto:
    return inliner.inline_local_functions(model) if model.functions else model


def operator_name(node: NodeProto) -> str:
    return node.op_type if node.domain in STANDARD else f"{node.domain}.{node.op_type}"


class _Walk:
    def __init__(self, model: ModelProto, shape: Shape, batched: bool, unfit: Mapping[str, str]) -> None:
        self.graph, self.builder, self.unfit = model.graph, Builder(shape, batched), unfit
        self.opset = opset_of(model)
        self.lacking: list[str] = []
        self.values: dict[str, Operand | _Unknown] = {
            each.name: _Unknown.TENSOR if unfit else self.builder.input for each in graph_inputs(model)
        }
        self.used = {name for node in self.graph.node for name in node.input if name}
        self.used |= {each.name for each in self.graph.output}

    def run(self) -> Translation:
        graph, image = self.graph, self.builder.graph.shapes[DATA]
        if self.opset < OLDEST_OPSET:
            return Translation(image, (), {}, (f"opset {self.opset}",))
        if graph.sparse_initializer:
            return Translation(image, (), {}, ("sparse weights",))
        self.values |= {tensor.name: _array(tensor) for tensor in graph.initializer}
        for index, node in enumerate(graph.node):
            self._visit(node, node.name or f"{node.op_type}{index}")
        output, *others = (self._value(each.name) for each in graph.output)
        if others:
            self.lacking.append("a second output")
        self.lacking = self.lacking or list(self.unfit.values())
        if self.lacking:
            return Translation(image, (), {}, tuple(dict.fromkeys(self.lacking)))
        if not isinstance(output, Value):
            raise ValueError("its output does not depend on its input, so there is nothing to time")
        if (last := self.builder.layer_of(output)) == DATA:
            last = self.builder.add("sum", [DATA])
        return Translation(image, *fold(self.builder.graph.layers, self.builder.weights, last), ())

    def _value(self, name: str) -> Operand | _Unknown:
        if name not in self.values:
            raise ValueError(f"nothing before it gives the tensor {name!r}")
        return self.values[name]

    def _visit(self, node: NodeProto, label: str) -> None:
        self.builder.label, op = label, operator_name(node)
        results: list[Any] = [_Unknown.TENSOR] * len(node.output)
        try:
            with np.errstate(all="ignore"):  # Weights that are not finite are refused later.
                results = self._results(node, op)
            if self.used.intersection(node.output[len(results) :]):
                results = [_Unknown.TENSOR] * len(node.output)
                raise Lacking("with a second output")
        except Lacking as how:
            self.lacking.append(f"{op} {how}".strip())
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
        is_fixed = not any(isinstance(each, Value) or each is _Unknown.TENSOR for each in inputs)
        if op.startswith(_NOT_CONSTANT) or not (is_fixed or op in TRANSLATORS or op in ("Shape", "Size")):
            raise Lacking
        if op in TRANSLATORS and (unfit := [self.unfit[name] for name in node.input if name in self.unfit]):
            raise Lacking(f"of {unfit[0]}")
        known = [each for each in inputs if not isinstance(each, _Unknown)]
        if len(known) < len(inputs):
            is_fixed |= op in ("Shape", "Size")
            return [_Unknown.CONSTANT if is_fixed else _Unknown.TENSOR] * len(node.output)
        attributes = {each.name: _decoded(helper.get_attribute_value(each)) for each in node.attribute}
        if op in ("Shape", "Size") and known[0] is not None:
            sizes = np.array(known[0].shape[attributes.get("start") : attributes.get("end")], np.int64)
            return [sizes if op == "Shape" else np.array(sizes.prod())]
        if is_fixed:
            return self._evaluate(node, op, known, attributes)
        return [TRANSLATORS[op](self.builder, Node(op, self.opset, known, attributes))]

    def _evaluate(self, node: NodeProto, op: str, inputs: list[Any], attributes: dict[str, Any]) -> list[Any]:
        if op == "Identity":
            return inputs
        if op == "Constant" and "value" in attributes:
            return [_array(attributes["value"])]
        from onnx.reference import ReferenceEvaluator  # It is slow to import, and many models do without it.

        feed = {name: value for name, value in zip(node.input, inputs, strict=True) if name}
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
