"""What both libraries' transformer operators must do. A test class supplies the fixture `library`."""

import numpy as np
import pytest
from benchbook.kernels import reference
from cpu_checks import LAYOUTS, assert_close, normal


class SequenceChecks:
    @pytest.mark.parametrize("causal", [False, True])
    @pytest.mark.parametrize(
        ("queries", "keys", "dim"),
        [(1, 1, 1), (1, 1, 8), (1, 70, 5), (67, 67, 12), (19, 141, 7), (70, 9, 68)],
    )
    def test_attention_on_ragged_sizes(self, library, queries, keys, dim, causal):
        q, k, v = normal(0, (2, 3, queries, dim), *[(2, 3, keys, dim)] * 2)
        out = library.attention(q, k, v, causal=causal)
        assert_close(out, reference.attention(q, k, v, causal), limit=1e-5)

    @pytest.mark.parametrize("causal", [False, True])
    @pytest.mark.parametrize("order", [1, -1])
    def test_attention_on_logits_of_ten_thousand(self, library, causal, order):
        """Scores rise or fall through ±1e4 along the keys, so the running maximum has to follow them."""
        q, k, v = normal(1, *[(1, 2, 150, 4)] * 3)
        q[..., 0], k[..., 0] = 2 * np.sign(q[..., 0]), np.linspace(-1e4, 1e4, 150)[::order]
        assert_close(library.attention(q, k, v, causal=causal), reference.attention(q, k, v, causal))

    @pytest.mark.parametrize("level", [-1e4, 1e4])
    def test_equal_logits_of_ten_thousand_share_the_weight(self, library, level):
        (v,), ones = normal(2, (1, 1, 140, 4)), np.ones((1, 1, 140, 4), np.float32)
        out = library.attention(ones * level / 2, ones, v)
        assert_close(out, np.broadcast_to(v.mean(2, np.float64, keepdims=True), v.shape))

    def test_a_nan_reaches_only_the_queries_that_see_it(self, library):
        q, k, v = normal(3, *[(1, 1, 70, 4)] * 3)
        q[0, 0, 3, 1] = k[0, 0, 66, 2] = np.nan
        spoilt = np.isnan(library.attention(q, k, v, causal=True)).all(-1)[0, 0]
        assert list(np.flatnonzero(spoilt)) == [3, 66, 67, 68, 69]

    @pytest.mark.parametrize("shape", [(1,), (3, 1), (2, 3, 5), (70, 8), (5, 771), (2, 4104)])
    @pytest.mark.parametrize("mean", [0, 1e4])
    def test_layer_norm_on_ragged_sizes_and_far_from_zero(self, library, shape, mean):
        x, weight, bias = normal(4, shape, shape[-1:], shape[-1:])
        x += mean
        assert_close(library.layer_norm(x, weight, bias), reference.layer_norm(x, weight, bias), limit=1e-5)

    def test_layer_norm_adds_eps_to_the_variance(self, library):
        x, ones = np.array([[-3, 3], [7, 7]], np.float32), np.ones(2, np.float32)
        np.testing.assert_allclose(library.layer_norm(x, ones, ones, 16), [[0.4, 1.6], [1, 1]], rtol=1e-6)

    @pytest.mark.parametrize(("shape", "axis"), [((1,), 0), ((70, 8), 1), ((3, 1301), 1), ((2, 300, 5), 1)])
    @pytest.mark.parametrize("level", [-1e4, 0, 1e4])
    def test_softmax_on_ragged_sizes_and_logits_of_ten_thousand(self, library, shape, axis, level):
        x = normal(5, shape)[0] + level
        x.flat[0] *= -1
        np.testing.assert_allclose(library.softmax(x, axis), reference.softmax(x, axis), rtol=3e-6)

    @pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
    def test_any_layout_gives_the_same_bits(self, library, layout):
        q, k, v, weight, bias = normal(6, *[(1, 2, 5, 3)] * 3, (3,), (3,))
        for function, arrays in (library.attention, (q, k, v)), (library.layer_norm, (q, weight, bias)):
            np.testing.assert_array_equal(function(*map(layout, arrays)), function(*arrays))

    def test_empty_arrays_give_empty_results(self, library):
        q, k, row = normal(0, (1, 2, 0, 3), (1, 2, 4, 3), (3,))
        results = library.attention(q, k, k), library.layer_norm(q, row, row), library.softmax(q)
        assert [each.shape for each in results] == [q.shape] * 3

    def test_arguments_that_do_not_fit_are_named(self, library):
        q, k, row = normal(0, (1, 2, 5, 3), (1, 2, 4, 3), (3,))
        for call, error, cause in [
            (lambda: library.attention(q[0], k, k), ValueError, "q must have 4 dimensions"),
            (lambda: library.attention(q, k, q), ValueError, r"v must have shape \(1, 2, 4, 3\)"),
            (lambda: library.attention(q, k[:, :1], k), ValueError, r"k must have shape \(1, 2, 4, 3\)"),
            (lambda: library.attention(q, k[:, :, :0], k[:, :, :0]), ValueError, "no keys"),
            (lambda: library.attention(q, k, k.astype(float)), TypeError, "v must be float32"),
            (lambda: library.layer_norm(q, row[:2], row), ValueError, r"weight must have shape \(3,\)"),
            (lambda: library.layer_norm(q, row, row, -1), ValueError, "eps must be"),
        ]:
            with pytest.raises(error, match=cause):
                call()
