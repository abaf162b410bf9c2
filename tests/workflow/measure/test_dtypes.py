"""The error limits of each number type let sound kernels pass, and no others."""

from types import SimpleNamespace

import numpy as np
import pytest
from benchbook.kernels.problems import Gemm, Reduce, Softmax
from benchbook.workflow.engines import numpy_engine
from benchbook.workflow.engines.functions import FunctionProgram
from benchbook.workflow.engines.interface import Setup
from benchbook.workflow.measure.checks import WrongAnswer
from benchbook.workflow.measure.repetition import Measurement
from benchbook.workflow.measure.sampling import HostClock
from benchbook.workflow.workloads.definitions import definition_of
from benchbook.workflow.workloads.dtypes import TYPES
from benchbook.workflow.workloads.limits import too_wide
from making import make_cell, make_settings
from running import repeat_here
from workload_files import SOFTMAX, Surveyed

GEMM = Gemm(24, 24, 1000)
POSITIVE_SUM = "\ndef inputs(rng): return rng.random((40, 1000)),\ndef reference(x): return x.sum(1)"


def setup_for(problem, dtype):
    return Setup(1, ("fw",), calls={"fw": definition_of(problem).calls("fw")}, dtype=dtype)


def check_gemm(dtype, gemm):
    definition, cell = definition_of(GEMM, None, dtype), make_cell(problem=GEMM, dtype=dtype, threads=None)
    measurement = Measurement(
        cell, make_settings(), definition, definition.reference(("fw",), 0), HostClock(), print
    )
    measurement.begin(lambda: FunctionProgram(SimpleNamespace(gemm=gemm), setup_for(GEMM, dtype)))


def wide(x):
    return x.astype(np.promote_types(x.dtype, np.float32))


@pytest.mark.parametrize("dtype", TYPES)
def test_dropping_the_last_hundredth_of_a_sum_fails(dtype):
    check_gemm(dtype, lambda a, b: (wide(a) @ wide(b)).astype(a.dtype))
    with pytest.raises(WrongAnswer, match="relative error"):
        check_gemm(dtype, lambda a, b: (wide(a[:, :990]) @ wide(b[:990])).astype(a.dtype))
    work = Surveyed(POSITIVE_SUM, dtype)
    work.check_function(lambda x: wide(x).sum(1).astype(x.dtype))
    with pytest.raises(WrongAnswer, match=r"relative error of 0\.0(09|1)"):
        work.check_function(lambda x: wide(x[:, :990]).sum(1).astype(x.dtype))


@pytest.mark.parametrize(
    ("dtype", "narrower"),
    [
        ("float64", "float32"),
        *(("float32", each) for each in ("tf32", "float16", "bfloat16")),
        *((each, "bfloat16") for each in ("tf32", "float16")),
    ],
)
def test_a_narrower_type_than_the_row_says_fails(dtype, narrower):
    def gemm(a, b):
        a_less, b_less = (TYPES[narrower].rounded(x).astype(float) for x in (a, b))
        return (a_less @ b_less).astype(a.dtype)

    check_gemm(narrower, gemm)
    with pytest.raises(WrongAnswer, match="relative error"):
        check_gemm(dtype, gemm)


def test_a_limit_that_would_pass_real_faults_is_a_weak_check():
    assert not too_wide(Surveyed(SOFTMAX, "bfloat16").reference.draws[0])
    cancelling = POSITIVE_SUM.replace("x.sum(1)", "(x + 2.0**23) - 2.0**23")
    (doubt,) = too_wide(Surveyed(cancelling, "bfloat16").reference.draws[0])
    assert "the baseline of output is far off" in doubt


def test_a_sum_that_accumulates_in_bfloat16_fails():
    with pytest.raises(WrongAnswer, match="relative error"):
        check_gemm("bfloat16", lambda a, b: np.add.accumulate(a[:, :, None] * b, 1)[:, -1])


def test_the_limits_follow_the_baseline_but_for_float32_and_float64():
    limits = {dtype: Surveyed(SOFTMAX, dtype).reference.draws[0]["output"] for dtype in TYPES}
    assert (limits["float32"].limit, limits["float32"].element_limit, limits["float64"].limit) == (
        1e-4,
        1e-3,
        1e-10,
    )
    right = limits["bfloat16"].values
    error = np.linalg.norm(right.astype("bfloat16").astype(float) - right) / np.linalg.norm(right)
    assert limits["bfloat16"].limit == pytest.approx(3 * error, rel=1e-3)
    copy = Surveyed(POSITIVE_SUM.replace("x.sum(1)", "x"), "float16").reference.draws[0]["output"]
    assert copy.limit == 2**-11


@pytest.mark.parametrize("dtype", ["bfloat16", "float64"])
@pytest.mark.parametrize(
    "problem", [Gemm(9, 8, 70, trans_b=True), Reduce((7, 900), 1, "max"), Softmax((5, 900), 1)]
)
def test_numpy_runs_its_operators_in_other_types(problem, dtype):
    cell = make_cell(problem=problem, dtype=dtype, threads=None)
    (check,) = repeat_here(cell, lambda: numpy_engine.prepare(problem, setup_for(problem, dtype))).checks
    assert check.rel_error <= check.limit and (check.limit == 1e-10) == (dtype == "float64")
