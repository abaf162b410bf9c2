from math import prod

import numpy as np
import pytest
from benchbook.kernels import cpu, reference
from benchbook.kernels.cpu.layers import reduction
from benchbook.kernels.cpu.runtime.memory import Workspace
from benchbook.kernels.cpu.runtime.plan import Plan
from cpu_checks import assert_close, examples, fenced, layouts, normal, seeds
from hypothesis import given
from hypothesis import strategies as st

FUNCTIONS = ["sum", "mean", "max", "min"]
sizes = st.one_of(st.integers(1, 9), st.integers(1, 70), st.sampled_from([2049, 4100]))
shapes = st.lists(sizes, min_size=1, max_size=4).map(tuple).filter(lambda shape: prod(shape) < 300_000)


@examples(300)
@given(shapes, st.integers(-4, 3), st.sampled_from(FUNCTIONS), st.sampled_from([-9, 0, 9]), layouts, seeds)
def test_any_shape_axis_and_layout(shape, axis, fn, offset, layout, seed):
    axis = axis % len(shape) - (len(shape) if axis < 0 else 0)
    a = normal(seed, shape)[0] + offset
    limit = 0 if fn in ("max", "min") else 1e-5
    scale = np.sqrt(shape[axis]) if fn == "sum" else 1
    assert_close(cpu.reduce(layout(a), axis, fn), reference.reduce(a, axis, fn), scale=scale, limit=limit)


@pytest.mark.parametrize(("shape", "axis"), [((20_000_000,), 0), ((3, 3_000_000), 1), ((3_000_000, 3), 0)])
def test_long_sums_stay_accurate(shape, axis):
    a = np.random.default_rng(0).random(shape, np.float32)
    assert_close(cpu.reduce(a, axis), reference.reduce(a, axis), limit=1e-6)


@examples(150)
@given(shapes, st.sampled_from(FUNCTIONS), seeds)
def test_nan_and_infinity_are_treated_as_in_numpy(shape, fn, seed):
    rng = np.random.default_rng(seed)
    a, axis = rng.integers(-9, 9, shape).astype(np.float32), int(rng.integers(len(shape)))
    a.flat[rng.integers(a.size, size=4)] = rng.choice([np.nan, np.inf, -np.inf], 4)
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(cpu.reduce(a, axis, fn), reference.reduce(a, axis, fn), rtol=1e-6)


@pytest.mark.parametrize("shape", [(0,), (0, 5), (3, 0), (3, 0, 5)])
def test_an_empty_axis_sums_to_zero_and_has_no_mean_or_extreme(shape):
    a, axis = np.zeros(shape, np.float32), shape.index(0)
    np.testing.assert_array_equal(cpu.reduce(a, axis), a.sum(axis), strict=True)
    assert np.isnan(cpu.reduce(a, axis, "mean")).all()
    with pytest.raises(ValueError, match="empty"):
        cpu.reduce(a, axis, "max")


def test_an_empty_result():
    assert cpu.reduce(np.zeros((0, 5), np.float32), 1, "max").shape == (0,)


@examples(60)
@given(shapes, st.booleans(), st.booleans())
def test_no_access_strays_outside_the_array(shape, last_axis, at_end):
    (a,), axis = normal(0, shape), -1 if last_axis else 0
    np.testing.assert_array_equal(cpu.reduce(fenced(a, at_end=at_end), axis, "max"), a.max(axis))


extent = st.one_of(st.just(1), st.integers(1, 40), st.sampled_from([100, 257, 600, 2049, 17_000, 70_001]))
extents = st.tuples(extent, extent, extent).filter(lambda shape: prod(shape) < 2_500_000)


@examples(250)
@given(extents, st.sampled_from([1, 2, 3, 16]), st.sampled_from(["sum", "max", "min"]), st.booleans())
def test_every_element_counts_once_however_the_work_is_cut(shape, threads, fn, at_end):
    a = np.random.default_rng(0).integers(1, 200, shape).astype(np.float32)  # sums of these are exact
    out = fenced(np.full(shape[::2], np.nan, np.float32), at_end=at_end)
    Plan(reduction.reduce(Workspace(threads), fenced(a, at_end=at_end), out, fn), 1).run()
    np.testing.assert_array_equal(out, reference.reduce(a, 1, fn))
