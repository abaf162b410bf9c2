"""Gives an ONNX model the input size and batch of a cell."""

from copy import deepcopy
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from ...kernels.problems import Shape
from ..workloads.onnx.file import image_input


def exported_batch(model: ModelProto) -> int | None:
    """Returns None if the batch is dynamic."""
    dims = image_input(model).type.tensor_type.shape.dim
    return dims[0].dim_value if dims and dims[0].dim_value > 0 else None


def fix_input(model: ModelProto, shape: Shape) -> None:
    image_in = image_input(model)
    image_in.type.CopyFrom(helper.make_tensor_type_proto(TensorProto.FLOAT, shape))
    # A weight that is also an input could be overridden, which would keep it from being packed or folded.
    for other in [each for each in model.graph.input if each.name != image_in.name]:
        model.graph.input.remove(other)
    model.ir_version = max(model.ir_version, 4)


def rebatch(model: ModelProto, exported: int, batch: int) -> None:
    """Changes a fixed batch: in the input, in a Reshape's constant shape, and in a Concat's constants.

    That is a guess, which the caller must check. A constant may be computed, so it is mended by further
    nodes, which the runtime folds away.
    """
    graph, image = model.graph, image_input(model)
    image.type.tensor_type.shape.dim[0].dim_value = batch
    del graph.value_info[:]
    for output in graph.output:
        output.type.tensor_type.ClearField("shape")
    nodes: list[NodeProto] = []

    def computed(op: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(op, inputs, [f"/rebatch/{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def numbers(*values: int) -> str:
        return computed("Constant", value=numpy_helper.from_array(np.array(values, np.int64)))

    def scaled(shape: str) -> str:
        first, rest = (computed("Slice", shape, numbers(a), numbers(b)) for a, b in ((0, 1), (1, 2**31)))
        grown = computed("Div", computed("Mul", first, numbers(batch)), numbers(exported))
        is_open = computed("Equal", first, numbers(-1))
        return computed("Concat", computed("Where", is_open, first, grown), rest, axis=0)

    varying = {image.name}  # the tensors that depend on the data
    measured = {image.name}  # the tensors that depend on the data or on its shape
    for node in map(deepcopy, graph.node):
        if node.op_type == "Reshape" and node.input[0] in varying and node.input[1] not in measured:
            node.input[1] = scaled(node.input[1])
        elif node.op_type == "Concat" and varying.intersection(node.input):
            for index, name in enumerate(node.input):
                if name not in measured:
                    node.input[index] = computed("Gather", name, numbers(*np.arange(batch) % exported))
        nodes.append(node)
        if varying.intersection(node.input) and node.op_type not in ("Shape", "Size"):
            varying.update(node.output)
        if measured.intersection(node.input):
            measured.update(node.output)
    del graph.node[:]
    graph.node.extend(nodes)
