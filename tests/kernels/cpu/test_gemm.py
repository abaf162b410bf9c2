import numpy as np
import pytest
from benchbook.kernels import cpu, reference
from benchbook.kernels.cpu.matmul import binary, strided
from benchbook.kernels.cpu.runtime.memory import Workspace
from benchbook.kernels.cpu.runtime.plan import Plan
from benchbook.kernels.cpu.runtime.sink import Sink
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
        *[(1, 70, 9000), (2, 70, 9000), (900, 9, 2), (150, 300, 7), (12, 300, 500), (90, 3, 5000)],  # skinny
        *[(150, 700, 196), (71, 1100, 641)],  # leftover rows and columns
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


skinny = st.one_of(st.integers(1, 18), st.sampled_from([64, 65, 130, 200, 700, 4200]))
shapes = st.tuples(skinny, skinny, skinny).filter(lambda shape: np.prod(shape) < 20_000_000)
thread_counts = st.sampled_from([1, 2, 3, 16])


def run_on_fenced(plan, threads, b, c, beta, at_end):
    """Plans plan(space, b, sink) for `threads` threads, runs it on one, and returns the result."""
    out = fenced(c if beta else np.full_like(c, np.nan), at_end=at_end)
    Plan(plan(Workspace(threads), b, Sink(out, np.float32([-2]), beta)), 1).run()
    return out


def fenced_in_order(array, order, at_end):
    return fenced(array, at_end=at_end) if order == "C" else fenced(array.T, at_end=at_end).T


@examples(250)
@given(
    shapes, thread_counts, st.sampled_from(["CC", "CF", "FC", "FF"]), st.sampled_from([0, 3]), st.booleans()
)
def test_skinny_products_are_right_however_they_are_cut(shape, threads, orders, beta, at_end):
    m, n, k = shape
    a, b, c = normal(0, (m, k), (k, n), (m, n))
    left, right = (fenced_in_order(x, order, at_end) for x, order in zip((a, b), orders, strict=True))
    out = run_on_fenced(
        lambda space, *rest: strided.gemm(space, left, *rest), threads, right, c, beta, at_end
    )
    assert_close(out, -2 * reference.gemm(a, b) + beta * c, scale=np.sqrt(k), limit=2e-5)


@examples(150)
@given(shapes, thread_counts, st.sampled_from("CCF"), st.sampled_from([0, 1]), st.booleans())
def test_binary_products_are_right_however_they_are_cut(shape, threads, order, beta, at_end):
    m, n, k = shape
    values, b, c = normal(0, (m, k), (k, n), (m, n))
    bits, right = (
        fenced_in_order(binary.pack_flags(values > 0), "F", at_end),
        fenced_in_order(b, order, at_end),
    )
    out = run_on_fenced(
        lambda space, *rest: binary.signed_product(space, bits, *rest), threads, right, c, beta, at_end
    )
    assert_close(out, -2 * reference.gemm_bin(values > 0, b) + beta * c, scale=np.sqrt(k), limit=2e-5)


@pytest.mark.parametrize(
    ("m", "n", "algorithm"), [(3, 40, "dense"), (30, 1, "signed dots"), (30, 40, "table lookup")]
)
@pytest.mark.parametrize("spoilers", [[np.nan], [np.inf], [np.inf, -np.inf]])
def test_binary_product_treats_nan_and_infinity_as_a_dense_one(m, n, algorithm, spoilers):
    values, b = normal(0, (m, 75), (75, n))
    b[-len(spoilers) :, -1] = spoilers
    assert binary.algorithm(binary.pack_flags(values > 0), b) == algorithm
    with np.errstate(invalid="ignore"):
        exact = (np.sign(values)[:, :, None] * b.astype(np.float64)).sum(1)
    np.testing.assert_allclose(cpu.gemm_bin(values > 0, b), exact, atol=1e-4)


@pytest.mark.parametrize(("m", "n"), [(1, 1), (1, 70), (12, 1), (12, 20)])
def test_long_sums_of_one_sign_stay_accurate(m, n):
    rng = np.random.default_rng(0)
    a, b = rng.random((m, 200_000), np.float32), rng.random((200_000, n), np.float32)
    assert_close(cpu.gemm(a, b), reference.gemm(a, b), limit=1e-5)
    assert_close(cpu.gemm_bin(a > 0.1, b), reference.gemm_bin(a > 0.1, b), limit=1e-5)
