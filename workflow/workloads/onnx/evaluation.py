"""Evaluates an ONNX graph node by node in NumPy, sharing no code with any engine.

Most operators are those of `onnx.reference`. The walk is our own, so that it can hold each result to float64,
drop each tensor after its last reader, and use `mended.py` where the package's operator will not do.
"""

import time
from collections import ChainMap
from collections.abc import Iterable, Mapping
from copy import deepcopy
from itertools import count
from math import inf
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from ...base.errors import Unfit
from .mended import MENDED, Call, CannotEvaluate
from .signature import STANDARD, names_read, opset_of, subgraphs
from .translation import OLDEST_OPSET, inlined, operator_name

_RANDOM = ("Random", "Bernoulli", "Multinomial")
_TYPE_ATTRIBUTES = ("to", "dtype", "output_datatype", "softmax_precision")
_CONSTANTS = ("Constant", "ConstantOfShape", "EyeLike")  # Their float32 values are exact, and are widened.
_SUMS = ("MatMul", "Gemm", "Conv", "ConvTranspose", "Einsum")
_ORDER_NOISE = 2.0**-22  # A float32 sum moves by about this share when its terms come in another order.


class OutOfTime(BaseException):
    """It is no Exception, so that the operator which it interrupts does not take it for its own failure."""


class Evaluator:
    """Computes in float64, or as a sound float32 engine might. `run` may raise CannotEvaluate or Unfit.

    Once the process has used `deadline` seconds of CPU time, `run` raises OutOfTime.
    """

    def __init__(
        self, model: ModelProto, most_bytes: int, in_float64: bool = True, deadline: float = inf
    ) -> None:
        self._graph, self._opset = inlined(model).graph, opset_of(model)
        self._most_bytes, self._in_float64, self._deadline = most_bytes, in_float64, deadline
        self._rng = np.random.default_rng(0)

    def run(self, inputs: Mapping[str, Any]) -> list[Any]:
        if self._opset < OLDEST_OPSET:
            raise CannotEvaluate(f"lacks opset {self._opset}")
        with np.errstate(all="ignore"):
            return self._run_graph(self._graph, {name: self._lifted(x) for name, x in inputs.items()}, {})

    def _run_graph(self, graph: GraphProto, values: dict[str, Any], outer: Mapping[str, Any]) -> list[Any]:
        if graph.sparse_initializer:
            raise CannotEvaluate("lacks sparse weights")
        # A weight is widened only while it is used, since all of them together may not fit in memory.
        weights = {each.name: each for each in graph.initializer}
        scope = ChainMap[str, Any](values, weights, dict(outer), {"": None})
        last_reader = {name: index for index, node in enumerate(graph.node) for name in names_read(node)}
        last_reader |= {each.name: len(graph.node) for each in graph.output}
        for index, node in enumerate(graph.node):
            results = self._run_node(node, scope)
            values.update((name, each) for name, each in zip(node.output, results, strict=False) if name)
            self._require_budget(_bytes_of(values.values()))
            for name in (*names_read(node), *node.output):
                if last_reader.get(name, index) == index:
                    values.pop(name, None)
        return [self._lifted(scope[each.name]) for each in graph.output]

    def _require_budget(self, live_bytes: int) -> None:
        if time.process_time() > self._deadline:
            raise OutOfTime
        if live_bytes > self._most_bytes:
            raise CannotEvaluate(f"needs more than {self._most_bytes / 2**30:g} GiB")

    def _run_node(self, node: NodeProto, scope: Mapping[str, Any]) -> list[Any]:
        op = operator_name(node)
        if op.startswith(_RANDOM):
            raise CannotEvaluate(f"cannot repeat the random numbers of {op}")
        if node.domain not in STANDARD or op == "BitCast" or (subgraphs(node) and op not in ("If", "Loop")):
            raise CannotEvaluate(f"lacks {op}")
        try:
            results = self._compute(node, [self._lifted(scope[name]) for name in node.input], scope)
        except (CannotEvaluate, Unfit):
            raise
        except Exception as error:  # The package raises no single type for what it cannot do.
            cause = " ".join(str(error.__cause__ or error).split())[:200] or type(error).__name__
            place = f"{op} {node.name or ''.join(node.output[:1])!r}"
            # Some runtimes read zeros past a table's end, and would time a model that cannot run.
            if op == "Gather" and isinstance(error, IndexError):
                raise Unfit(f"the model cannot take this cell's inputs: at {place}, {cause}") from None
            raise CannotEvaluate(f"fails at {place}: {cause}") from None
        if any(node.output[len(results) :]):
            raise CannotEvaluate(f"lacks {op} with {len(node.output)} outputs")
        results = [np.asarray(each) if isinstance(each, np.generic) else each for each in results]
        if op in _CONSTANTS:
            return [self._lifted(each) for each in results]
        if self._in_float64 and any(getattr(each, "dtype", None) == np.float32 for each in results):
            raise CannotEvaluate(f"has {op} only in float32")
        if not self._in_float64 and op in _SUMS and results[0].dtype == np.float32:
            noise = self._rng.standard_normal(results[0].shape, np.float32)
            return [np.asarray(results[0] + results[0] * (_ORDER_NOISE * noise))]
        return results

    def _compute(self, node: NodeProto, inputs: list[Any], scope: Mapping[str, Any]) -> list[Any]:
        attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        if node.op_type == "If":
            return self._run_graph(
                attributes["then_branch" if inputs[0].item() else "else_branch"], {}, scope
            )
        if node.op_type == "Loop":
            return self._loop(attributes["body"], inputs, scope)
        if mended := MENDED.get(node.op_type):
            attributes = {key: x.decode() if isinstance(x, bytes) else x for key, x in attributes.items()}
            outputs = max((index + 1 for index, name in enumerate(node.output) if name), default=1)
            if (results := mended(Call(node.op_type, self._opset, attributes, outputs), *inputs)) is not None:
                return results
        return self._from_package(node, inputs)

    def _from_package(self, node: NodeProto, inputs: list[Any]) -> list[Any]:
        node = deepcopy(node)
        node.domain = ""
        for each in node.attribute if self._in_float64 else ():
            if each.name in _TYPE_ATTRIBUTES and each.i == TensorProto.FLOAT:
                each.i = TensorProto.DOUBLE
        feed = {name: value for name, value in zip(node.input, inputs, strict=True) if name}
        outputs, opsets = list(filter(None, node.output)), [helper.make_opsetid("", self._opset)]
        # Unlike a graph, a function declares no types, so an operator takes those of the arrays that it gets.
        function = helper.make_function("benchbook", "node", list(feed), outputs, [node], opsets)
        results = dict(zip(outputs, ReferenceEvaluator(function).run(None, feed, {}), strict=True))
        return [results.get(name) for name in node.output]

    def _loop(self, body: GraphProto, inputs: list[Any], scope: Mapping[str, Any]) -> list[Any]:
        """The package's Loop never runs without a condition, and stacks its outputs in the wrong shape."""
        trips, condition, *carried = inputs
        going, steps, kept_bytes = np.array(True) if condition is None else condition, [], 0
        for step in count() if trips is None else range(trips.item()):
            if condition is not None and not going.item():
                break
            given = zip((each.name for each in body.input), (np.array(step), going, *carried), strict=True)
            going, *results = self._run_graph(body, dict(given), scope)
            carried, scanned = results[: len(carried)], results[len(carried) :]
            steps.append(scanned)
            kept_bytes += _bytes_of(scanned)
            self._require_budget(kept_bytes)
        return [*carried, *map(np.stack, zip(*steps, strict=True))]

    def _lifted(self, value: Any) -> Any:
        value = numpy_helper.to_array(value) if isinstance(value, TensorProto) else value
        is_single = getattr(value, "dtype", None) == np.float32
        return value.astype(np.float64) if is_single and self._in_float64 else value


def _bytes_of(values: Iterable[Any]) -> int:
    return sum(getattr(each, "nbytes", 0) for each in values)
