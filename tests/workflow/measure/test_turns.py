"""The engines of a job take turns sample by sample, and one that is idle cannot use a CPU."""

import platform
from itertools import groupby
from pathlib import Path

import pytest
from benchbook.workflow.measure import bench
from running import measure, processes_here, write_engine

# Each call notes who made it, and the states of the other engine's worker and of its helper process.
WATCHFUL = """
import psutil, subprocess
helper = subprocess.Popen(["sleep", "999"], start_new_session=True)
open(__name__ + ".pids", "w").write(f"{os.getpid()} {helper.pid}")
def gemm(a, b):
    time.sleep(0.02)
    other = {"left": "right", "right": "left"}[__name__] + ".pids"
    pids = map(int, open(other).read().split()) if os.path.exists(other) else []
    states = [psutil.Process(pid).status() for pid in pids if psutil.pid_exists(pid)]
    print(__name__, a[0, 0], *states, file=open("calls", "a"))
    return a @ b
"""


def test_engines_take_turns_and_the_idle_one_is_suspended_with_all_that_it_started():
    left, right = measure(engines=[write_engine(name, WATCHFUL) for name in ("left", "right")], num_batches=8)
    calls = [line.split() for line in Path("calls").read_text().splitlines()]
    turns = [list(group) for _, group in groupby(calls, lambda call: call[0])]
    assert len(turns) >= 8 + 4  # Two turns of one engine in a row look like one.
    assert {tuple(call[2:]) for turn in turns[1:-1] for call in turn} == {("stopped", "stopped")}
    assert len({call[1] for call in calls if call[0] == "left"}) > 8  # Each sample has inputs of its own.
    assert not processes_here()

    assert left.contest.id == right.contest.id
    there, back = left.contest.ratios[right.key]["fw"], right.contest.ratios[left.key]["fw"]
    assert (there.by, there.interval, there.value * back.value) == ("sample", None, pytest.approx(1))


def test_engines_that_do_not_fit_together_take_turns_by_process(monkeypatch):
    monkeypatch.setattr(bench, "fit_together", lambda cells, machine: False)
    slow = write_engine("slow", "def gemm(a, b):\n    time.sleep(0.05)\n    return a @ b")
    quick, slow = records = measure(engines=["numpy", slow], repetitions=2)
    runs = sorted(
        (each.started, each.finished, r.cell.engine.name) for r in records for each in r.repetitions
    )
    assert [name for *_, name in runs] == ["numpy", "slow", "slow", "numpy"]
    assert all(runs[i][1] < runs[i + 1][0] for i in range(3))
    ratio = slow.contest.ratios[quick.key]["fw"]
    assert ratio.by == "process" and ratio.interval[0] < ratio.value < ratio.interval[1] and ratio.value > 1


def test_a_rivals_turns_do_not_count_against_the_timeout():
    quick, hung = measure(engines=["numpy", write_engine("hangs", "time.sleep(999)")], timeout_s=6)
    assert (quick.status, hung.timed_out) == ("ok", True)


def test_an_engine_that_reads_its_input_gets_no_order():
    (record,) = measure(engines=[write_engine("reads", "assert sys.stdin.read() == ''\ngemm = np.matmul")])
    assert record.status == "ok"


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_rivals_get_the_same_alignment_and_each_repetition_another():
    source = """
    clutter = [bytes(5000 + 16 * len(__name__)) for _ in range(99 * len(__name__))][::2]
    def prepare_gemm(a, b):
        c = np.empty((len(a), b.shape[1]), np.float32)
        if not hasattr(prepare_gemm, "is_noted"):
            prepare_gemm.is_noted = print(c.ctypes.data % 64, file=open(__name__, "a"))
        return lambda: np.matmul(a, b, c)
    """
    engines = [write_engine(name, source) for name in ("one", "another")]
    measure(engines=engines, operators=[{"op": "gemm", "m": 64, "n": 64, "k": 64}], repetitions=2)
    offsets = Path("one").read_text().split()
    assert offsets == Path("another").read_text().split() and len(set(offsets)) == 2
