"""Real exports from both of PyTorch's exporters, against PyTorch's own answer."""

from pathlib import Path

import numpy as np
import pytest
from benchbook.kernels import reference
from benchbook.workflow.workloads.definitions import definition_of
from classifiers import FAMILIES, IMAGE, densenet, efficientnet, export, mobilenet_v3, resnet, torch, trained
from models import optional, run_engine

WAYS = {
    "opset 11": {"dynamo": False, "opset_version": 11, "do_constant_folding": False},
    "opset 17, dynamic": {"dynamo": False, "opset_version": 17, "dynamic": True},
    "opset 13, batch 2": {"dynamo": False, "opset_version": 13, "batch": 2},
    "dynamo": {"dynamo": True},
}
CASES = [(family, way) for family in FAMILIES for way in WAYS] + [(resnet, "dynamo, dynamic")]
WAYS["dynamo, dynamic"] = {"dynamo": True, "dynamic": True}


def read(family, way):
    from benchbook.workflow.workloads.onnx.reader import read_model, read_weights

    if WAYS[way]["dynamo"]:
        optional("onnxscript")
    model = trained(family)
    workload = read_model(export(model, Path("model.onnx"), **WAYS[way])).at_batch(3)
    assert not workload.problem.model.lacking
    return model, workload, read_weights(workload.problem, workload.model)


@pytest.mark.parametrize(("family", "way"), CASES, ids=lambda each: getattr(each, "__name__", each))
def test_an_export_gives_pytorch_s_answer_at_another_batch_size(family, way):
    from benchbook.workflow.engines import numba_cpu, onnxruntime_cpu

    model, workload, weights = read(family, way)
    network, data = workload.problem, torch.randn(3, *IMAGE)
    inputs, right = weights | {"data": data.numpy()}, model(data).detach().numpy()
    assert definition_of(network).is_sound(workload.passes)
    engines = (run_engine(engine, network, inputs, workload.model) for engine in (onnxruntime_cpu, numba_cpu))
    for got in (reference.logits(network, inputs), *engines):
        np.testing.assert_allclose(got, right, rtol=0, atol=2e-5 * np.abs(right).max())


@pytest.mark.parametrize(
    ("family", "ops"),
    [
        (resnet, "conv maxpool conv conv conv sum conv conv sum avgpool fc"),
        (
            mobilenet_v3,
            "conv hardswish conv hardswish avgpool conv conv mul conv sum avgpool fc hardswish fc",
        ),
        (efficientnet, "conv silu conv silu avgpool conv silu conv sigmoid mul conv sum avgpool fc softmax"),
        (densenet, "conv scale conv concat scale conv concat scale avgpool avgpool fc fc"),
    ],
)
def test_normalisation_padding_and_activations_are_folded(family, ops):
    assert [layer.op for layer in read(family, "opset 11")[1].problem.layers] == ops.split()
