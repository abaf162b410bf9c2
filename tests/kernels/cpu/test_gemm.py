import numpy as np
import pytest
from benchbook.kernels import cpu, reference
from cpu_checks import assert_close, examples, fenced, layouts, normal, seeds, writable_layouts
from hypothesis import given
from hypothesis import strategies as st

sizes = st.one_of(st.integers(0, 20), st.integers(0, 150), st.sampled_from([257, 600]))


@examples(150)
@given(sizes, sizes, sizes, layouts, layouts, seeds)
def test_product_of_any_sizes_and_layouts(m, n, k, a_layout, b_layout, seed):
    a, b = normal(seed, (m, k), (k, n))
    assert_close(cpu.gemm(a_layout(a), b_layout(b)), reference.gemm(a, b), scale=1)


@examples(100)
@given(
    sizes, sizes, sizes, st.sampled_from([0, 1, -0.5]), st.sampled_from([0, 1, 3.0]), writable_layouts, seeds
)
def test_alpha_and_beta_update_out_in_place(m, n, k, alpha, beta, layout, seed):
    a, b, c = normal(seed, (m, k), (k, n), (m, n))
    out = layout(c)
    assert cpu.gemm(a, b, alpha=alpha, beta=beta, out=out) is out
    assert_close(out, alpha * reference.gemm(a, b) + beta * c, scale=1)


@pytest.mark.parametrize("trans_a", [False, True])
@pytest.mark.parametrize("trans_b", [False, True])
@pytest.mark.parametrize(
    ("m", "k", "n"),
    [
        *[(10, 576, 75), (17, 10, 10), (1000, 10, 100), (10, 10, 10)],  # darknet's accuracy shapes
        *[(7, 40_000, 5), (70, 2100, 300), (3200, 33, 20)],  # partial sums, several blocks, many rows
        *[(301, 999, 1), (1, 999, 301), (4, 999, 301), (1, 100_000, 1)],  # vectors
    ],
)
def test_every_transpose(m, k, n, trans_a, trans_b):
    a, b = normal(0, (m, k), (k, n))
    result = cpu.gemm(a.copy("F") if trans_a else a, b.copy("F") if trans_b else b)
    assert_close(result, reference.gemm(a, b), limit=2e-5)


def test_beta_is_applied_once_to_a_long_sum():
    a, b, c = normal(0, (9, 30_000), (30_000, 11), (9, 11))
    assert_close(cpu.gemm(a, b, alpha=0.01, beta=2, out=c.copy()), 0.01 * reference.gemm(a, b) + 2 * c)


def test_beta_zero_ignores_nan_in_out():
    a, b = normal(0, (9, 5), (5, 21))
    assert_close(cpu.gemm(a, b, out=np.full((9, 21), np.nan, np.float32)), reference.gemm(a, b))


def test_nan_reaches_only_its_row_and_column():
    a, b = normal(0, (13, 40), (40, 70))
    a[12, 3] = b[39, 69] = np.nan
    np.testing.assert_array_equal(np.isnan(cpu.gemm(a, b)), np.isnan(a @ b))


@pytest.mark.parametrize("which", [0, 1])
def test_out_may_be_an_operand(which):
    operands = normal(0, (300, 300), (300, 300))
    exact = reference.gemm(*operands) + operands[which]
    assert_close(cpu.gemm(*operands, beta=1, out=operands[which]), exact)


def test_broadcast_operands():
    row, column = normal(0, (1, 40), (40, 1))
    a, b = np.broadcast_to(row, (9, 40)), np.broadcast_to(column, (40, 33))
    assert_close(cpu.gemm(a, b), reference.gemm(a, b))


def test_neighbours_of_out_are_untouched():
    a, b = normal(0, (7, 9), (9, 19))
    frame = np.full((9, 21), 7, np.float32)
    cpu.gemm(a, b, out=frame[1:-1, 1:-1])
    frame[1:-1, 1:-1] = 7
    assert (frame == 7).all()


@examples(60)
@given(sizes, sizes, sizes, st.booleans(), st.booleans())
def test_no_access_strays_outside_the_arrays(m, n, k, transposed, at_end):
    a, b, c = normal(0, (m, k), (k, n), (m, n))
    left, right = (fenced(x.T, at_end=at_end).T if transposed else fenced(x, at_end=at_end) for x in (a, b))
    assert_close(
        cpu.gemm(left, right, beta=1, out=fenced(c, at_end=at_end)), reference.gemm(a, b) + c, scale=1
    )


@examples(80)
@given(sizes, sizes, sizes, st.sampled_from([bool, np.uint8, np.int32, np.float32]), st.booleans(), seeds)
def test_binary_product(m, n, k, dtype, accumulate, seed):
    flags = np.random.default_rng(seed).choice([0, 0, 1, 2], (k, m)).astype(dtype).T
    b, c = normal(seed, (k, n), (m, n))
    result = cpu.gemm_bin(flags, b, out=c.copy() if accumulate else None)
    assert_close(result, reference.gemm_bin(flags, b) + accumulate * c, scale=1)
