import subprocess
from datetime import timedelta
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from benchbook.workflow.analysis.changepoints import SHORTEST, _pelt
from benchbook.workflow.analysis.history import history
from benchbook.workflow.analysis.steps import find_shifts
from benchbook.workflow.analysis.verdict import Observation
from benchbook.workflow.records.provenance import project
from benchbook.workflow.records.schema import Project
from benchbook.workflow.records.store import Store
from logs import invoke, write
from making import START, make_cell, make_record, make_repetition
from running import measure, write_engine


def noisy(levels, seed, side=30, noise=0.05):
    return np.repeat(levels, side) * np.random.default_rng(seed).normal(1, noise, side * len(levels))


def shifts(times, paces=None):
    return find_shifts(list(map(Observation, times, [None] * len(times) if paces is None else paces)), 0.05)


def places(times, paces=None):
    return [each.cut.index for each in shifts(times, paces) if not each.is_paced]


def commits(times, paces=None, **changes):
    records = []
    for day, time in enumerate(times):
        record = make_record(
            [make_repetition(time, canary_s=paces[day] if paces else 1.0)], day=day, **changes
        )
        checkout = Project(commit=f"c{day:03}", dirty=False, committed=START + timedelta(days=day))
        records.append(record.changed(software=record.software.changed(project=checkout)))
    return records


@pytest.mark.parametrize("step", [1.2, 1 / 1.2])
def test_steps_of_a_fifth_are_found_and_flat_series_are_left_alone(step):
    seeds = range(5000, 5200)
    found = [shifts(noisy([1, step], seed)) for seed in seeds]
    near = [[each for each in every if abs(each.cut.index - 30) <= 2] for every in found]
    assert np.mean([len(each) == 1 for each in near]) >= 0.95
    assert np.median([each[0].after_s / each[0].before_s for each in near if each]) == pytest.approx(
        step, 0.01
    )
    assert np.mean([each[0].cut.first <= 30 <= each[0].cut.last for each in near if each]) >= 0.95
    assert np.mean([bool(shifts(noisy([step, step], seed))) for seed in seeds]) <= 0.05


def test_pruning_keeps_the_best_partition():
    def cost(values, bounds):
        return sum(values[a:b].var() * (b - a) + 1.5 for a, b in pairwise(bounds))

    for seed in range(30):
        values = np.random.default_rng(seed).normal(size=30).cumsum()
        best = {0: [0]}
        for end in range(SHORTEST, 31):
            options = ([*best[start], end] for start in best if end - start >= SHORTEST)
            best[end] = min(options, key=lambda bounds: cost(values, bounds))
        assert cost(values, _pelt(values, 1.5)) == pytest.approx(cost(values, best[30]))


def test_several_steps_spikes_and_coarse_clocks():
    assert places(noisy([1, 1.6, 1, 0.5], 1, side=15)) == [15, 30, 45]
    for spikes in ([0], [20], [20, 21], [58, 59]):
        times = noisy([1, 1], 2)
        times[spikes] *= 3
        assert places(times) == []
    assert places([1.0] * 3 + [2.0] * 3) == [3]
    assert places([1.0] * 30 + [1.02] * 30) == places([1.0] * 60) == []


def test_a_step_that_the_canary_shares_is_the_machines():
    (shift,) = shifts(noisy([1, 1.3], 3), noisy([1, 1.3], 4, noise=0.02))
    assert shift.is_paced and shift.pace == pytest.approx(1.3, 0.03)
    assert shifts(noisy([1, 1], 3), noisy([1, 0.7], 4, noise=0.02)) == []
    assert places(noisy([1, 2], 3), noisy([1, 1.1], 4, noise=0.02)) == [30]


def test_the_canary_uncovers_a_step_among_slow_waves():
    waves = np.exp(0.15 * np.sin(np.arange(120) * 2 * np.pi / 20))
    assert places(waves * noisy([1, 1.2], 5, 60, 0.02), waves * noisy([1, 1], 6, 60, 0.01)) == [60]


def test_a_step_names_the_first_commit_that_shows_it():
    store = Store()
    records = [store.add(each) for each in commits(noisy([1, 1.5], 7, side=12, noise=0.02).tolist())]
    failure = store.add(make_record((), day=30, reason="wrong"))
    (series,) = invoke("history", "--json").json
    (step,) = series["steps"]
    assert (step["commit"], step["id"], step["kind"]) == ("c012", records[12].id, "slower")
    assert step["ratio"] == pytest.approx(1.5, 0.03) and series["failed"] == [failure.id]
    assert [each["commit"] for each in series["points"]] == [f"c{day:03}" for day in range(24)]
    text = invoke("history", records[0].id).out
    assert "first at commit c012" in text and f"compare {records[11].id} {records[12].id} --paired" in text
    assert "c005" not in text and "c005" in invoke("history", "--all", "--workload", "prod*").out
    assert invoke("history", "--threshold", "60%", "--steps", "--json").json == []
    assert "matches" in invoke("history", "--engine", "other").err


def test_a_commit_that_shows_both_levels_is_not_blamed():
    records = commits([1.0] * 4 + [2.0] * 4)
    for record in records:
        Store().add(record.changed(software=records[0].software))
    assert "the cause lies outside it" in invoke("history").out


def test_the_kinds_of_step():
    levels = [1.0] * 4 + [2.0] * 4
    for records, kind in [(commits(levels[::-1]), "faster"), (commits(levels, levels), "machine")]:
        assert [step.kind for step in history(records)[0].steps] == [kind]
    rows = [f"A,gemm,1,2,3,2024-01-0{day + 1},c{day},{time}" for day, time in enumerate(levels)]
    invoke("import", write("\n".join(["platform,op,m,n,k,date,commit,time_s", *reversed(rows)])))
    (step,) = invoke("history", "--json").json[0]["steps"]
    assert (step["kind"], step["commit"]) == ("unchecked", "c4")


def test_the_last_two_points_are_not_yet_a_step():
    (series,) = history(commits([1.0] * 8 + [2.0] * 2))
    assert not series.steps and series.unconfirmed == (2, pytest.approx(2))
    assert history(commits([1.0] * 8 + [2.0] * 3))[0].unconfirmed is None


def test_an_old_commit_that_is_measured_late_stands_in_its_place():
    records = commits([1.0] * 4 + [2.0] * 4)
    records[0] = records[0].changed(date=START + timedelta(days=99))
    assert history(records)[0].points[0].commit == history(records, "date")[0].points[-1].commit == "c000"


def test_what_is_not_comparable_is_another_series():
    ours = commits([1.0] * 4)
    others = [{"origin": "theirs"}, {"cell": make_cell(threads=1)}, {"cell": make_cell("other")}]
    restored = [each.changed(software=each.software.changed(restored=True)) for each in commits([9.0] * 4)]
    found = history(
        [*ours, *restored, *(each for changes in others for each in commits([2.0] * 4, **changes))]
    )
    assert [(len(series.points), series.steps) for series in found] == [(4, ())] * 4


def git(*arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    return subprocess.check_output(["git", *identity, *arguments], text=True).strip()


def test_a_record_carries_the_commit_of_the_users_project():
    assert project([]) is None
    git("init", "-q")
    assert project([]) is None
    Path("notes.txt").write_text("one")
    git("add", ".")
    git("commit", "-qm", "First")
    (record,) = measure()
    assert (record.software.project.commit, record.software.project.dirty) == (
        git("rev-parse", "HEAD"),
        False,
    )

    git("add", "results")
    git("commit", "-qm", "Keep the results")
    Path("results/summary.csv").write_text("")
    assert not project([]).dirty
    assert project([Path(write_engine("mine", "")["file"]).absolute()]).dirty
    Path("notes.txt").write_text("two")
    assert project([]).dirty
