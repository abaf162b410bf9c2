import json

import numpy as np
import pytest
from benchbook.kernels import reference
from benchbook.kernels.reference.network import forward
from benchbook.workflow.workloads import catalogue
from benchbook.workflow.workloads.definitions import definition_of
from benchbook.workflow.workloads.network import parameter_count
from making import make_inputs
from networks import builtin
from running import CHECKOUT

SHARED = CHECKOUT.parent / "shared" / "workloads"
needs_definitions = pytest.mark.skipif(not SHARED.is_dir(), reason="the outside definitions are absent")
TRAINED = ("alexnet", "overfeat", "vgga", "inception", "mlp")


@pytest.mark.parametrize(
    ("name", "parameters", "macs"),
    [
        ("AlexNet", 61_100_840, 714_188_480),
        ("overfeat", 145_920_872, 2_801_403_904),
        ("VGG-A", 132_863_336, 7_764_777_664),
        ("inception", 6_998_552, 1_582_671_872),
        ("mlp", 4_204_520, 4_188_160),
        ("ResNet-18", 11_689_512, 1_814_073_344),
        ("resnet50", 25_557_032, 4_089_184_256),
        ("mobilenet_v2", 3_504_872, 300_774_272),
        # BERT and GPT-2 are published with 512 and 1024 positions. GPT-2's head there has no weights.
        ("BERT-base", 108_891_648 - 384 * 768, 12 * 128 * (12 * 768**2 + 2 * 128 * 768)),
        (
            "gpt2_small",
            124_439_808 - 896 * 768 + 50257 * 769,
            12 * 128 * (12 * 768**2 + 129 * 768) + 50257 * 768,
        ),
        ("ViT-B16", 86_567_656, 17_563_828_224),
    ],
)
def test_counts(name, parameters, macs):
    network = builtin(name, 5)
    assert (parameter_count(network), definition_of(network).flops()) == (parameters, 2 * 5 * macs)


@needs_definitions
@pytest.mark.parametrize("name", TRAINED)
def test_networks_match_their_definitions(name):
    defined, network = json.loads((SHARED / "networks.json").read_text())["networks"][name], builtin(name, 1)
    assert list(network.input_shape) == defined["input_shape"]
    for layer, expected in zip(network.layers, defined["layers"], strict=True):
        found = vars(layer) | {"inputs": list(layer.inputs), "out_shape": list(layer.out_shape)}
        found |= {key: h for key, (h, w) in vars(layer.window).items() if h == w}
        assert {key: found[key] for key in expected} == expected


@needs_definitions
@pytest.mark.parametrize("name", catalogue.SUITES)
def test_suites_match_their_definitions(name):
    cases = json.loads((SHARED / "operators.json").read_text())[name]["cases"]
    for workload, case in zip(catalogue.suite(name), cases, strict=True):
        problem = workload.problem
        found = dict(vars(problem))
        if problem.op == "conv":
            found |= dict(
                zip(("r", "s", "oh", "ow"), problem.window.kernel + problem.y_shape[2:], strict=True)
            )
            found |= {key: h for key, (h, w) in vars(problem.window).items() if h == w}
        expected = {
            key: tuple(v) if key == "shape" else v for key, v in case.items() if key not in ("name", "julia")
        }
        assert {key: found[key] for key in expected} == expected


@pytest.mark.parametrize("name", TRAINED)
def test_no_activation_or_gradient_is_subnormal_or_infinite(name):
    network = builtin(name, 1)
    evaluation = reference.Evaluation(network, make_inputs(network, 0))
    for arrays in (evaluation._values.items(), evaluation.gradients()):
        for label, array in arrays:
            sizes = np.abs(array.ravel()[:: 1 + array.size // 100_003])
            assert 1e-6 < sizes.max() < 1e4, label
            assert np.mean((sizes > 0) & (sizes < np.finfo(np.float32).tiny)) < 1e-6, label


@pytest.mark.parametrize("name", sorted(catalogue.NETWORKS.keys() - TRAINED))
def test_seeded_weights_keep_every_activation_of_a_network_for_inference_in_range(name):
    network = builtin(name, 1)
    inputs = make_inputs(network, 0)
    values = {name: inputs[name] for name in network.feeds}
    for layer in network.layers:
        y = forward(layer, [values[each] for each in layer.inputs], inputs)
        values[layer.name] = y = np.clip(y, *layer.bounds)
        assert 0.1 < y.std() < 1e3, layer.name
