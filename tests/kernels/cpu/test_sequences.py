import tracemalloc
from math import inf

import numpy as np
import pytest
from benchbook.kernels import cpu, reference
from benchbook.kernels.cpu.layers.attention import attention
from benchbook.kernels.cpu.layers.embedding import embedding
from benchbook.kernels.cpu.layers.layer_norm import layer_norm
from benchbook.kernels.cpu.matmul import strassen
from benchbook.kernels.cpu.network.executor import Executor
from benchbook.kernels.cpu.runtime.memory import Workspace, empty
from benchbook.kernels.cpu.runtime.plan import Plan
from benchbook.kernels.cpu.runtime.sink import Sink
from benchbook.kernels.layers.functions import gelu
from cpu_checks import assert_close, examples, fenced, normal, seeds
from cpu_inference import check
from hypothesis import given
from hypothesis import strategies as st
from networks import ACTIVATIONS, activation, every_sequence_layer
from sequence_checks import SequenceChecks

threads = st.sampled_from([1, 2, 3, 16])
lengths = st.one_of(st.integers(1, 20), st.integers(1, 300))


class TestOperators(SequenceChecks):
    @pytest.fixture
    def library(self):
        return cpu


def unwritten(shape, at_end):
    return fenced(np.full(shape, np.nan, np.float32), at_end=at_end)


@examples(120)
@given(lengths, lengths, st.integers(1, 80), st.booleans(), st.booleans(), threads, st.booleans(), seeds)
def test_attention_strays_nowhere_however_it_is_cut(queries, keys, dim, causal, masked, count, at_end, seed):
    """A random mask also leaves some causal queries without any key."""
    *arrays, noise = normal(seed, (2, 2, queries, dim), *[(2, 2, keys, dim)] * 2, (2, keys))
    q, k, v, mask = (fenced(each, at_end=at_end) for each in (*arrays, np.maximum(noise, 0)))
    out, mask = unwritten(q.shape, at_end), mask if masked else None
    Plan(attention(Workspace(count), q, k, v, out, causal=causal, mask=mask), min(count, 2)).run()
    assert_close(out, reference.attention(q, k, v, causal, mask), scale=0.3, limit=2e-5)


def test_the_memory_of_attention_is_linear_in_the_sequence():
    def peak(length):
        tracemalloc.start()
        cpu.attention(*normal(0, *[(1, 1, length, 16)] * 3))
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(1)
    assert peak(8000) <= 10 * peak(800)


@examples(60)
@given(st.integers(1, 50), lengths, threads, st.booleans())
def test_layer_norm_strays_nowhere(rows, length, count, at_end):
    x, weight, bias = (
        fenced(each, at_end=at_end) for each in normal(0, (rows, length), (length,), (length,))
    )
    y = unwritten(x.shape, at_end)
    Plan(layer_norm(Workspace(count), x, y, weight, bias, 1e-5), 1).run()
    assert_close(y, reference.layer_norm(x, weight, bias), scale=1)


def test_layer_norm_of_a_long_row_stays_accurate():
    x, weight, bias = normal(0, *[(3_000_001,)] * 3)
    assert_close(cpu.layer_norm(x + 5, weight, bias), reference.layer_norm(x + 5, weight, bias), limit=5e-6)


def test_layer_norm_is_accurate_when_the_first_values_are_far_from_the_rest():
    x, weight, bias = normal(0, (2, 200_000), *[(200_000,)] * 2)
    x[:, :64] += 1000
    np.testing.assert_allclose(
        cpu.layer_norm(x, weight, bias), reference.layer_norm(x, weight, bias), 2e-6, 2e-6
    )


def test_layer_norm_writes_a_large_result_past_the_caches():
    x, weight, bias = normal(0, (5000, 1040), (1040,), (1040,))
    (stage,) = layer_norm(Workspace(1), x, y := empty(x.shape), weight, bias, 1e-5)
    Plan([stage], 2).run()
    assert stage[0].arguments.streams
    assert_close(y, reference.layer_norm(x, weight, bias))


def test_no_token_leads_outside_the_table():
    table, y = fenced(normal(0, (3, 5))[0], at_end=True), unwritten((4, 5), True)
    Plan(embedding(Workspace(1), np.array([[-7, 1, 3, 1e9]], np.float32), table, y, None), 1).run()
    np.testing.assert_array_equal(y, table[[0, 1, 2, 2]])


@examples(150)
@given(
    st.tuples(lengths, lengths, st.one_of(lengths, st.just(3100))),
    st.integers(0, 2),
    st.sampled_from(["plain", "residual", "gelu"]),
    threads,
    st.booleans(),
)
def test_a_linear_layer_is_right_at_every_level_of_strassen(sizes, levels, ending, count, at_end):
    m, n, k = sizes
    x, w, bias, y = (fenced(each, at_end=at_end) for each in normal(1, (m, k), (n, k), (n,), (m, n)))
    w /= k**0.5
    right, sink = reference.gemm(x, w.T) + bias, Sink(y, bias=bias)
    if ending == "residual":
        right, sink = np.maximum(right + y, 0), sink._replace(beta=1.0, low=0.0, high=inf)
    else:
        right, y[...] = gelu(right) if ending == "gelu" else right, np.nan
    space = Workspace(count, fixed=True)
    stage = strassen.product(space, x, w, sink, "gelu" if ending == "gelu" else None, levels)
    Plan([*space.preparation, stage], min(count, 2)).run()
    assert_close(y, right, scale=1, limit=2e-5)


def test_strassen_is_chosen_only_where_arithmetic_binds():
    levels = [strassen.best_levels(Workspace(2), m, 1024, 4096) for m in (1, 8, 64, 128, 1024)]
    assert levels == sorted(levels) and levels[:2] == [0, 0] and set(levels) == {0, 1, 2}


@pytest.mark.parametrize(("batch", "sequence"), [(1, 1), (3, 7), (2, 150)])
@pytest.mark.parametrize("count", [1, 2])
def test_every_layer_of_a_transformer(batch, sequence, count):
    executor = check(every_sequence_layer(batch, sequence), count)
    assert not {"fused", "fused_too", "residual"} & set(executor.layer_times("fw"))


@pytest.mark.parametrize("op", ACTIVATIONS)
def test_an_activation_is_accurate_at_every_size(op):
    network, inputs = activation(op)
    executor, right = Executor(network, 1, ("fw",)), reference.logits(network, inputs)
    executor.load("data", inputs["data"])
    executor.run("fw")
    allowed = 4e-7 * np.maximum(np.abs(right), np.minimum(np.abs(inputs["data"]), 1))
    assert np.all(np.abs(executor.logits - right) <= allowed)
