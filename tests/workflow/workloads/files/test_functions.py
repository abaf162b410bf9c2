"""A workload file of NumPy functions judges engines, and its own faults are traced to a line."""

import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
from benchbook.workflow.analysis.warnings import IGNORES_INPUTS, PREPARED
from benchbook.workflow.base.errors import BadWorkload, Unfit
from benchbook.workflow.engines import numpy_engine
from benchbook.workflow.measure.checks import FalseTime, WrongAnswer
from workload_files import SOFTMAX, Surveyed

MIXED = """
def inputs(rng):
    return rng.standard_normal((50, 9)), rng.integers(0, 50, 40), rng.random(9) < 0.7, rng.random(), "max", 1

def reference(table, ids, keep, alpha, fn, axis):
    rows = np.where(keep | (np.arange(9) == 0), alpha * table[ids], -np.inf)
    return rows, getattr(rows, "arg" + fn)(axis), table[ids] > 0, table[table > 0].sum(), ids[ids > 9]
"""
PRODUCT = """
def inputs(rng):
    return rng.random((16, 8192)), rng.random((8192, 16))

def reference(a, b):
    return a @ b
"""


def one_input(reference, inputs="rng.standard_normal((6, 7)),"):
    return f"\ndef inputs(rng):\n    return {inputs}\ndef reference(x):\n    {reference}\n"


def mixed(table, ids, keep, alpha, fn, axis):
    assert (table.dtype, ids.dtype, keep.dtype, alpha.dtype) == (np.float32, np.int64, bool, np.float32)
    rows = np.where(keep | (np.arange(9) == 0), alpha * table[ids], -np.inf)
    best = getattr(rows, "arg" + fn)(axis).astype(np.int32)
    return [rows, best, table[ids] > 0, table[table > 0].sum(), ids[ids > 9]]


def test_inputs_and_outputs_of_every_kind():
    work = Surveyed(MIXED)
    assert [each.name for each in work.problem.outline.inputs] == ["table", "ids", "keep", "alpha"]
    assert work.check_function(mixed, whole=True).checks
    assert work.check(numpy_engine.prepare, whole=True).checks and not work.reference.doubts


@pytest.mark.parametrize(
    ("index", "spoil", "reason"),
    [
        (0, lambda y: np.maximum(y, -1e30), "where -inf is right"),
        (0, lambda y: y.astype(float), "output0 is float64, not float32"),
        (1, lambda y: np.r_[y[:-1], y[-1] + 1], "output1 has 1 of 40 elements wrong"),
        (2, lambda y: y.astype(np.uint8), "output2 is uint8, not bool"),
        (3, lambda y: y * np.float32(1.001), "output3 has a relative error"),
        (4, lambda y: y[1:], "output4 has shape"),
    ],
)
def test_a_fault_in_any_output_fails(index, spoil, reason):
    def engine(*arguments):
        outputs = mixed(*arguments)
        outputs[index] = spoil(outputs[index])
        return outputs

    with pytest.raises(WrongAnswer, match=reason):
        Surveyed(MIXED).check_function(engine)


def test_a_huge_mask_value_hides_no_error():
    source = one_input("return np.where(x > 0, x * x, -1e9)")
    for dtype in ("float32", "bfloat16"):
        work = Surveyed(source, dtype)
        work.check_function(lambda x: np.where(x > 0, x * x, np.float32(-1e9)).astype(x.dtype), whole=True)
        with pytest.raises(WrongAnswer, match="relative error"):
            work.check_function(lambda x: np.where(x > 0, x, np.float32(-1e9)).astype(x.dtype))


def test_ties_may_be_broken_either_way_but_nothing_else_may_differ():
    def last_first(x):
        return x.shape[1] - 1 - np.argsort(-x[:, ::-1].astype("f4"), 1, kind="stable")[:, :8]

    top = "return np.argsort(-x, 1, kind='stable')[:, :8]"
    work = Surveyed(one_input(top, "rng.standard_normal((64, 1024)),"), "bfloat16")
    assert work.reference.draws[0]["output"].unsure.any()
    work.check_function(last_first, whole=True)
    with pytest.raises(WrongAnswer, match="elements wrong"):
        work.check_function(lambda x: last_first(x[:, :-10]))


def test_a_value_on_a_threshold_may_be_rounded_either_way():
    work = Surveyed(one_input("return np.rint(x / 0.03).astype('i2')", "rng.standard_normal((512, 1024)),"))
    work.check_function(lambda x: np.rint(x * np.float32(1 / 0.03)).astype("i2"))
    with pytest.raises(WrongAnswer, match="elements wrong"):
        work.check_function(lambda x: np.rint(x * np.float32(1.001 / 0.03)).astype("i2"))


@pytest.mark.parametrize("inputs", ["rng.choice([0.1, 0.3, 0.7], 200),", "rng.choice([1.0, 3.0, 7.0], 200),"])
def test_equality_is_no_close_call(inputs):
    work = Surveyed(one_input("return x[1:] == x[:-1]", inputs))
    with pytest.raises(WrongAnswer, match="elements wrong"):
        work.check_function(lambda x: np.zeros(199, bool))


def test_an_input_may_hold_nan_and_a_scalar_may_be_a_python_float():
    work = Surveyed(one_input("return np.nansum(x)", "np.r_[rng.standard_normal(9), np.nan],"))
    work.check_function(lambda x: float(np.nansum(x)), whole=True)


def test_a_data_file_is_read_from_the_snapshot():
    np.save("table.npy", np.arange(6.0))
    source = one_input("return 2 * x", "np.load('table.npy') + rng.random(6),")
    with pytest.raises(BadWorkload, match=r"line 3: FileNotFoundError.*`depends`"):
        Surveyed(source)
    Surveyed(source, depends="*.npy").check_function(lambda x: x + x)


def test_a_key_that_the_reference_would_miss_is_refused():
    source = (
        "\ndef inputs(rng, scale=1): return rng.random(9),\ndef reference(x, scale=1): return x * x * scale"
    )
    Surveyed(source, scale=1)
    with pytest.raises(BadWorkload, match="line 3: the key scale does not reach `reference`"):
        Surveyed(source, scale=5)


@pytest.mark.parametrize(("narrower", "name"), [("float16", "float16 or tf32"), ("bfloat16", "bfloat16")])
def test_rounded_operands_fail_even_where_their_errors_cancel(narrower, name):
    work = Surveyed(PRODUCT)
    work.check_function(np.matmul)
    work.check_function(lambda a, b: np.cumsum(a[:, :, None] * b, axis=1)[:, -1])  # a long, naive sum
    with pytest.raises(WrongAnswer, match=f"errors of operands rounded to {name}, but this row says float32"):
        work.check_function(lambda *both: np.matmul(*(x.astype(narrower).astype(np.float32) for x in both)))


def test_an_engine_that_remembers_both_draws_fails():
    answers = {}

    def work(a, b):
        key = float(a[0, 0]), float(b[0, 0])
        if key not in answers:
            answers[key] = [a @ b for _ in range(20)][-1]
        return answers[key].copy()

    with pytest.raises(FalseTime, match="remembers answers"):
        Surveyed(PRODUCT).check_function(work, whole=True)


def test_preparing_may_pack_an_input_but_not_do_the_work():
    def packing(a, b):
        packed = b.T.copy()
        return lambda: a @ packed.T

    def doing(a, b):
        return (a @ b).copy

    work = Surveyed(PRODUCT.replace("rng.random", "rng.standard_normal"))
    assert work.check_function(packing, "prepare_", whole=True).algorithms == {"work": PREPARED}
    assert work.check_function(doing, "prepare_", whole=True).algorithms == {"work": IGNORES_INPUTS}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (one_input("return x @ x"), "line 5: ValueError: matmul"),
        (one_input("return x", "1 / 0"), "line 3: ZeroDivisionError"),
        ("\nimport absent" + one_input("return x"), "line 2: ModuleNotFoundError"),
        (one_input("raise SystemExit(3)"), "line 5: SystemExit: 3"),
        (one_input("x -= 1"), "line 5: .*copy one before you change it"),
        (one_input("x + 1"), "line 4: `reference` must return an array .*, not None"),
        (one_input("return {'y': x}"), "line 4: `reference` must return an array"),
        (one_input("return x * 1j"), "line 4: output is complex128"),
        (one_input("return np.log(x)"), "line 4: output has .* of 42 elements NaN"),
        (one_input("return x", "{'x': 1}"), "line 2: `inputs` must return a tuple of arrays"),
        (one_input("return x", "[np.ones(3)],"), "line 2: the input x is a list"),
        (one_input("return x", "np.ones(3), np.ones(3)"), "line 4: TypeError: reference.* but 2 were given"),
        (one_input("return x", "np.ones(rng.integers(999)),"), "line 2: the input x is float32 of shape"),
        (one_input("return x", "np.random.default_rng().random(9),"), "line 2: the input x differs between"),
        (one_input("return x + np.random.rand()"), "line 4: the reference is not deterministic"),
        (one_input("return x * w") + "w = np.random.default_rng().random()", "line 4: .* not deterministic"),
        (one_input("return x") + "def flops(): return 'many'", "line 6: `flops` must return a count"),
    ],
)
def test_a_fault_of_the_file_has_its_line(source, message):
    with pytest.raises(BadWorkload, match=f"^work.py, {message}"):
        Surveyed(source)


@pytest.mark.parametrize(
    ("source", "doubt"),
    [
        (one_input("return 0 * x"), "line 4: output is all zeros"),
        (one_input("return -x, np.ones(3)"), "line 4: output1 barely depends on the inputs"),
        (one_input("return abs(x)", "rng.random(9),"), "line 4: output is the same as the input x"),
        (one_input("return 2 * x", "np.arange(5.0)"), "line 2: every draw gives the same inputs"),
    ],
)
def test_a_weak_check_is_marked(source, doubt):
    (found,) = Surveyed(source).reference.doubts
    assert found.startswith(f"work.py, {doubt}")


def test_the_global_generator_is_seeded_too():
    assert not Surveyed(
        one_input("return x * w", "np.random.rand(9)") + "w = np.random.rand()"
    ).reference.doubts


@pytest.mark.parametrize(
    ("source", "dtype", "reason"),
    [
        (one_input("return x * 1e6"), "float16", "the right output reaches .* overflows float16"),
        (one_input("return x", "rng.random(9) * 1e6"), "float16", "the input x has values that overflow"),
        (one_input("return x.astype('f4')"), "float64", "line 4: output is only float32"),
    ],
)
def test_a_type_that_cannot_hold_the_workload_is_a_skip(source, dtype, reason):
    with pytest.raises(Unfit, match=reason):
        Surveyed(source, dtype)


def test_the_reference_gets_the_rounded_inputs_as_float64():
    work = Surveyed(one_input("return x * (x.itemsize >= 4)"), "bfloat16")
    values = work.reference.draws[0]["output"].values
    assert values.dtype == np.float64 and values.all() and (values == values.astype("bfloat16")).all()


def test_the_workload_and_an_engine_each_see_their_own_helper(monkeypatch):
    theirs = ModuleType("helper")
    monkeypatch.setitem(sys.modules, "helper", theirs)
    Path("helper.py").write_text("FACTOR = 3")
    Surveyed(one_input("import helper; return x * helper.FACTOR")).check_function(lambda x: 3 * x)
    assert sys.modules["helper"] is theirs


def test_flops_gets_the_keys_that_it_takes_and_their_defaults():
    outline = Surveyed(
        SOFTMAX + "def flops(cols, rows): return 5.0 * rows * cols", "float16", rows=3
    ).problem.outline
    assert (outline.flops, outline.least_bytes) == (5 * 3 * 200, 2 * 2 * 3 * 200)
