"""ONNX models for tests, and ways to run one."""

import os
from importlib import import_module

import numpy as np
import pytest
from benchbook.workflow.engines.interface import Setup

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Tests also import ONNX Runtime without its adapter.
optional = import_module if os.environ.get("CI") else pytest.importorskip  # CI has every extra
onnx, onnxruntime = optional("onnx"), optional("onnxruntime")
node = onnx.helper.make_node
FLOAT = onnx.TensorProto.FLOAT


def weights(**shapes):
    rng = np.random.default_rng(0)
    return {name: rng.normal(0, 0.3, shape).astype(np.float32) for name, shape in shapes.items()}


def make_model(nodes, shape, constants=None, opset=17, kind=FLOAT):
    """Its input is x and its output y."""
    x, y = (onnx.helper.make_tensor_value_info(*each) for each in (("x", kind, shape), ("y", kind, None)))
    tensors = [onnx.numpy_helper.from_array(np.asarray(a), name) for name, a in (constants or {}).items()]
    graph = onnx.helper.make_graph(nodes, "test", [x], [y], tensors)
    return onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", opset)], ir_version=9)


def classifier(shape=(1, 3, 8, 8), activation="Relu", classes=5):
    """With the batch written into a Reshape, as exporters do when it is fixed."""
    nodes = [
        node("Conv", ["x", "w", "b"], ["a"], "/stem/Conv", pads=[1, 1, 1, 1]),
        node(activation, ["a"], ["r"]),
        node("GlobalAveragePool", ["r"], ["p"]),
        node("Reshape", ["p", "flat"], ["f"]),
        node("Gemm", ["f", "v", "c"], ["y"], transB=1),
    ]
    flat = {"flat": [shape[0] if isinstance(shape[0], int) else -1, 4]}
    return make_model(nodes, shape, weights(w=(4, 3, 3, 3), b=4, v=(classes, 4), c=classes) | flat)


def saved(model, path, **options):
    onnx.save(model, path, **options)
    return path


def run_file(path, data):
    """ONNX Runtime's output for the file as it stands, one image at a time."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(path, options)
    name = session.get_inputs()[0].name
    return np.stack([session.run(None, {name: image[None]})[0].ravel() for image in data])


def run_engine(engine, network, inputs, path=None, device="cpu"):
    program = engine.prepare(network, Setup(1, ("fw",), device, model=path))
    program.load(inputs)
    program.poison()
    program.runner("fw", 1)()
    return np.array(program.read("logits"))
