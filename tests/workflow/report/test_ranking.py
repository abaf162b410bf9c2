"""Ratios to the fastest engine, and the times that win no ranking."""

from math import exp, sqrt
from pathlib import Path

import pandas as pd
import pytest
from benchbook.workflow import load_results
from benchbook.workflow.analysis.rows import index_of
from benchbook.workflow.records import index
from benchbook.workflow.records.schema import Engine
from benchbook.workflow.records.store import Store
from logs import invoke
from making import make_cell, make_contest, make_record, make_repetition
from running import tabulate

IMPLAUSIBLE, UNPROVEN = "implausible: 9 times this machine's peak", "unproven work: it reads no input"


def timed(engine, *times, warnings=(), **cell):
    return make_record(times, cell=make_cell(engine, **cell), warnings=warnings)


def on_gpu(engine, seconds):
    cell = make_cell(threads=None, gpu="A GPU").changed(engine=Engine(name=engine, device="cuda"))
    return make_record([seconds], cell=cell)


def standings(own, others=()):
    """Returns each row's engine, ratio and basis, and the engine that the ratio is to."""
    rows = tabulate(own, others).rows
    engines = {each["id"]: each["engine"] for each in rows}
    return [(r["engine"], r["fw_ratio"], r["fw_ratio_by"], engines.get(r["fw_ratio_to"])) for r in rows]


def test_engines_that_took_turns_have_the_contests_ratio_in_every_table(capsys):
    pair = make_contest([timed("a", 1.0, 1.0), timed("b", 2.0, 2.0)], {("b", "a"): 1.5})
    tabulate(pair).show()
    for table in (load_results(), load_results(records=True)):
        best, other = (each for _, each in table.sort_values("engine").iterrows())
        assert list(other[["fw_ratio", "fw_ratio_low", "fw_ratio_high"]]) == pytest.approx([1.5, 1.2, 1.875])
        assert (other.fw_ratio_by, other.fw_ratio_to, best.fw_ratio) == ("sample", best.id, 1)
        assert pd.isna(best.fw_ratio_by) and pd.isna(other.bw_ratio)
    shown, markdown = capsys.readouterr().out, Path("results/summary.md").read_text()
    assert "1.50 (1.20-1.88)" in shown and "| 1.50 (1.20 to 1.88) |" in markdown and "**fastest**" in markdown
    assert not any(word in shown + markdown for word in ("process", "separate"))


def test_an_engine_added_later_is_compared_apart_with_room_for_drift(capsys):
    pair = make_contest([timed("a", 0.9, 1.0, 1.1), timed("b", 3.0, 3.0, 3.0)], by="process")
    outcome = tabulate([*pair, timed("late", 1.8, 2.0, 2.2), timed("once", 4.0)])
    _, late, paired, once = outcome.rows
    reach = exp(2.776445 * 0.1 * sqrt(1 / 3 + 1 / 3 + 0.5))  # Student's t has 4 degrees of freedom here.
    assert [late[f"fw_ratio{end}"] for end in ("", "_low", "_high")] == pytest.approx(
        [2, 2 / reach, 2 * reach]
    )
    assert [each["fw_ratio_by"] for each in (late, paired, once)] == ["apart", "process", "apart"]
    assert (once["fw_ratio"], once["fw_ratio_low"]) == (4, None)
    outcome.show()
    shown, markdown = capsys.readouterr().out, Path("results/summary.md").read_text()
    assert all(text in shown for text in ("2.00~ (", "3.00* (", "\n~ The means", "\n* The two took turns"))
    assert all(text in markdown for text in ("), apart |", "), by process |", "*Apart:*", "*By process:*"))
    assert load_results(records=True).set_index("engine").fw_ratio.isna()["late"]


def test_the_paired_ratio_overrules_the_means():
    pair = make_contest([timed("a", 1.0), timed("b", 1.1)], {("a", "b"): 1.02})
    assert standings(pair) == [("b", 1, None, "b"), ("a", 1.02, "sample", "b")]
    assert r"\textbf{1.10 s}" in Path("results/summary.tex").read_text()


def test_the_means_decide_when_every_row_is_beaten():
    pair = make_contest([timed("a", 1.0), timed("b", 1.2)], {("a", "b"): 1.02})
    expected = [("a", 1, None, "a"), ("c", 1.1, "apart", "a"), ("b", 1.2, "apart", "a")]
    assert standings([*pair, timed("c", 1.1)]) == expected


def test_a_row_without_a_rival_has_no_ratio(capsys):
    own = [timed("a", 1.0), timed("b", 2.0, threads=1), timed("c", 3.0, platform="other")]
    unchecked = make_record([make_repetition(0.1).changed(unchecked="no reference")], cell=make_cell("d"))
    outcome = tabulate([*own, unchecked], [make_record([0.5], origin="theirs")])
    outcome.show()
    assert load_results().fw_ratio.isna().all()
    assert "×" not in capsys.readouterr().out and "ratio" not in Path("results/summary.md").read_text()


@pytest.mark.parametrize(("together", "expected"), [(True, [1, None, 8]), (False, [1, 4, None])])
def test_a_gpu_is_ranked_with_its_job_or_else_with_the_most_threads(together, expected):
    job = [on_gpu("gpu", 1.0), timed("cpu", 8.0, threads=1)]
    found = standings([*(make_contest(job, by="process") if together else job), timed("cpu", 4.0)])
    assert [ratio for _, ratio, *_ in found] == expected


def trained(engine, seconds):
    timings = dict.fromkeys(("fwbw", "fw", "bw"), make_repetition(seconds).timings["fw"])
    repetitions = [make_repetition(seconds).changed(timings=timings)] * 2
    return make_record(repetitions, cell=make_cell(engine, passes=tuple(timings)))


def test_an_engine_is_not_its_own_rival_under_another_choice_of_passes():
    found = standings([trained("a", 2.0), timed("a", 1.0), timed("b", 3.0)])
    assert found == [("a", None, None, None), ("a", 1, None, "a"), ("b", 3, "apart", "a")]


@pytest.mark.parametrize(
    ("width", "heads", "interval"), [(200, 3, True), (110, 2, True), (80, 1, False), (70, 0, False)]
)
def test_a_narrow_terminal_gives_up_intervals_and_then_ratios(monkeypatch, capsys, width, heads, interval):
    monkeypatch.setenv("COLUMNS", str(width))
    tabulate(make_contest([trained("numba-cpu", 0.01), trained("torch-cpu", 0.02)])).show()
    shown = capsys.readouterr().out
    assert max(map(len, shown.splitlines())) <= width
    assert (shown.count("w ×"), "(1.60-2.50)" in shown, "95%" in shown) == (heads, interval, interval)
    assert ("A wider terminal" in shown) == (not heads)


def test_the_ratios_come_from_the_index(monkeypatch):
    monkeypatch.setattr(index, "_SETTLED_NS", -1)
    pair = make_contest([timed("a", 1.0), timed("b", 2.0)], {("b", "a"): 1.5})
    tabulate(pair)
    monkeypatch.setattr(Store, "add", lambda *_: None)
    monkeypatch.setattr("benchbook.workflow.records.store.read_record", pytest.fail)
    assert standings(pair)[1] == ("b", 1.5, "sample", "a")


@pytest.mark.parametrize("warning", [IMPLAUSIBLE, UNPROVEN])
def test_a_disqualified_time_wins_nothing(warning):
    cheat = timed("cheat", 0.1, warnings=[warning, "drift: a little"])
    job = make_contest([cheat, timed("a", 1.0, warnings=["drift: a little"]), timed("b", 2.0)])
    assert standings([timed("broken"), *job]) == [
        ("a", 1, None, "a"),
        ("b", 2, "sample", "a"),
        ("cheat", None, None, None),
        ("broken", None, None, None),
    ]
    assert "disqualified |" in Path("results/summary.md").read_text()
    invoke("report", "-o", "all.tex")
    for path in ("results/summary.tex", "all.tex"):
        _, first, _, third, _ = (line for line in Path(path).read_text().splitlines() if " & " in line)
        assert r"\textbf{1.00 s}" in first and "textbf" not in third and "disqualified" in third


def test_show_names_the_rivals():
    tabulate(make_contest([timed("a", 1.0), timed("b", 2.0)], by="process"))
    ids = {each.row["engine"]: each.id for each in index_of(Store()).entries(pytest.fail)}
    shown = " ".join(invoke("show", ids["b"]).out.split())
    assert f"a ({ids['a'][:8]}) fw 2.00 1.60 to 2.50 process" in shown
