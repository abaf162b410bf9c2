"""Depthwise layers that run in one chain with their neighbours, and the smallest caches."""

from dataclasses import replace

import pytest
from benchbook.kernels.cpu.runtime.machine import machine
from benchbook.kernels.problems import Layer, Network, Window
from cpu_checks import examples, seeds
from cpu_inference import check
from hypothesis import assume, given
from hypothesis import strategies as st
from networks import every_inference_layer

POINT, SQUARE = Window((1, 1)), Window((3, 3), pad=(1, 1))


@pytest.fixture(scope="module", autouse=True)
def small_caches():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BENCHBOOK_CPU_MODEL", "L2=64K,L3=64K,memory=16")
        machine.cache_clear()
        yield
    machine.cache_clear()


def stack(shape, *specifications):
    """Makes a layer from each (name, channels, window). The one named `depthwise` is that."""
    layers, source = [], "data"
    for name, channels, window in specifications:
        out = (channels, *window.output_size(*shape[1:]))
        groups = channels if name == "depthwise" else 1
        layers.append(Layer(name, "conv", (source,), shape, out, window, groups, relu=name != "project"))
        source, shape = name, out
    return layers


def chained(executor):
    return [name for name, algorithm in executor.algorithms().items() if "in a chain" in algorithm]


@examples(60)
@given(st.data(), st.sampled_from(["both", "producer", "consumer"]), st.integers(1, 3), seeds)
def test_a_chain_of_any_shape(data, parts, threads, seed):
    taps, stride = data.draw(st.sampled_from([(3, 1), (3, 2), (5, 1), (5, 2), (2, 2), (4, 1)]))
    pad = data.draw(st.integers(0, taps - stride))
    centre = Window((taps, 3), (stride, stride), (pad, 1), extra_pad=(data.draw(st.integers(-pad, 2)), 0))
    dilated, strided = Window((3, 1), pad=(2, 0), dilation=(2, 1)), Window((3, 3), (2, 2), (1, 1))
    producer, wide = (
        data.draw(st.sampled_from([POINT, strided, dilated])),
        data.draw(st.sampled_from([50, 96])),
    )
    layers = [("expand", wide, producer), ("depthwise", wide, centre), ("project", 19, POINT)]
    layers = layers[parts == "consumer" : 2 if parts == "producer" else 3]
    shape = (
        wide if parts == "consumer" else 3,
        data.draw(st.integers(50, 70)),
        data.draw(st.integers(30, 45)),
    )
    network = Network(data.draw(st.integers(1, 3)), shape, tuple(stack(shape, *layers)), inference=True)
    names = chained(check(network, threads, seed))
    assume(names)
    assert names == [name for name, _, _ in layers]


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_a_residual_is_added_in_place_without_spoiling_the_next_band(threads):
    shape = (12, 40, 30)
    block = ("expand", 72, POINT), ("depthwise", 72, SQUARE), ("project", 12, POINT)
    layers = stack(shape, ("stem", 12, POINT), *block)
    total = Layer("total", "sum", ("stem", "project"), shape, shape)
    executor = check(Network(1, shape, (*layers, total), inference=True), threads)
    assert chained(executor) == ["expand", "depthwise", "project"]
    times = executor.layer_times("fw")
    assert list(times)[:4] == ["stem", "expand", "depthwise", "project"] and min(times.values()) > 0


def test_a_map_that_a_later_layer_reads_stays_out_of_the_chain():
    shape = (12, 40, 30)
    layers = stack(shape, ("expand", 24, POINT), ("depthwise", 24, SQUARE), ("project", 24, POINT))
    total = Layer("total", "sum", ("expand", "project"), layers[0].out_shape, layers[0].out_shape)
    assert chained(check(Network(1, shape, (*layers, total), inference=True), 1)) == ["depthwise", "project"]


@pytest.mark.parametrize("channels", [256, 512])
def test_wide_maps_with_spare_floats_between_their_pixels(channels):
    shape = (5, 13, 11)
    first = ("a", channels, POINT), ("b", channels, SQUARE), ("c", channels, replace(SQUARE, stride=(2, 2)))
    check(Network(2, shape, tuple(stack(shape, *first, ("d", 7, POINT))), inference=True))


def test_every_kind_of_layer_fits_the_smallest_caches():
    check(every_inference_layer(3))
