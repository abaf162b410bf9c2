"""Every kernel variant against the reference, on ragged shapes. A trial could pick any, so each is forced."""

import re

import numpy as np
import pytest
from benchbook.kernels import reference
from benchbook.kernels.cuda import catalogue, driver
from benchbook.kernels.cuda.launch import Device
from benchbook.kernels.cuda.plans import Planner, plan_problem, products
from benchbook.kernels.cuda.tiles import SMALL
from benchbook.kernels.problems import DATA, Conv, Gemm, GemmBin, Layer, Network, Reduce, Window
from benchbook.workflow.engines.numba_cuda import CudaProgram
from cuda_report import CAPABILITIES
from interpreted_driver import interpreting
from making import make_inputs
from networks import every_inference_layer, every_layer, every_sequence_layer

SMALL_GPU = Device("small", (9, 0), multiprocessors=4, memory_bytes=2**32)
STEP = 2.0**20


def force(*patterns):
    """Chooses the first candidate that matches a pattern."""

    def choose(task, candidates):
        matching = [name for pattern in patterns for name in candidates if re.search(pattern, name)]
        return (matching or list(candidates))[0]

    return choose


def planned(problem, patterns=(), tile=None, parts=1):
    """With a tile, every matrix product that has such a variant uses it."""
    passes = {"conv": ("fw", "bw"), "network": ("fwbw",)}.get(problem.op, ("fw",))
    if problem.op == "network" and problem.inference:
        passes = ("fw",)
    with pytest.MonkeyPatch.context() as patch:
        if tile:
            offered = catalogue.tiles
            patch.setattr(catalogue, "tiles", lambda *of: [tile] if tile in offered(*of) else offered(*of))
            patch.setattr(products, "_chunks", lambda _, p, t: [-(-p.k // (parts * t.depth)) * t.depth])
        return plan_problem(Planner(SMALL_GPU, force(*patterns)), problem, passes)


def expected(problem, inputs):
    if problem.op == "gemm":
        return {"c": reference.gemm(inputs["a"], inputs["b"])}
    if problem.op == "gemm_bin":
        return {"c": reference.gemm_bin(inputs["flags"], inputs["b"])}
    if problem.op == "reduce":
        return {"out": reference.reduce(inputs["a"], problem.axis, problem.fn)}
    if problem.op == "conv":
        x, w, geometry = inputs["x"], inputs["w"], (problem.window, problem.groups)
        dx, dw, dbias = reference.conv2d_backward(x, w, inputs["dy"], *geometry)
        return {
            "y": reference.conv2d(x, w, inputs.get("bias"), *geometry),
            "dx": dx,
            "dw": dw,
            "dbias": dbias,
        }
    if problem.inference:
        return {"logits": reference.logits(problem, inputs)}
    exact = reference.Evaluation(problem, inputs)
    gradients = dict(exact.gradients())
    outputs = {"logits": exact.logits, "loss": exact.loss, "ddata": gradients.pop("data")}
    return outputs | {name: inputs[name] - STEP * gradient for name, gradient in gradients.items()}


def check(device, problem, plan):
    inputs = make_inputs(problem, seed=1) | {"step_size": np.array(STEP, np.float32)}
    program = CudaProgram(device, plan)
    program.load(inputs)
    program.poison()
    for name in plan.passes:
        program.runner(name, 1)()
    for name, exact in expected(problem, inputs).items():
        result, rms = program.read(name), np.sqrt(np.mean(np.square(exact)))
        assert result.shape == np.shape(exact), name
        assert np.sqrt(np.mean((result - exact) ** 2)) <= 2e-5 * rms, name
        assert np.abs(result - exact).max() <= 2e-4 * rms, name


def product_cases():
    for width, (more, ragged) in ((4, (4, 0)), (1, (3, 1))):
        for tile in catalogue.tiles("nn", width):
            m, n, k = tile.m + more, tile.n + more, 2 * tile.depth + more
            for a, b in np.ndindex(2, 2):
                yield f"gemm-{a}{b}-{tile}-w{width}", Gemm(m, n, k, bool(a), bool(b)), (), tile, 1 + a
            yield f"gated-{tile}-w{width}", gated_product(m, n, k), (), tile, 1
            yield f"bits-{tile}-w{width}", GemmBin(m, n, k + 1), (), tile, 1
            window = Window((3, 2), pad=(1, 2), dilation=(1, 2))
            conv = Conv(2, 8 - 2 * ragged, 7, 9, 12 - 2 * ragged, window, 1 + ragged, bias=True)
            yield f"conv-{tile}-w{width}", conv, ("implicit", "mirrored"), tile, 1 + ragged


def other_cases():
    strided = Window((5, 3), stride=(3, 2), pad=(2, 0), dilation=(1, 2))
    yield "strided-groups", Conv(2, 8, 11, 10, 16, strided, 2, bias=True), ()
    yield "strided-ragged-groups", Conv(2, 6, 11, 10, 9, strided, 3), ()
    yield "stride-beyond-the-filter", Conv(1, 4, 9, 9, 4, Window((2, 2), stride=(4, 3))), ()
    yield "pad-beyond-the-filter", Conv(1, 8, 3, 2, 8, Window((3, 3), pad=(4, 3))), ("winograd",)
    yield "pointwise-groups", Conv(2, 8, 3, 5, 24, Window((1, 1)), 2, bias=True), ()
    yield "filter-as-large-as-the-input", Conv(3, 2, 6, 5, 3, Window((6, 5))), ()
    yield "unfolded", Conv(2, 3, 13, 12, 8, Window((5, 5), (2, 2), (1, 1)), bias=True), ("unfolded",)
    yield "thin-folded", Conv(2, 3, 6, 7, 8, Window((3, 3), pad=(1, 1))), ("implicit", "folded")
    for m, r in catalogue.WINOGRAD:
        conv = Conv(2, 8, 9, 7, 12, Window((r, r), pad=(1, 0)), bias=True)
        yield f"winograd-{m}-{r}", conv, (re.escape(f"F({m},{r})"),)
    for fn in ("sum", "mean", "max", "min"):
        for size in (36, 37):
            yield f"{fn}-rows-{size}", Reduce((19, size), 1, fn), ()
            yield f"{fn}-long-rows-{size}", Reduce((2, 701 * size), 1, fn), (r"parts (?!1$)",)
            yield f"{fn}-middle-{size}", Reduce((3, 21, size), 1, fn), ()
            yield f"{fn}-tall-{size}", Reduce((901, size), 0, fn), (r"parts (?!1$)",)
    yield "every-layer", every_layer(3), ()
    yield "every-layer-beyond-streaming", every_layer(9), ("winograd", "unfolded", "folded", "split")
    yield "aligned-network", aligned_network(5), ("winograd",)
    yield "aligned-network-in-parts", aligned_network(8), ("unfolded", r"streamed parts (?!1$)")
    yield "every-inference-layer", every_inference_layer(2), ()
    yield "every-sequence-layer", every_sequence_layer(2, 5), ()
    yield "gated-in-parts", gated_product(9, 8, 70), (), SMALL, 2
    yield "gated-and-streamed", gated_product(3, 9, 12), ()
    for channels in (8, 5):
        conv = Conv(2, channels, 7, 6, channels, Window((3, 3), pad=(1, 1)), channels, bias=True)
        yield f"depthwise-{channels}", conv, ()
    yield "ragged-pools", ragged_pools(), ()


def gated_product(m, n, k):
    layers = Layer("up", "linear", (DATA,), (m, k), (m, n)), Layer("gate", "gelu", ("up",), (m, n), (m, n))
    return Network(1, (m, k), layers, inference=True)


def aligned_network(batch):
    """What the built-in networks are made of, so that all the 128-bit variants run."""
    same, shrink = Window((3, 3), pad=(1, 1)), Window((3, 3), (2, 2), (1, 1))
    layers = (
        Layer("stem", "conv", ("data",), (3, 6, 5), (8, 6, 5), same, relu=True),
        Layer("wide", "conv", ("stem",), (8, 6, 5), (12, 6, 5), same, relu=True),
        Layer("mean", "avgpool", ("stem",), (8, 6, 5), (8, 6, 5), same),
        Layer("peak", "maxpool", ("stem",), (8, 6, 5), (8, 6, 5), same),
        Layer("both", "concat", ("wide", "mean", "peak", "stem"), (12, 6, 5), (36, 6, 5)),
        Layer("pool", "maxpool", ("both",), (36, 6, 5), (36, 3, 3), shrink),
        Layer("hidden", "fc", ("pool",), (36, 3, 3), (132,), relu=True),
        Layer("logits", "fc", ("hidden",), (132,), (301,)),
    )
    return Network(batch, (3, 6, 5), layers)


def ragged_pools():
    """Includes a window with more taps than a byte can count."""
    layers = (
        Layer("mean", "avgpool", ("data",), (3, 18, 18), (3, 17, 17), Window((2, 2))),
        Layer("mix", "conv", ("mean",), (3, 17, 17), (4, 17, 17)),
        Layer("peak", "maxpool", ("mix",), (4, 17, 17), (4, 1, 1), Window((17, 17))),
        Layer("logits", "fc", ("peak",), (4, 1, 1), (3,)),
    )
    return Network(4, (3, 18, 18), layers)


CASES = {name: rest for name, *rest in (*product_cases(), *other_cases())}


@pytest.mark.parametrize("name", CASES)
def test_matches_the_reference(device, name):
    problem, *choices = CASES[name]
    check(device, problem, planned(problem, *choices))


@pytest.fixture(scope="module")
def last_target(device):
    """NVVM writes other PTX for Blackwell, and so does that of CUDA 12 for Pascal."""
    if device.real:
        pytest.skip("a GPU runs the code for its own target")
    return interpreting(CAPABILITIES[-1])


@pytest.mark.parametrize("name", CASES)
def test_matches_the_reference_on_the_last_target(last_target, name):
    problem, *choices = CASES[name]
    with driver.substituted(last_target):
        check(last_target, problem, planned(problem, *choices))


def test_the_cases_run_every_variant():
    used = {launch.kernel for case in CASES.values() for launch in planned(*case).launches}
    assert used | {catalogue.REARRANGE} == set(catalogue.catalogue())  # the library's tests cover that one


def test_patches_too_many_to_fold_at_once_are_folded_in_turns(device, monkeypatch):
    monkeypatch.setattr("benchbook.kernels.cuda.plans.convolution._MOST_FOLDED_WORDS", 1500)
    network = aligned_network(5)
    plan = planned(network, ("implicit", "folded"))
    assert sum(launch.kernel.name.startswith("fold_patches") for launch in plan.launches) > 4
    check(device, network, plan)
