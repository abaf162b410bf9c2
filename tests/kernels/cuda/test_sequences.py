import numpy as np
import pytest
from benchbook.kernels import cuda, reference
from benchbook.kernels.problems import Attention
from benchbook.workflow.engines import numba_cuda
from benchbook.workflow.engines.interface import Setup
from cpu_checks import assert_close
from making import make_inputs
from networks import ACTIVATIONS, activation, every_sequence_layer
from sequence_checks import SequenceChecks


class TestOperators(SequenceChecks):
    @pytest.fixture
    def library(self, device):
        return cuda


def run(problem, inputs, output):
    program = numba_cuda.prepare(problem, Setup(1, ("fw",), "cuda"))
    program.load(inputs)
    program.poison()
    program.runner("fw", 2)()
    return program.read(output)


@pytest.mark.parametrize("sequence", [1, 70])
def test_every_layer_of_a_transformer(device, sequence):
    network = every_sequence_layer(2, sequence)
    inputs = make_inputs(network, seed=3)
    assert_close(run(network, inputs, "logits"), reference.logits(network, inputs))


@pytest.mark.parametrize("op", ACTIVATIONS)
def test_an_activation_is_accurate_at_every_size(device, op):
    network, inputs = activation(op)
    got, right = run(network, inputs, "logits"), reference.logits(network, inputs)
    assert np.all(
        np.abs(got - right) <= 4e-7 * np.maximum(np.abs(right), np.minimum(np.abs(inputs["data"]), 1))
    )


def test_causal_attention_skips_the_hidden_blocks(device):
    if device.real:
        pytest.skip("only the interpreter counts instructions")
    programs = [
        numba_cuda.prepare(Attention(1, 1, 256, 8, causal), Setup(1, ("fw",), "cuda"))
        for causal in (False, True)
    ]
    for program in programs:
        program.load(make_inputs(Attention(1, 1, 256, 8), seed=0))
    graphs = [program.runner("fw", 1) for program in programs]
    whole, causal = device.time([each.handle for each in graphs])
    assert causal < 0.7 * whole
