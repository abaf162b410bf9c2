"""A network's layers as an ONNX graph, in the operators that an exporter would write."""

from math import pi, sqrt
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from ...kernels.problems import Layer, Network, Shape

OPSET, IR_VERSION = 19, 9  # These are the first versions with dilated averages.


def to_onnx(network: Network) -> ModelProto:
    """Parameters are external initializers under their own names: the caller supplies them."""
    writer = _Writer(network)
    for layer in network.layers:
        writer.add(layer)
    writer.node("Flatten", [writer.values[network.layers[-1].name]], "logits")
    kind = TensorProto.INT64 if network.tokens else TensorProto.FLOAT
    inputs = [
        helper.make_tensor_value_info(name, kind, (network.batch, *each))
        for name, each in network.feeds.items()
    ]
    outputs = [helper.make_tensor_value_info("logits", TensorProto.FLOAT, (network.batch, network.classes))]
    if not network.inference:
        writer.add_loss()
        inputs.append(helper.make_tensor_value_info("labels", TensorProto.INT32, (network.batch, 1)))
        outputs.append(helper.make_tensor_value_info("loss", TensorProto.FLOAT, ()))
    parameters = [_external(name, shape) for name, shape in network.parameters.items()]
    graph = helper.make_graph(writer.nodes, "network", inputs, outputs, parameters + writer.constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)


def _external(name: str, shape: Shape) -> TensorProto:
    tensor = TensorProto(name=name, data_type=TensorProto.FLOAT, dims=shape)
    tensor.data_location = TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value="memory")
    return tensor


class _Writer:
    def __init__(self, network: Network) -> None:
        self.batch = network.batch
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self.values = {name: name for name in network.feeds}
        self._tokens = {each.name for each in network.tokens}
        self._hiding: dict[tuple[object, ...], str] = {}
        self.shapes = network.feeds | {layer.name: layer.out_shape for layer in network.layers}
        self.unbatched = {layer.name for layer in network.layers if layer.op == "constant"}

    def node(self, op: str, inputs: list[str], output: str = "", **attributes: Any) -> str:
        output = output or f"/{len(self.nodes)}"  # No layer's name has a slash.
        self.nodes.append(helper.make_node(op, inputs, [output], **attributes))
        return output

    def constant(self, value: Any, dtype: type = np.int64) -> str:
        name = f"/constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.array(value, dtype), name))
        return name

    def number(self, value: float) -> str:
        return self.constant(value, np.float32)

    def add(self, layer: Layer) -> None:
        y = self._compute(layer)
        if layer.relu:
            y = self.node("Relu", [y])
        elif layer.clip != (None, None):
            bounds = ("" if bound is None else self.constant(bound, np.float32) for bound in layer.clip)
            y = self.node("Clip", [y, *bounds])
        self.values[layer.name] = y

    def add_loss(self) -> None:
        chosen = self.node("GatherElements", [self.node("LogSoftmax", ["logits"], axis=1), "labels"], axis=1)
        self.node("Neg", [self.node("ReduceMean", [chosen], keepdims=0)], "loss")

    def _compute(self, layer: Layer) -> str:
        parameters = list(layer.parameters)
        if layer.op == "constant":
            return parameters[0]
        x, *others = xs = [self._input(layer, name) for name in layer.inputs]
        match layer.op:
            case "conv":
                return self.node("Conv", [x, *parameters], group=layer.groups, **_window(layer))
            case "fc":
                rows = x if len(layer.in_shape) == 1 else self.node("Flatten", [x])
                return self.node("Gemm", [rows, *parameters], transB=1)
            case "maxpool":
                return self.node("MaxPool", [x], **_window(layer))
            case "avgpool":
                return self._average(layer, x)
            case "concat":
                return self.node("Concat", xs, axis=1)
            case "sum":
                return self.node("Add" if len(others) == 1 else "Sum", xs)
            case "mul":
                return self.node("Mul", xs)
            case "scale" if len(layer.in_shape) == 2:
                return self.node("Add", [self.node("Mul", [x, parameters[0]]), parameters[1]])
            case "scale":
                mean, variance = (self.constant(np.full(layer.in_shape[0], i), np.float32) for i in (0, 1))
                return self.node("BatchNormalization", [x, *parameters, mean, variance], epsilon=0.0)
            case "sigmoid":
                return self.node("Sigmoid", [x])
            case "silu":
                return self.node("Mul", [x, self.node("Sigmoid", [x])])
            case "hardswish":
                return self.node("HardSwish", [x])
            case "softmax":
                return self.node("Softmax", [x], axis=layer.channel_axis)
            case "gelu" | "gelu_tanh":
                return self._gelu(layer, x)
            case "tanh":
                return self.node("Tanh", [x])
            case "slice":
                edges = zip(
                    *((each.start, each.stop, axis) for axis, each in enumerate(layer.part, 1)), strict=True
                )
                return self.node("Slice", [x, *map(self.constant, edges)])
            case "embedding":
                return self.node("Gather", [parameters[0], self._rows(layer, x)])
            case "linear":  # Both runtimes transpose the weights once, as they load them.
                product = self.node("MatMul", [x, self.node("Transpose", parameters[:1], perm=[1, 0])])
                return self.node("Add", [product, parameters[1]])
            case "layer_norm":
                return self._layer_norm(layer, x)
            case "attention":
                return self._attention(layer, *xs)
            case "matmul":
                a, b = (
                    self._reshape(self.values[each], (layer.groups, -1, self.shapes[each][1]))
                    for each in layer.inputs
                )
                b = self.node("Transpose", [b], perm=[0, 1, 3, 2]) if layer.transposed else b
                return self._reshape(self.node("MatMul", [a, b]), layer.out_shape)
            case "reshape":
                if layer.axes:
                    order = [0, *(axis + 1 for axis in layer.axes)]
                    x = self.node("Transpose", [self._reshape(x, layer.view)], perm=order)
                return self._reshape(x, layer.out_shape)
        raise ValueError(f"this engine has no layer {layer.op}")

    def _input(self, layer: Layer, name: str) -> str:
        """A constant gains a batch dimension, unless the layer's other inputs give it one."""
        if name in self.unbatched and (layer.op == "concat" or self.unbatched.issuperset(layer.inputs)):
            return self.node("Expand", [self.values[name], self.constant([self.batch, *self.shapes[name]])])
        return self.values[name]

    def _reshape(self, x: str, shape: Shape) -> str:
        return self.node("Reshape", [x, self.constant([self.batch, *shape])])

    def _gelu(self, layer: Layer, x: str) -> str:
        if layer.op == "gelu":
            gate = self.node("Erf", [self.node("Div", [x, self.number(sqrt(2))])])
            return self.node(
                "Mul", [self.node("Mul", [x, self.node("Add", [gate, self.number(1)])]), self.number(0.5)]
            )
        cubic = self.node(
            "Add", [x, self.node("Mul", [self.node("Pow", [x, self.number(3)]), self.number(0.044715)])]
        )
        gate = self.node("Tanh", [self.node("Mul", [cubic, self.number(sqrt(2 / pi))])])
        return self.node(
            "Mul", [self.node("Mul", [x, self.number(0.5)]), self.node("Add", [gate, self.number(1)])]
        )

    def _rows(self, layer: Layer, tokens: str) -> str:
        if layer.padding_token is None:
            return tokens
        padding = self.constant(layer.padding_token)
        is_real = self.node(
            "Cast", [self.node("Not", [self.node("Equal", [tokens, padding])])], to=TensorProto.INT64
        )
        return self.node(
            "Add", [self.node("Mul", [self.node("CumSum", [is_real, self.constant(1)]), is_real]), padding]
        )

    def _layer_norm(self, layer: Layer, x: str) -> str:
        is_map = len(layer.in_shape) == 3
        x = self.node("Transpose", [x], perm=[0, 2, 3, 1]) if is_map else x
        y = self.node("LayerNormalization", [x, *layer.parameters], axis=-1, epsilon=float(layer.eps))
        return self.node("Transpose", [y], perm=[0, 3, 1, 2]) if is_map else y

    def _attention(self, layer: Layer, q: str, k: str, v: str, mask: str = "") -> str:
        dim = layer.in_shape[1] // layer.heads
        q, k, v = (
            self.node("Transpose", [self._reshape(x, (-1, layer.heads, dim))], perm=order)
            for x, order in ((q, [0, 2, 1, 3]), (k, [0, 2, 3, 1]), (v, [0, 2, 1, 3]))
        )
        scores = self.node("Div", [self.node("MatMul", [q, k]), self.number(sqrt(dim))])
        if mask or layer.causal:
            hider = self._hider(mask, layer.causal, layer.in_shape[0], layer.rows)
            scores = self.node("Add", [scores, hider])
        y = self.node("MatMul", [self.node("Softmax", [scores], axis=3), v])
        if mask and mask not in self._tokens:  # Only a computed mask can leave a query without any key.
            sees = self.node("Equal", [self.node("ReduceMax", [hider, self.constant([3])]), self.number(0)])
            y = self.node("Where", [sees, y, self.number(0)])
        return self._reshape(self.node("Transpose", [y], perm=[0, 2, 1, 3]), layer.out_shape)

    def _hider(self, mask: str, causal: bool, queries: int, keys: int) -> str:
        """Names what is added to the scores, to hide some keys. Layers share it, as they do in an export."""
        if (key := (mask, causal, queries, keys)) not in self._hiding:
            lowest = np.finfo(np.float32).min
            hider = self.constant(lowest * ~np.tri(queries, keys, dtype=bool) if causal else 0, np.float32)
            if mask:
                is_seen = self.node("Cast", [self._reshape(mask, (1, 1, keys))], to=TensorProto.BOOL)
                hider = self.node("Where", [is_seen, hider, self.constant(lowest, np.float32)])
            self._hiding[key] = hider
        return self._hiding[key]

    def _average(self, layer: Layer, x: str) -> str:
        window = _window(layer)
        if layer.window.kernel == layer.in_shape[1:] and not any(window["pads"]):
            return self.node("GlobalAveragePool", [x])
        if layer.counted_pad and any(layer.counted_pad):  # ONNX counts all of the padding or none.
            top, left, bottom, right = layer.counted_pad
            x = self.node("Pad", [x, self.constant([0, 0, top, left, 0, 0, bottom, right])])
            window["pads"] = [a - b for a, b in zip(window["pads"], layer.counted_pad, strict=True)]
        return self.node("AveragePool", [x], count_include_pad=int(layer.counted_pad is None), **window)


def _window(layer: Layer) -> dict[str, Any]:
    window = layer.window
    return {
        "kernel_shape": window.kernel,
        "strides": window.stride,
        "dilations": window.dilation,
        "pads": [*window.pad, *window.pad_after],
    }
