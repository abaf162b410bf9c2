import gc
import sys
import tracemalloc

import numpy as np
import psutil
import pytest
from benchbook.kernels import reference
from benchbook.kernels.cpu.operators import conv_operator
from benchbook.kernels.cpu.runtime.memory import Workspace, assign
from benchbook.kernels.cpu.runtime.plan import allowed_threads
from benchbook.kernels.cpu.simd.target import LANES
from benchbook.kernels.problems import Conv, Layer, Network, Window
from benchbook.workflow.engines import numba_cpu
from benchbook.workflow.engines.interface import Setup
from cpu_checks import assert_close
from making import make_inputs


def planned_bytes(plan):
    """Returns the bytes that planning allocates, and the plan. Most are never touched, so cost little."""
    plan()  # The first call compiles.
    tracemalloc.start()
    try:
        planned = plan()
        return tracemalloc.get_traced_memory()[0], planned
    finally:
        tracemalloc.stop()


def one_conv(channels, side, window):
    shape = (channels, side, side)
    out = (channels, *window.output_size(side, side))
    return Network(1, shape, (Layer("only", "conv", ("data",), shape, out, window),), inference=True)


def prepare(network):
    return numba_cpu.prepare(network, Setup(min(allowed_threads(), 2), ("fw",)))


@pytest.mark.parametrize(
    "conv",
    [
        Conv(128, 64, 64, 64, 128, Window((9, 9))),
        Conv(128, 128, 32, 32, 128, Window((9, 9))),
        Conv(128, 384, 13, 13, 384, Window((3, 3))),
    ],
)
def test_the_temporaries_of_a_large_layer_stay_within_bounds(conv):
    total, operator = planned_bytes(lambda: conv_operator(conv, 2, ("fw", "bw")))
    operands = sum(array.nbytes for array in (operator.inputs | operator.outputs).values())
    assert 0 < total - operands < 240e6


def test_a_layer_with_very_few_channels_takes_little_memory():
    total, _ = planned_bytes(lambda: conv_operator(Conv(8, 2, 64, 64, 7, Window((12, 12))), 2, ("fw", "bw")))
    assert total < 2e6 * LANES + 30e6


def test_a_plan_that_is_dropped_frees_its_memory_without_the_collector():
    network = one_conv(128, 56, Window((3, 3), pad=(1, 1)))
    gc.disable()
    try:
        kept, _ = planned_bytes(lambda: prepare(network))
        dropped, _ = planned_bytes(lambda: prepare(network) and None)
    finally:
        gc.enable()
    assert dropped < kept / 100


def test_a_later_pass_takes_its_temporaries_from_an_earlier_one_without_overlap():
    space = Workspace(1)
    earlier = space.temporary("first", (1000,))
    space.begin_pass()
    arrays = [space.temporary(role, (300,)) for role in ("second", "first", "third")]
    assert [np.shares_memory(array, earlier) for array in arrays] == [True, True, False]
    assert not np.shares_memory(arrays[0], arrays[1])
    assert all(array.ctypes.data % 64 == 0 for array in arrays)


@pytest.mark.skipif(LANES != 16, reason="narrower vectors gain more; test_targets.py runs this with 16 lanes")
def test_huge_filters_are_not_prepared_at_four_times_their_size_for_a_slight_gain():
    network = one_conv(1024, 12, Window((3, 3), pad=(1, 1)))
    total, program = planned_bytes(lambda: prepare(network))
    assert "weights prepared" in program.algorithms()["only"]
    assert total < 3 * 4 * np.prod(network.parameters["only.weight"])


@pytest.mark.skipif(sys.platform != "linux", reason="other systems take pages back lazily")
def test_filters_leave_memory_once_they_are_prepared():
    network = one_conv(2048, 4, Window((1, 1)))
    inputs, program, process = make_inputs(network, 0), prepare(network), psutil.Process()
    before = process.memory_info().rss  # This includes the prepared copy, which planning zeroes.
    program.load(inputs)
    assert process.memory_info().rss - before < inputs["only.weight"].nbytes / 2


@pytest.mark.parametrize("window", [Window((1, 1)), Window((3, 3)), Window((3, 3), (2, 2))])
def test_any_input_may_be_loaded_alone_after_the_filters_are_released(window):
    network = one_conv(128, 20, window)
    inputs, program = make_inputs(network, 0), prepare(network)
    program.load(inputs)
    for name, array in make_inputs(network, 0, 1).items():
        inputs[name] = array
        program.load({name: array})
        program.runner("fw", 1)()
        assert_close(program.read("logits"), reference.logits(network, inputs), scale=0.1)


def test_a_large_copy_on_several_threads_reaches_every_element():
    values = np.random.default_rng(0).random((1025, 1031), np.float32)
    target = np.zeros((1031, 1025), np.float32).T
    assign(target, values, 3)
    np.testing.assert_array_equal(target, values)
