from math import prod

import numpy as np
import pytest
from benchbook.kernels import cpu
from benchbook.kernels.cpu.layers.softmax import softmax
from benchbook.kernels.cpu.runtime.memory import Workspace
from benchbook.kernels.cpu.runtime.plan import Plan
from benchbook.kernels.problems import Softmax
from benchbook.workflow.engines import numba_cpu
from benchbook.workflow.engines.interface import Setup
from cpu_checks import examples, fenced, layouts, normal, seeds
from hypothesis import given
from hypothesis import strategies as st

sizes = st.one_of(st.integers(1, 9), st.integers(1, 70), st.sampled_from([257, 2049, 4100]))
shapes = st.lists(sizes, min_size=1, max_size=4).map(tuple).filter(lambda shape: prod(shape) < 300_000)
extent = st.one_of(st.just(1), st.integers(1, 40), st.sampled_from([256, 257, 1100, 2049, 33_000, 140_001]))
extents = st.tuples(extent, extent, extent).filter(lambda shape: prod(shape) < 1_000_000)
# These shapes and axes reach each kernel, both with the axis in one piece and with it cut into several.
EVERY_KERNEL = [((5, 3), 1), ((5, 300), 1), ((5, 140_001), 1), ((150, 5), 0), ((1000, 5), 0)]


def assert_is_softmax(y, x, axis, rtol=2e-6):
    """Compares each element with float64 NumPy, so that small results must be accurate too."""
    with np.errstate(invalid="ignore"):
        powers = np.exp(x.astype(np.float64) - x.max(axis, keepdims=True))
    assert (y.dtype, y.shape) == (np.float32, x.shape)
    np.testing.assert_allclose(y, powers / powers.sum(axis, keepdims=True), rtol=rtol, atol=1e-37)


@examples(200)
@given(shapes, st.integers(-4, 3), st.sampled_from([-1000, 0, 1000]), layouts, seeds)
def test_any_shape_axis_and_layout(shape, axis, offset, layout, seed):
    axis = axis % len(shape) - (len(shape) if axis < 0 else 0)
    x = normal(seed, shape)[0] + offset
    given = layout(x)
    assert_is_softmax(cpu.softmax(given, axis), x, axis)
    np.testing.assert_array_equal(given, x)


@examples(150)
@given(extents, st.sampled_from([1, 2, 3, 16]), st.booleans())
def test_no_access_strays_however_the_work_is_cut(shape, threads, at_end):
    (x,), y = normal(0, shape), fenced(np.full(shape, np.nan, np.float32), at_end=at_end)
    Plan(softmax(Workspace(threads), fenced(x, at_end=at_end), y), 1).run()
    assert_is_softmax(y, x, 1)


@pytest.mark.parametrize(("shape", "axis"), [((10_000_000,), 0), ((4, 130_000), 1), ((2_000_000, 3), 0)])
def test_a_long_axis_stays_accurate(shape, axis):
    x = np.random.default_rng(0).random(shape, np.float32)
    assert_is_softmax(cpu.softmax(x, axis), x, axis, rtol=1e-6)


@pytest.mark.parametrize(("shape", "axis"), EVERY_KERNEL)
def test_values_far_apart_neither_overflow_nor_lose_the_small_results(shape, axis):
    x = np.round(40 * normal(0, shape)[0])  # Differences of integers are exact in float32.
    x.flat[:2] = np.finfo(np.float32).min, np.finfo(np.float32).max
    assert_is_softmax(cpu.softmax(x, axis), x, axis)


@pytest.mark.parametrize(("shape", "axis"), EVERY_KERNEL)
@pytest.mark.parametrize("place", [0, -1])
def test_nan_and_infinity_are_treated_as_in_numpy(shape, axis, place):
    (x,) = normal(0, shape)
    lines = np.moveaxis(x, axis, 1)
    lines[0, place], lines[1, place], lines[2] = np.nan, np.inf, -np.inf
    lines[3], lines[3, place] = -np.inf, -200
    y = cpu.softmax(x, axis)
    assert_is_softmax(y, x, axis)
    assert np.count_nonzero(np.moveaxis(y, axis, 1)[3]) == 1


@pytest.mark.parametrize("shape", [(0,), (0, 5), (3, 0), (3, 0, 5)])
def test_an_empty_array_gives_an_empty_result(shape):
    for axis in range(len(shape)):
        assert cpu.softmax(np.zeros(shape, np.float32), axis).shape == shape


@pytest.mark.parametrize(("shape", "axis"), EVERY_KERNEL)
def test_the_engine_follows_new_inputs(shape, axis):
    program = numba_cpu.prepare(Softmax(shape, axis), Setup(1, ("fw",)))
    for x in normal(0, shape, shape):
        program.load({"x": x})
        program.poison()
        program.runner("fw", 2)()
        assert_is_softmax(program.read("y"), x, axis)
        np.testing.assert_array_equal(program.read("x"), x)
