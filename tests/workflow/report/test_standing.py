"""Which records stand for a cell, and which pass `run --strict`."""

import json
from pathlib import Path

import pytest
from benchbook.workflow import load_results
from benchbook.workflow.records.caveats import Caveat, Kind
from benchbook.workflow.records.store import Store
from benchbook.workflow.report.gbench import to_gbench
from benchbook.workflow.report.page.rows import current
from logs import invoke
from making import make_record
from running import missing, planned, stored, tabulate

ORIGINAL = "a" * 16


def plant(times, **changes):
    """Stores a made-up record of the one cell of the tests' grid."""
    run = planned({"again": True})
    ((task,),) = (job.tasks for job in run.plan.jobs.values())
    site = {"machine": run.site.machine, "fingerprint": run.site.fingerprint, "origin": run.site.origin}
    return Store().add(make_record(times, cell=task.cell, settings=task.settings, **site | changes))


def test_a_failed_replay_neither_measures_a_cell_nor_displaces_its_row():
    failure = plant([], day=2, replay_of=ORIGINAL, reason="killed")
    assert len(missing()) == 1
    good = plant([1.0], day=1)
    assert not missing()
    shown = json.loads(invoke("run", "--configfile", "grid.yaml", "--strict", "--json").out)
    assert [each["id"] for each in shown] == [good.id] and current(stored()) == {good.id}
    invoke("export", "--format", "gbench", "-o", "out.json")
    assert good.id in Path("out.json").read_text()
    assert failure.id in Path("results/records.csv").read_text() and failure.id[:8] in invoke("list").out


def test_any_other_failure_displaces_the_row():
    plant([1.0])
    failure = plant([], day=1, reason="wrong")
    invoke("run", "--configfile", "grid.yaml", "--strict", status=5)
    assert list(load_results().id) == [failure.id] and current(stored()) == {failure.id}


@pytest.mark.parametrize(
    ("replays", "expected"), [([[2.0], [3.0]], "3.0"), ([[2.0], []], "2.0"), ([[]], "None")]
)
def test_a_colleagues_row_is_their_last_good_replay_if_they_have_one(replays, expected):
    theirs = [
        make_record(times, day, origin="theirs", replay_of=ORIGINAL) for day, times in enumerate(replays)
    ]
    outcome = tabulate([make_record()], theirs)
    assert [str(each["fw_mean_s"]) for each in outcome.rows] == ["1.0", expected] and not outcome.failed


def test_only_a_disqualified_time_of_our_own_fails_a_strict_run():
    run, warnings = ("run", "--configfile", "grid.yaml"), ["implausible: 9 times this machine's peak"]
    plant([1.0])
    plant([1e-9], origin="theirs", warnings=warnings)
    invoke(*run, "--strict")
    plant([1e-9], day=1, warnings=warnings)
    assert "disqualified" in invoke(*run).out
    invoke(*run, "--strict", status=5)


def test_a_dashboard_gets_a_disqualified_time_under_another_name():
    doubtful = make_record([1.0], warnings=(Caveat(Kind.UNPROVEN_WORK, "why"),))
    names = [
        json.loads(to_gbench([each]))["benchmarks"][0]["name"] for each in (make_record([1.0]), doubtful)
    ]
    assert names[1] == f"{names[0]}/disqualified"
