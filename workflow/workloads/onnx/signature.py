"""A model's inputs and outputs, as both the reference and the engines see them.

Engines' snapshots hold this file, so it imports nothing of ours but the problems.
"""

import zlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import GraphProto, ModelProto, NodeProto, ValueInfoProto

from ....kernels.problems import DATA, Network, Shape

STANDARD = ("", "ai.onnx")  # the two names of the domain of ONNX's own operators
# For each operator, the first of the inputs whose values, and not just shapes, decide its output's shape.
_SIZED_FROM = {
    **dict.fromkeys(("NonZero", "Unique", "NonMaxSuppression", "Range", "ConstantOfShape", "If"), 0),
    **dict.fromkeys(("Compress", "Reshape", "Expand", "Tile", "Slice", "Pad", "Resize", "Upsample"), 1),
    **dict.fromkeys(("TopK", "Split", "Squeeze", "Unsqueeze", "OneHot", "SplitToSequence", "SequenceAt"), 1),
    **dict.fromkeys(("SequenceErase", "CenterCropPad", "Col2Im", "AffineGrid", "DFT"), 1),
}


@dataclass(frozen=True)
class Feed:
    """One input of a model's file in one cell. The harness knows it as `key`, and the graph as `name`."""

    key: str
    name: str
    shape: Shape
    dtype: str
    batch_axis: int | None
    exported_batch: int | None  # the size that the file gives that axis, unless it is open

    def shape_at(self, batch: int) -> Shape:
        return tuple(batch if axis == self.batch_axis else size for axis, size in enumerate(self.shape))

    def rows(self, values: NDArray[Any], rows: NDArray[np.intp]) -> NDArray[Any]:
        """Takes the harness's array, and returns these rows of its batch in the graph's shape."""
        values = values.reshape(self.shape)
        return values if self.batch_axis is None else np.take(values, rows, self.batch_axis)


def feeds_of(model: ModelProto, network: Network) -> list[Feed]:
    assert network.model
    declared = {each.name: declared_sizes(each) for each in graph_inputs(model)}
    if not network.model.inputs:
        ((name, sizes),) = declared.items()
        shape = (network.batch, *input_shape(model, network.input_shape)[1:])
        return [Feed(DATA, name, shape, "float32", 0, sizes[0] if sizes else None)]
    feeds = []
    for each in network.model.inputs:
        axis = each.shape.index("batch") if "batch" in each.shape else None
        exported = declared[each.name][axis] if declared[each.name] and axis is not None else None
        shape = each.sizes(network.batch, network.sequence)
        feeds.append(Feed(each.name, each.name, shape, each.dtype, axis, exported))
    return feeds


def exported_batch(feeds: list[Feed]) -> int | None:
    """Returns None if the batch is open. A model without a batch axis works on one item."""
    return next((each.exported_batch for each in feeds if each.batch_axis is not None), 1)


def no_other_batch(model: ModelProto, feeds: list[Feed], batch: int) -> str:
    """Words the reason for skipping a model that cannot be run at this batch size."""
    if all(each.batch_axis is None for each in feeds):
        return f"no input of the model has a batch axis, so it runs at batch 1 and not at {batch}"
    return (
        f"the model (opset {opset_of(model)}) was exported at a fixed batch of {exported_batch(feeds)}, "
        f"and does not carry over to {batch}; export it with a dynamic batch"
    )


def opset_of(model: ModelProto) -> int:
    return max((each.version for each in model.opset_import if each.domain in STANDARD), default=0)


def graph_inputs(model: ModelProto) -> list[ValueInfoProto]:
    """Leaves out the weights, which older exporters list among the inputs."""
    weights = {tensor.name for tensor in model.graph.initializer}
    return [each for each in model.graph.input if each.name not in weights]


def declared_sizes(value: ValueInfoProto) -> list[int | None]:
    """Returns None for each open size."""
    return [dim.dim_value if dim.dim_value > 0 else None for dim in value.type.tensor_type.shape.dim]


def input_shape(model: ModelProto, given: Shape | None) -> Shape:
    """Returns the only input's shape, with a batch of 1 if that is open. `given` fills in other open sizes.

    A size that is still unknown is 0.
    """
    batch, *sizes = declared_sizes(graph_inputs(model)[0]) or (1, *(given or (None,)))
    for axis, size in enumerate((given or ())[: len(sizes)] if len(sizes) <= 3 else ()):
        sizes[axis] = sizes[axis] or size
    return (batch or 1, *(size or 0 for size in sizes))


def output_keys(model: ModelProto, inputs: Collection[str]) -> list[str]:
    """Names the outputs for the harness, in which inputs and outputs share one set of names."""
    return [each.name + " (output)" * (each.name in inputs) for each in model.graph.output]


def as_array(value: Any) -> NDArray[Any]:
    """Returns any output as numbers: a sequence or a map flat and in order, and a string as its CRC-32."""
    if isinstance(value, dict):
        value = [value[key] for key in sorted(value)]
    if value is None or isinstance(value, list):
        parts = [as_array(each).ravel() for each in value or ()]
        return np.concatenate(parts) if parts else np.zeros(0, np.float32)
    array = np.asarray(value)
    if array.dtype.kind in "OUS":
        codes = [zlib.crc32(each if isinstance(each, bytes) else str(each).encode()) for each in array.flat]
        return np.array(codes, np.int64).reshape(array.shape)
    return array


def subgraphs(node: NodeProto) -> list[GraphProto]:
    return [each.g for each in node.attribute if each.HasField("g")]


def all_nodes(graph: GraphProto) -> Iterator[NodeProto]:
    """Yields the nodes in running order, each after those of its subgraphs."""
    for node in graph.node:
        for inner in subgraphs(node):
            yield from all_nodes(inner)
        yield node


def names_read(node: NodeProto) -> set[str]:
    """Includes what the node's subgraphs read, since they may use any tensor of the graph around them."""
    names = set(node.input)
    for graph in subgraphs(node):
        names.update((each.name for each in graph.output), *map(names_read, graph.node))
    return names - {""}


def shapes_follow_values(model: ModelProto) -> bool:
    """Says whether a shape may depend on the values of the inputs, as that of a detector's boxes does."""
    if any(node.op_type in _SIZED_FROM for function in model.functions for node in function.node):
        return True
    varying = {each.name for each in graph_inputs(model)}
    for node in all_nodes(model.graph):
        if varying.intersection(node.input[_SIZED_FROM.get(node.op_type, len(node.input)) :]):
            return True
        if node.op_type not in ("Shape", "Size") and varying & names_read(node):
            if node.op_type in ("Loop", "Scan", "SequenceMap"):
                return True
            varying.update(filter(None, node.output))
    return False
