"""Real workers, with engines that go wrong in every way."""

import getpass
import json
import socket
from pathlib import Path

import pytest
from benchbook.platforms.probe import probe
from benchbook.workflow.base.errors import BenchbookError
from benchbook.workflow.records.store import Store
from running import measure, processes_here, stored, write_engine

FAULTS = {
    "zeros": ("return np.zeros_like(a @ b)", "all zeros"),
    "nan": ("return a @ b * np.float32('nan')", "72 of 72 elements NaN"),
    "one_element": ("c = a @ b; c[3, 4] += 0.05; return c", "at [3, 4]"),
    "last_row": ("c = a @ b; c[-1] = 0; return c", "at [7, "),
    "shape": ("return (a @ b).T", "has shape (9, 8), not (8, 9)"),
    "double": ("return a.astype(float) @ b", "float64, not float32"),
    "nothing": ("a @ b", "must return c"),
    "first_answer": (
        "return state.setdefault(0, a @ b).copy() if state else state.setdefault(0, a @ b) + 0",
        "on a timed call",
    ),
    "by_content": ("return state.setdefault(a.tobytes(), a @ b)", "NaN, infinite or never written"),
    "later": ("state[len(state)] = 0; return a @ b * np.float32(len(state) < 5)", "on a repeated call"),
    "alters": ("c = a @ b; b[0, 0] = 0; return c", "altered its input b"),
    "raises": ("raise KeyError('no such tile')", "KeyError: 'no such tile'"),
    "exits": ("sys.exit(0)", "called exit(0)"),
    "vanishes": ("os._exit(0)", "exited with status 0 while making the first call"),
    "segfaults": ("import ctypes; ctypes.string_at(0)", "SIGSEGV"),
    "killed": ("os.kill(os.getpid(), 9)", "SIGKILL"),
}


def engine(name, body):
    return write_engine(name, f"state = {{}}\ndef gemm(a, b):\n    {body}\n")


def test_each_fault_is_a_failed_row_and_the_rest_is_measured():
    *failed, good = measure(engines=[*(engine(name, body) for name, (body, _) in FAULTS.items()), "numpy"])
    for record, (name, (_, cause)) in zip(failed, FAULTS.items(), strict=True):
        assert (record.status, record.repetitions) == ("failed", ()), name
        assert cause in record.reason, name
        assert record.log, name
    assert good.status == "ok"
    assert not processes_here()


def test_a_hang_times_out_and_takes_its_children_along():
    body = "import subprocess; subprocess.Popen(['sleep', '999'], start_new_session=True)"
    body += "; os.fork(); time.sleep(999)"
    (record,) = measure(engines=[engine("hangs", body)], timeout_s=6)
    assert record.timed_out
    assert "timed out after 6 s while making the first call of fw" in record.reason
    assert not processes_here()


def test_noise_and_stray_children_are_harmless():
    source = """
    import subprocess
    subprocess.Popen(["sleep", "999"], start_new_session=True)
    subprocess.Popen(["/bin/sleep", "999"], env={})
    if not os.fork(): time.sleep(999)
    sys.stdout.buffer.write(b"\\xff" * 30_000_000)
    def gemm(a, b): print("chatter"); return a @ b
    """
    (record,) = measure(engines=[write_engine("noisy", source)])
    assert (record.status, record.log) == ("ok", None)
    assert not processes_here()


def test_one_bad_repetition_leaves_no_time():
    source = """
    second = os.path.exists("mark"); open("mark", "w").close()
    def gemm(a, b): return a @ b + np.float32(second)
    """
    (record,) = measure(engines=[write_engine("flaky", source)], repetitions=3)
    assert (record.status, record.values("fw")) == ("failed", [])


@pytest.mark.skipif(probe().usable_cpus < 2, reason="needs two CPUs")
def test_thread_pools_match_the_row(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # as Snakemake does
    records = measure(threads=[1, 2])
    assert [set(record.repetitions[0].thread_pools.values()) for record in records] == [{1}, {2}]
    greedy = write_engine(
        "greedy", "import threadpoolctl; threadpoolctl.threadpool_limits(2)\ngemm = np.matmul"
    )
    assert "but this row says 1" in measure(engines=[greedy])[0].reason


def test_a_record_is_fit_to_share(monkeypatch):
    variables = {"CUDA_VISIBLE_DEVICES": "1,0", "NUMBA_CPU_NAME": "generic", "API_TOKEN": "hunter2"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    body = (
        "import getpass, json, socket; json.dump(dict(os.environ), open('seen', 'w'));"
        "print('\\x1b[31m', socket.gethostname(), getpass.getuser(), sys.prefix);"
        "open(os.path.expanduser('~/none/x'))"
    )
    (record,) = measure(engines=[engine("leaky", body)])
    assert variables.items() <= json.loads(Path("seen").read_text()).items()
    assert record.settings.environment["NUMBA_CPU_NAME"] == "generic"
    assert record.settings.environment["CUDA_VISIBLE_DEVICES"] == "1,0"
    text = Store().path(record.id).read_text()
    assert "FileNotFoundError" in record.reason and "~/none/x" in record.reason
    for private in (
        "hunter2",
        "u001b",
        f"{Path.home()}/",
        str(Path.cwd()),
        f" {socket.gethostname()} ",
        f" {getpass.getuser()} ",
    ):
        assert private not in text


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("raise OSError(28, 'No space left on device')", "No space left"),
        ("open(__file__, 'a').write('#'); raise ValueError", "mine.py changed during the run"),
    ],
)
def test_a_full_disk_or_an_edit_is_no_verdict_on_the_cell(body, message):
    with pytest.raises(BenchbookError, match=message):
        measure(engines=[engine("mine", body)])
    assert not stored()


@pytest.mark.skipif(probe().usable_cpus < 2, reason="needs two CPUs")
def test_workers_that_started_ahead_are_suspended_and_end_with_their_cell():
    source = """
    import psutil
    family = psutil.Process().parent().children()
    workers = [each for each in family if "measure.worker" in str(each.cmdline())]
    print(*sorted(each.status() for each in workers), file=open("states", "a"), flush=True)
    def gemm(a, b): return a @ b * np.float32(len(workers) == 3)
    """
    (record,) = measure(engines=[write_engine("watchful", source)], repetitions=3)
    assert Path("states").read_text().splitlines() == ["running stopped stopped", "running stopped"]
    assert record.status == "failed"
    assert not processes_here()
