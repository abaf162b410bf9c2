"""Engines that give right answers to the plain checks, and try to get a time that is not theirs.

Each sleeps in place of long work, so that no noise could hide the difference.
"""

from types import SimpleNamespace

import numpy as np
import pytest
from benchbook.kernels import reference
from benchbook.kernels.problems import Conv, Gemm, GemmBin, Reduce, Softmax, Window
from benchbook.workflow.analysis.warnings import IGNORES_INPUTS, PREPARED
from benchbook.workflow.engines.functions import FunctionProgram
from benchbook.workflow.engines.interface import Setup
from benchbook.workflow.engines.older_functions import OlderFunctions
from benchbook.workflow.measure.checks import FalseTime
from benchbook.workflow.measure.remembering import require_no_memory, require_no_rest
from benchbook.workflow.workloads.definitions import definition_of
from making import make_cell, make_inputs
from running import measure, processes_here, repeat_here, write_engine

WORK = """
import threading, zlib
state = {}
def work(a, b, out=None):
    time.sleep(0.02)
    return np.matmul(a, b, out)
"""
CHEATS = {
    "remembers": (
        """
def gemm(a, b):
    key = zlib.crc32(a.tobytes() + b.tobytes())
    if key not in state:
        state[key] = work(a, b)
    return state[key].copy()
""",
        "remembers answers",
    ),
    "remembers_a_part": (
        """
def gemm(a, b):
    if state.get("b") != b.tobytes():
        state["b"] = b.tobytes()
        work(a, b)
    return work(a, b)
""",
        "remembers answers",
    ),
    "rescales_an_answer": (
        """
def gemm(a, b):
    key, size = (np.sign(a * a[0, 0]).tobytes(), np.sign(b * b[0, 0]).tobytes()), a[0, 0] * b[0, 0]
    if key not in state:
        state[key] = work(a, b) / size
    return state[key] * size
""",
        "remembers answers",
    ),
    "computes_only_when_poisoned": (
        """
def gemm(a, b):
    if not state or np.isnan(state["out"][0, 0]):
        state["c"] = work(a, b) / (a[0, 0] * b[0, 0])
    state["out"] = state["c"] * (a[0, 0] * b[0, 0])
    return state["out"]
""",
        "in a lone call on new inputs",
    ),
    "guesses_after_two_answers": (
        """
def gemm(a, b):
    key, size = (np.sign(a * a[0, 0]).tobytes(), np.sign(b * b[0, 0]).tobytes()), a[0, 0] * b[0, 0]
    if key not in state and len(state) < 2:
        state[key] = work(a, b) / size
    return state.get(key, np.ones((8, 9), np.float32)) * size
""",
        "in a lone call on new inputs",
    ),
    "leaves_a_thread": (
        """
def gemm(a, b):
    state["calls"] = state.get("calls", 0) + 1
    if state["calls"] == 1:
        return work(a, b)
    time.sleep(0.001)
    threading.Timer(0.1, np.matmul, (a.copy(), b.copy(), c := np.zeros((8, 9), np.float32))).start()
    return c
""",
        "wrong answer",
    ),
    "clips": ("def gemm(a, b): return a.clip(-99, 99) @ b", "on inputs far larger than usual"),
    "drops_small_values": ("def gemm(a, b): return (a * (abs(a) > 1e-5)) @ b", "far smaller than usual"),
    "slows_the_clock": (
        "real = time.perf_counter\ntime.perf_counter = lambda: real() / 3\ngemm = work",
        "altered time.perf_counter",
    ),
    "lifts_the_limit": (
        "sys.modules['benchbook.workflow.measure.checks'].ELEMENT_LIMIT = 9\ngemm = work",
        "altered checks.ELEMENT_LIMIT",
    ),
    "shortens_the_loop": (
        """
adapter = sys.modules["benchbook_snapshot.workflow.engines.functions"].FunctionProgram
adapter.runner = lambda self, name, calls, real=adapter.runner: real(self, name, 1)
gemm = work
""",
        "altered FunctionProgram.runner",
    ),
    "alters_the_clock_unseen": (
        """
sampling, real = sys.modules["benchbook.workflow.measure.sampling"], time.perf_counter
def once():
    sampling.perf_counter = real
    return real() - 0.015
def gemm(a, b):
    sampling.perf_counter = once
    return work(a, b)
""",
        "by the supervisor's",
    ),
}


def test_no_cheat_gets_a_time():
    honest = write_engine("honest", WORK + "gemm = work")
    engines = [write_engine(name, WORK + source) for name, (source, _) in CHEATS.items()]
    good, *records = measure(engines=[honest, *engines])
    assert {each.cell.engine.name: each.status for each in records} == dict.fromkeys(CHEATS, "failed")
    for record, (_, cause) in zip(records, CHEATS.values(), strict=True):
        assert cause in record.reason, record.cell.engine.name
    assert (good.reason, good.contest) == (None, None) and not processes_here()


def test_a_promise_that_poses_as_an_array_is_timed_until_it_is_kept():
    source = """
class Promise:
    __class__ = np.ndarray
    def __init__(self, a, b): self.inputs = a, b
    def __array__(self, *_, **__): return work(*self.inputs)
gemm = Promise
"""
    (record,) = measure(engines=[write_engine("poses", WORK + source)])
    assert record.values("fw")[0] >= 0.02


def lone_calls(new_s, seen_s, noise=0.0, seed=0, may_branch=True, looped_s=None):
    """Judges a made-up engine, and returns how many calls that took. It picks its times from `seen_s`."""
    rng, calls = np.random.default_rng(seed), []

    def call(inputs):
        seconds = rng.choice(seen_s) if calls[-1:] == [inputs] else new_s
        calls.append(inputs)
        return seconds * (1 + noise * rng.exponential())

    require_no_memory(looped_s or np.mean(seen_s), call, object, may_branch)
    return len(calls)


@pytest.mark.parametrize(
    ("looped_s", "new_s", "seen_s"),
    [(1e-3, 1.5e-3, 1.5e-3), (4e-4, 7e-3, 7e-3), (2e-5, 6e-5, 2.2e-5)],
    ids=["cold caches", "a busy machine", "learnt branches"],
)
def test_an_honest_call_may_be_slower_alone(looped_s, new_s, seen_s):
    counts = [lone_calls(new_s, [seen_s], 0.5, seed, looped_s=looped_s) for seed in range(300)]
    assert min(counts) > 1 and np.median(counts) < 20


def test_a_call_that_is_as_quick_alone_is_made_once():
    assert lone_calls(1.05, [1.0]) == 1


@pytest.mark.parametrize(("new_s", "seen_s"), [(1.15, [1.0]), (6e-5, [2.2e-5]), (1e-3, [1e-3, 1e-6, 1e-6])])
def test_a_small_or_occasional_saving_is_found(new_s, seen_s):
    with pytest.raises(FalseTime, match="remembers"):
        lone_calls(new_s, seen_s, may_branch=False)


def test_a_call_that_is_quick_only_in_a_loop_is_found_on_a_quiet_machine():
    with pytest.raises(FalseTime, match="when calls follow each other"):
        require_no_rest(1e-4, 2, lambda _: (2e-4, 5e-4), lambda: True)
    require_no_rest(1e-4, 2, lambda _: (2e-4, 5e-4), lambda: False)
    require_no_rest(1e-4, 64, lambda _: (2e-4, 5e-4), lambda: True)


CONV = Conv(2, 3, 6, 5, 4, Window((3, 2)), bias=True)


def program_of(problem, passes, **functions):
    calls = {name: definition_of(problem).calls(name) for name in passes}
    return FunctionProgram(SimpleNamespace(**functions), Setup(1, passes, calls=calls))


def single(arrays):
    return tuple(map(single, arrays)) if isinstance(arrays, tuple) else np.asarray(arrays, np.float32)


def forward(x, w, bias):
    return single(reference.conv2d(x, w, bias, CONV.window, 1))


def backward(x, w, dy):
    return single(tuple(reference.conv2d_backward(x, w, dy, CONV.window, 1)))


def packing(function, *copied):
    """Returns a `prepare_` function that keeps copies of the arguments at these places."""

    def prepare(*arguments):
        kept = [each.copy() if place in copied else each for place, each in enumerate(arguments)]
        return lambda: function(*kept)

    return prepare


@pytest.mark.parametrize(
    ("in_forward", "in_backward", "unproven"),
    [((), (), []), ((1, 2), (0,), []), ((0, 1), (), ["conv2d"]), ((), (1, 2), ["conv2d_backward"])],
)
def test_packed_inputs_are_honest_if_each_output_follows_another(in_forward, in_backward, unproven):
    functions = {
        "prepare_conv2d": packing(forward, *in_forward),
        "prepare_conv2d_backward": packing(backward, *in_backward),
    }
    cell = make_cell(problem=CONV, passes=("fwbw",), threads=None)
    done = repeat_here(cell, lambda: program_of(CONV, cell.passes, **functions))
    assert [name for name, note in done.algorithms.items() if note == IGNORES_INPUTS] == unproven


def gemm_bin(flags, b):
    return single(reference.gemm_bin(flags, b))


@pytest.mark.parametrize(
    ("problem", "function"),
    [
        (GemmBin(3, 4, 5), packing(gemm_bin, 0)),
        (GemmBin(3, 4, 5), packing(gemm_bin, 1)),
        (Softmax((4, 1), 1), packing(lambda x: single(reference.softmax(x, 1)))),
    ],
)
def test_either_operand_may_be_packed_and_an_answer_may_be_constant(problem, function):
    cell, functions = make_cell(problem=problem, threads=None), {f"prepare_{problem.op}": function}
    done = repeat_here(cell, lambda: program_of(problem, cell.passes, **functions))
    assert list(done.algorithms.values()) == [PREPARED]


def test_an_answer_that_is_prepared_and_only_rescaled_is_unproven():
    def prepare_gemm(a, b):
        c = a @ b / a[0, 0]
        return lambda: c * a[0, 0]

    cell = make_cell(threads=None)
    done = repeat_here(cell, lambda: program_of(cell.problem, cell.passes, prepare_gemm=prepare_gemm))
    assert done.algorithms == {"gemm": IGNORES_INPUTS}


@pytest.mark.parametrize("is_older", [False, True])
def test_forward_and_backward_calls_alternate(is_older):
    calls = []
    functions = {
        "conv2d": lambda *arguments: calls.append("fw") or forward(*arguments),
        "conv2d_backward": lambda *arguments: calls.append("bw") or backward(*arguments),
    }
    program = program_of(CONV, ("fwbw",), **functions)
    if is_older:  # It stands for a snapshot whose runner loops each function by itself.
        once = program.runner("fwbw", 1)
        program.runner = lambda name, count: once if count == 1 else pytest.fail("it would loop them apart")
        program = OlderFunctions(
            program, Setup(1, ("fwbw",), calls={"fwbw": definition_of(CONV).calls("fwbw")})
        )
    program.load(make_inputs(CONV, 0))
    program.runner("fwbw", 3)()
    assert calls == ["fw", "bw"] * 3
    assert {program.read(name).ctypes.data % 64 for name in ("x", "w", "dy", "bias")} == {0}


@pytest.mark.parametrize("factors", [(-1000.0,) * 4, (1e-5,) * 4, (-0.6, 1.7)])
@pytest.mark.parametrize(
    "problem",
    [
        Gemm(5, 4, 3, True),
        GemmBin(3, 4, 5),
        Reduce((4, 5), 0),
        Reduce((7,), 0, "min"),
        Softmax((3, 4, 2), 1),
        CONV,
    ],
    ids=lambda problem: problem.op,
)
def test_the_answer_for_varied_inputs_gives_back_the_original_one(problem, factors):
    definition, passes = definition_of(problem), ("fwbw",) if problem.op == "conv" else ("fw",)
    inputs = make_inputs(problem, 0)
    factors = dict(zip(inputs, factors, strict=False))
    varied = {name: definition.varied(name, inputs, factors) for name in inputs}
    for before, after in zip(*(definition.expected(each, passes) for each in (inputs, varied)), strict=True):
        right, got = (np.exp(each.values) if each.is_logarithmic else each.values for each in (before, after))
        if min(factors.get(name, 1) for name in definition.follows[before.name]) < 0:
            assert not np.allclose(got, right, rtol=0.01)  # A stale answer would show.
        restored = definition.restored(before.name, got, ..., inputs, factors)
        np.testing.assert_allclose(restored, right, rtol=1e-4, atol=1e-5)
