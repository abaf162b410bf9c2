"""Gives an ONNX model the input size and batch of a cell."""

from copy import deepcopy

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

from ...kernels.problems import Shape
from ..models.file import image_input


def exported_batch(model: ModelProto) -> int | None:
    """None if the batch is dynamic."""
    dims = image_input(model).type.tensor_type.shape.dim
    return dims[0].dim_value if dims and dims[0].dim_value > 0 else None


def fix_input(model: ModelProto, shape: Shape) -> None:
    image_in = image_input(model)
    image_in.type.CopyFrom(helper.make_tensor_type_proto(TensorProto.FLOAT, shape))
    # A weight that is also an input could be overridden, which would keep it from being packed or folded.
    for other in [each for each in model.graph.input if each.name != image_in.name]:
        model.graph.input.remove(other)
    model.ir_version = max(model.ir_version, 4)


def rebatch(model: ModelProto, batch: int) -> None:
    """Changes a fixed batch: in the input, and wherever a Reshape's constant shape starts with it."""
    graph, exported = model.graph, exported_batch(model)
    image_input(model).type.tensor_type.shape.dim[0].dim_value = batch
    del graph.value_info[:]
    for output in graph.output:
        output.type.tensor_type.ClearField("shape")

    varying = {image_input(model).name}  # what depends on the data
    measured: set[str] = set()  # and what depends on its shape alone
    nodes = []
    for node in graph.node:
        if node.op_type == "Reshape" and node.input[0] in varying and node.input[1] not in varying | measured:
            # The shape may be computed from constants, so it is mended in the graph, to be folded later.
            names = [f"{node.output[0]}/rebatch{i}" for i in range(9)]
            zero, one, end, old, new, head, tail, is_batch, first = names
            numbers = {zero: 0, one: 1, end: 2**31, old: exported, new: batch}
            graph.initializer.extend(
                numpy_helper.from_array(np.array([number], np.int64), name)
                for name, number in numbers.items()
            )
            shape, node.input[1] = node.input[1], f"{node.output[0]}/rebatched"
            nodes += [
                helper.make_node("Slice", [shape, zero, one], [head]),
                helper.make_node("Slice", [shape, one, end], [tail]),
                helper.make_node("Equal", [head, old], [is_batch]),
                helper.make_node("Where", [is_batch, new, head], [first]),
                helper.make_node("Concat", [first, tail], [node.input[1]], axis=0),
            ]
        nodes.append(node)
        if varying.intersection(node.input) and node.op_type not in ("Shape", "Size"):
            varying.update(node.output)
        elif (varying | measured).intersection(node.input):
            measured.update(node.output)
    nodes = list(map(deepcopy, nodes))
    del graph.node[:]
    graph.node.extend(nodes)
