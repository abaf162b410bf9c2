"""Records of users' workload files, on the terminal."""

from benchbook.workflow import load_results
from benchbook.workflow.records.schema import Check
from benchbook.workflow.records.store import Store
from benchbook.workflow.report import text
from logs import invoke
from making import make_repetition
from running import tabulate
from variants import CODE, make_engine, make_timed, of_a_file


def test_show_describes_the_file_its_arrays_and_its_limits():
    checks = [
        Check(kind="output", name="output", rel_error=2e-3, limit=6e-3, max_error=0.01, max_limit=0.03),
        Check(kind="output", name="index", rel_error=0, limit=0, max_error=None),
    ]
    repetitions = [make_repetition(1e-3).changed(checks=checks, compile_s=each) for each in (7.0, 2.0)]
    record = make_timed(repetitions, make_engine(block=64, mode="[bold]"), **of_a_file("bfloat16"))
    tabulate([record])
    (row,) = load_results().itertuples()
    assert row.compile_s == 7
    shown = " ".join(invoke("show", row.id).out.split())
    for fact in (
        f"file norm.py, code {CODE} keys rows=250 input x: bfloat16 [250, 500] input mask: bool [250]",
        "output output: bfloat16 [250, 500] dtype bfloat16 engine mine[block=64,mode=bold]",
        'params block=64, mode="[bold]"',
        "fw bandwidth 0.500 GB/s",
        "of which compiling 7.00 s, 2.00 s",
        "against a limit of 6.0e-03",
        "worst element off by 1.0e-02 of the output's RMS, against a limit of 3.0e-02",
        "0% of the elements of index differ, and none may",
    ):
        assert fact in shown


def test_a_fault_that_hits_every_row_is_given_once_and_whole(capsys):
    reason = "norm.py, line 4: ValueError: [red] is no colour\nx = y"
    engines = ["numpy", make_engine(block=1), make_engine(block=2)]
    cells = [of_a_file(dtype, outlined=False) for dtype in ("float32", "float16")]
    outcome = tabulate(
        [make_timed([], each, {"reason": reason}, **cell) for cell in cells for each in engines]
    )
    outcome.show()
    shown = capsys.readouterr().out
    assert shown.count("ValueError") == 1
    assert (
        "6 rows of numpy, mine: failed: norm.py, line 4: ValueError: [red] is no colour\n  x = y\n" in shown
    )
    assert "norm.py, code" in invoke("show", outcome.rows[0]["id"]).out


def test_progress_gives_a_reason_only_the_first_time():
    said = set()
    lines = [text.outcome(make_timed([], record={"reason": each}), said) for each in "aba"]
    assert lines == ["failed: a", "failed: b", "failed, for a reason given above"]


def test_each_version_of_a_file_has_its_own_history():
    for day, code in enumerate([CODE, CODE, "b" * 16]):
        Store().add(make_timed(1.0, record={"day": day}, **of_a_file(code=code)))
    shown = invoke("history").out
    assert "norm.py at code abcdef01: 2 points" in shown and "norm.py at code bbbbbbbb: 1 point" in shown


def test_one_file_under_two_names_is_two_pieces_of_work():
    records = [make_timed(time, **of_a_file(name=name)) for name, time in (("slow", 2.0), ("quick", 1.0))]
    tabulate(records)
    assert list(load_results().workload) == ["slow-rows250", "quick-rows250"]
    assert load_results().fw_ratio.isna().all() and "in 2 series" in invoke("history").out
