"""ONNX models for tests, and ways to run one."""

import os
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from benchbook.workflow.engines.interface import Setup
from benchbook.workflow.workloads.definitions import definition_of
from making import make_cell
from running import repeat_here
from threadpoolctl import threadpool_limits

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Tests also import ONNX Runtime without its adapter.
optional = import_module if os.environ.get("CI") else pytest.importorskip  # CI has every extra
onnx, onnxruntime = optional("onnx"), optional("onnxruntime")
node = onnx.helper.make_node
FLOAT = onnx.TensorProto.FLOAT
ADAPTERS = ("onnxruntime_cpu", "openvino_cpu")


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


def graph_model(nodes, inputs, outputs=("y",), constants=None, opset=17):
    """`inputs` maps each name to a shape, or to a NumPy type and a shape. The outputs' types are inferred."""
    typed = {name: each if isinstance(each, tuple) else (np.float32, each) for name, each in inputs.items()}
    declared = [
        onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(np.dtype(kind)), shape)
        for name, (kind, shape) in typed.items()
    ]
    tensors = [onnx.numpy_helper.from_array(np.asarray(a), name) for name, a in (constants or {}).items()]
    results = [onnx.helper.make_empty_tensor_value_info(name) for name in outputs]
    graph = onnx.helper.make_graph(nodes, "test", declared, results, tensors)
    opsets = [onnx.helper.make_opsetid(*each) for each in {"": opset}.items()]
    opsets += [onnx.helper.make_opsetid(domain, 1) for domain in {each.domain for each in nodes} - {""}]
    return onnx.shape_inference.infer_shapes(
        onnx.helper.make_model(graph, opset_imports=opsets, ir_version=9)
    )


def steps(*lines):
    """Makes nodes from lines such as "y = Add a b". A line may be paired with the node's attributes."""
    nodes = []
    for line, attributes in ((each, {}) if isinstance(each, str) else each for each in lines):
        outputs, (op, *inputs) = (part.split() for part in line.split("="))
        nodes.append(node(op, [name.strip("_") for name in inputs], outputs, **attributes))
    return nodes


def adapter(name):
    """Imports OpenVINO only through its adapter, which keeps it from sending telemetry."""
    if name == "openvino_cpu" and not (find_spec("openvino") or os.environ.get("CI")):
        pytest.skip("needs the extra openvino")
    return import_module(f"benchbook.workflow.engines.{name}")


def read(model, batch=1, given=None, sequence=None):
    """Saves the model, and returns its network and its file."""
    from benchbook.workflow.workloads.onnx.reader import read_model

    workload = read_model(saved(model, Path("model.onnx")), given).at_batch(batch)
    (workload,) = workload.at_sequences([sequence]) if sequence else [workload]
    return workload.problem, workload.model


def repeat_model(engine, network, path, runs=None):
    """Takes one repetition in this process. With `runs`, the engine runs that file in the model's place."""
    import_module("scipy.special")  # The reference loads SciPy's BLAS, which must be there to be limited.
    setup = Setup(1, ("fw",), model=runs or path)
    with threadpool_limits(1), patch("running.definition_of", lambda *_: definition_of(network, path)):
        return repeat_here(
            make_cell(problem=network, threads=1), lambda: adapter(engine).prepare(network, setup)
        )


def encoder(masks=True):
    """Looks tokens and their types up, and lets them attend to each other as an exported BERT does."""
    nodes = steps(
        "flat = Identity input_ids",
        "words = Gather vocabulary flat",
        "types = Gather segments token_type_ids",
        "sum = Add words types",
        "x = LayerNormalization sum gain",
        ("keys = Transpose x", {"perm": [0, 2, 1]}),
        "scores = MatMul x keys",
        "wide = Unsqueeze attention_mask one",
        ("seen = Cast wide", {"to": onnx.TensorProto.BOOL}),
        "masked = Where seen scores lowest" if masks else "masked = Identity scores",
        "shares = Softmax masked",
        "mixed = MatMul shares x",
        "hidden = Erf mixed",
        ("best = ArgMax hidden", {"axis": -1}),
    )
    names = ("input_ids", "attention_mask", "token_type_ids")
    constants = weights(vocabulary=(50, 8), segments=(2, 8), gain=8) | {
        "one": [1],
        "lowest": np.float32("-inf"),
    }
    return graph_model(nodes, dict.fromkeys(names, (np.int64, ["batch", "n"])), ["hidden", "best"], constants)
