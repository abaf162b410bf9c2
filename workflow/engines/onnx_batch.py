"""Gives an ONNX model the input sizes and batch of a cell."""

from copy import deepcopy
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from ..workloads.onnx.signature import Feed, opset_of


def fix_inputs(model: ModelProto, feeds: list[Feed], batch: int) -> None:
    """Also drops the shapes that the file states for other tensors, since they may be for other sizes."""
    graph = model.graph
    # A weight that is also an input could be overridden, which would keep it from being packed or folded.
    del graph.input[:]
    model.ir_version = max(model.ir_version, 4)
    for each in feeds:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(each.dtype))
        graph.input.append(helper.make_tensor_value_info(each.name, kind, each.shape_at(batch)))
    del graph.value_info[:]
    for output in graph.output:
        if output.type.HasField("tensor_type"):
            output.type.tensor_type.ClearField("shape")


def rebatch(model: ModelProto, feeds: list[Feed], exported: int, batch: int) -> None:
    """Changes a fixed batch: in the inputs, in a Reshape's constant shape, and in a Concat's constants.

    That is a guess, which the caller must check. A constant may be computed, so it is mended by further
    nodes, which the runtime folds away. They are valid in every opset from 7 on.
    """
    fix_inputs(model, feeds, batch)
    graph = model.graph
    nodes: list[NodeProto] = []

    def computed(op: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(op, inputs, [f"/rebatch/{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def numbers(*values: int) -> str:
        name = f"/rebatch/numbers{len(graph.initializer)}"
        graph.initializer.append(numpy_helper.from_array(np.array(values, np.int64), name))
        return name

    def part(shape: str, start: int, end: int) -> str:
        if opset_of(model) < 10:
            return computed("Slice", shape, starts=[start], ends=[end])
        return computed("Slice", shape, numbers(start), numbers(end))

    def scaled(shape: str) -> str:
        first = part(shape, 0, 1)
        grown = computed("Div", computed("Mul", first, numbers(batch)), numbers(exported))
        is_open = computed("Cast", computed("Equal", first, numbers(-1)), to=TensorProto.INT64)
        chosen = computed("Gather", computed("Concat", grown, first, axis=0), is_open)
        return computed("Concat", chosen, part(shape, 1, 2**31 - 1), axis=0)

    varying = {each.name for each in feeds if each.batch_axis is not None}  # what depends on the batch's data
    measured = set(varying)  # the tensors that depend on that data or on its shape
    for node in map(deepcopy, graph.node):
        if node.op_type == "Reshape" and len(node.input) == 2:
            if node.input[0] in varying and node.input[1] not in measured:
                node.input[1] = scaled(node.input[1])
        elif node.op_type == "Concat" and varying.intersection(node.input):
            for index, name in enumerate(node.input):
                if name not in measured:
                    node.input[index] = computed("Gather", name, numbers(*np.arange(batch) % exported))
        nodes.append(node)
        if varying.intersection(node.input) and node.op_type not in ("Shape", "Size"):
            varying.update(filter(None, node.output))
        if measured.intersection(node.input):
            measured.update(filter(None, node.output))
    del graph.node[:]
    graph.node.extend(nodes)
