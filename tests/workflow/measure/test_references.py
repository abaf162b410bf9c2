"""The reference's answers in the cache, and the inputs that they are for."""

import os
from math import sqrt

import numpy as np
import pytest
from benchbook.workflow.measure import references
from benchbook.workflow.measure.bench import Bench
from benchbook.workflow.workloads.streams import Streams
from running import TINY, measure, write_engine


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCHBOOK_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def computed(cache, monkeypatch):
    """Grows by one each time that the reference runs."""
    seen, ask = [], Bench._ask
    monkeypatch.setattr(Bench, "_ask", lambda *given, **more: seen.append(given[1]) or ask(*given, **more))
    return seen


def test_answers_are_reused_only_for_the_same_problem_and_seed(computed):
    wrong = write_engine("wrong", "def gemm(a, b): return a @ b + np.float32(0.1)")
    measure()
    assert [each.status for each in measure({"again": True}, engines=["numpy", wrong])] == ["ok", "failed"]
    assert computed == ["reference"]
    for change in ({"seed": 1}, {"operators": [TINY | {"trans_a": True}]}):
        assert measure(**change)[0].status == "ok"
    assert len(computed) == 3


def test_damaged_answers_are_computed_again(cache, computed):
    measure()
    (kept,) = cache.glob("answers-*/*")
    content = bytearray(kept.read_bytes())
    content[len(content) // 2] ^= 0xFF
    kept.write_bytes(content)
    assert measure({"again": True})[0].status == "ok"
    assert len(computed) == 2


def test_the_answers_that_went_unused_for_longest_are_dropped(cache, tmp_path, monkeypatch):
    monkeypatch.setattr(references, "MOST_BYTES", 2500)
    old, used, new = (tmp_path / name for name in ("old", "used", "new"))
    for path in (used, old, new):
        path.write_bytes(bytes(1000))
    for date, path in enumerate((used, old)):
        references.keep(path)
        os.utime(next(cache.glob(f"answers-*/{path.name}")), (date, date))
    assert references.fetch(used)
    references.keep(new)
    assert [references.fetch(path) for path in (old, used, new)] == [False, True, True]


def test_weights_filled_on_several_threads_are_those_of_one_stream():
    streams, shape = Streams(seed=3), (2501, 4001)
    expected = streams("w").random(shape, np.float32)
    expected -= 0.5
    expected *= sqrt(12) * 0.1
    np.testing.assert_array_equal(streams.uniform("w", shape, 0.1), expected)
