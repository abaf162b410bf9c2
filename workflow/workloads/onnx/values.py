"""Chooses valid values for each input of a model, from its type, its name and the table that it indexes."""

import re
from collections.abc import Mapping
from functools import partial

import numpy as np
from onnx import ModelProto, helper

from ....kernels.problems import ModelInput
from .signature import all_nodes, declared_sizes, graph_inputs
from .sizes import Symbolic, has_sequence, is_mask, is_past

_FEW_SETTINGS = 4  # A float input with no batch axis and this few elements is a setting, such as a scale.
# The output of each of these holds values of its first input, or of any input for Concat and Where.
_MOVING = ("Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Slice", "Expand")
_PICKING = ("Gather", "Split", "Tile", "Pad")


def with_values(model: ModelProto, shapes: Mapping[str, Symbolic]) -> tuple[ModelInput, ...]:
    tables = _table_sizes(model)
    past = next((shape[-2] for name, shape in shapes.items() if is_past(name, shape)), 0)
    is_step = any(is_past(name, shape) and has_sequence(shape) for name, shape in shapes.items())
    longest = next((shape[1] for shape in shapes.values() if len(shape) > 1 and shape[1] != "batch"), 1)
    longest = "sequence" if any(map(has_sequence, shapes.values())) else longest
    inputs = []
    for each in graph_inputs(model):
        dtype = np.dtype(helper.tensor_dtype_to_np_dtype(each.type.tensor_type.elem_type))
        name, shape = each.name.lower(), shapes[each.name]
        having = partial(ModelInput, each.name, shape, dtype.name)
        is_setting = len(shape) < 2 and all(isinstance(size, int) and size <= _FEW_SETTINGS for size in shape)
        if is_mask(name) and shape:
            found = having("past mask" if is_step and "encoder" not in name else "mask")
        elif dtype.kind == "f":
            found = having("positive" if is_setting else "normal")
        elif dtype.kind == "b":  # A merged decoder has a switch, which says that its past is to be used.
            found = having("constant", int("cache" in name)) if is_setting else having("indices", 2)
        elif "position" in name and shape:
            start = "sequence" if is_step else 0 if past == "batch" or tables.get(each.name) else past
            found = having("positions", start)
        elif each.name in tables:
            found = having("indices", min(tables[each.name], np.iinfo(dtype).max + 1))
        elif re.search("len(gth)?s?$", name):
            found = having("lengths", longest)
        elif is_setting:
            found = having("constant", 1)
        else:  # Bytes are taken for pixels. For anything else, 0 and 1 are the likeliest to be valid.
            found = having("indices", np.iinfo(dtype).max + 1 if dtype.itemsize == 1 else 2)
        inputs.append(found)
    return tuple(inputs)


def _table_sizes(model: ModelProto) -> dict[str, int]:
    """Returns, for each input that is used as indices, the size of the smallest axis that it indexes."""
    graph = model.graph
    shapes = {each.name: declared_sizes(each) for each in (*graph.input, *graph.value_info)}
    shapes |= {each.name: list(each.dims) for each in graph.initializer}
    origins = {each.name: {each.name} for each in graph_inputs(model)}
    found: dict[str, int] = {}
    for node in all_nodes(graph):
        op, attributes = node.op_type, {each.name: each for each in node.attribute}
        if op == "Constant" and "value" in attributes and node.output:
            shapes[node.output[0]] = list(attributes["value"].t.dims)
        if op in ("Identity", "Cast") and node.input and node.output and node.input[0] in shapes:
            shapes[node.output[0]] = shapes[node.input[0]]
        lookups = {
            "Gather": [(1, 0)],
            "GatherElements": [(1, 0)],
            "EmbedLayerNormalization": [(0, 2), (1, 4)],
        }
        for indices, table in lookups.get(op, ()):
            sizes = shapes.get(node.input[table], []) if max(indices, table) < len(node.input) else []
            axis = attributes["axis"].i if "axis" in attributes else 0
            if -len(sizes) <= axis < len(sizes) and (size := sizes[axis]):
                found |= {
                    name: min(size, found.get(name, size)) for name in origins.get(node.input[indices], ())
                }
        sources = node.input if op in ("Concat", "Where") else node.input[: op in (*_MOVING, *_PICKING)]
        for output in node.output:
            origins[output] = {name for source in sources for name in origins.get(source, ())}
    return found
