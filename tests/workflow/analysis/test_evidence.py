"""How paired ratios add to a history."""

import numpy as np
import pytest
from benchbook.workflow.analysis.history import history
from benchbook.workflow.records.schema import Contest, Ratio
from benchbook.workflow.records.store import Store
from logs import invoke
from making import make_paired_run, make_version

RIVAL = "b" * 16


def commits(times, ratios=None, codes=None, rivals=None):
    records = []
    for at, time in enumerate(times):
        record = make_version(codes[at] if codes else at, [time], day=at, commit=f"{at:02}" * 20)
        if ratios is not None:
            ratio = Ratio(value=ratios[at], interval=None, by="sample")
            contest = Contest(id=record.key, ratios={rivals[at] if rivals else RIVAL: {"fw": ratio}})
            record = record.changed(contest=contest)
        records.append(record)
    return records


def steps(records):
    (series,) = history(records)
    return [(each.index, each.kind) for each in series.steps]


def noisy(levels, noise, seed=0, side=6):
    return np.repeat(levels, side) * np.exp(np.random.default_rng(seed).normal(0, noise, side * len(levels)))


def test_a_step_that_noise_hides_is_found_through_a_rival():
    times, ratios = noisy([1, 1.15], 0.14), noisy([2, 2.3], 0.02, seed=1)
    assert steps(commits(times)) == []
    (series,) = history(commits(times, ratios))
    (step,) = series.steps
    assert (step.index, step.kind, step.paired) == (6, "slower", True)
    assert step.ratio == pytest.approx(1.15, 0.03)


def test_a_rival_that_slowed_alike_shows_a_step_to_be_the_machines():
    times = noisy([1, 1.4], 0.03)
    assert steps(commits(times)) == [(6, "slower")]
    assert steps(commits(times, noisy([2, 2], 0.01))) == [(6, "machine")]


def test_a_change_in_the_rival_is_not_blamed_on_the_code():
    ratios = noisy([2, 2.6], 0.005)
    assert steps(commits(noisy([1, 1], 0.14), ratios, rivals=[RIVAL] * 6 + ["c" * 16] * 6)) == []
    assert steps(commits(noisy([1, 1], 0.14), ratios, codes=[1] * 12)) == []
    assert steps(commits(noisy([1, 1], 0.02, side=30), noisy([2, 2.6], 0.005, side=30))) == []


def test_a_step_in_the_times_of_unchanged_code_stays_beside_a_rival():
    assert steps(commits(noisy([1, 2], 0.03), noisy([2, 4], 0.01), codes=[1] * 12)) == [(6, "slower")]


def test_a_paired_run_adds_a_step_even_to_a_short_series():
    records = commits([1, 1.3, 0.9, 1.1], codes=[1, 1, 2, 3])
    (series,) = history([*records, *make_paired_run(records[0], records[3], 1.15)])
    (step,) = series.steps
    assert (step.kind, step.plausible, step.ratio) == ("slower", (2, 3), pytest.approx(1.15, 0.01))
    assert series.bisect_command(step).endswith("--good 010101010101 --bad 030303030303")
    closer = make_paired_run(records[1], records[2], 1.15, day=101)
    assert steps([*records, *make_paired_run(records[0], records[3], 1.15), *closer]) == [(2, "slower")]


def test_a_paired_run_denies_a_step():
    records = commits(noisy([1, 1.4], 0.02))
    assert steps([*records, *make_paired_run(records[5], records[6], 1.0)]) == [(6, "machine")]


def test_steps_and_suspects_come_with_their_bisect_command():
    records = [Store().add(each) for each in commits([*noisy([1, 0.5], 0.01), 0.8])]
    text = invoke("history").out
    assert f"benchbook bisect {records[6].id} --good 050505050505 --bad 060606060606 --faster\n" in text
    assert f"benchbook bisect {records[12].id} --good 111111111111 --bad 121212121212\n" in text
    assert "1 step in 1 series, and 1 suspect." in text


def test_a_step_below_the_proof_is_a_suspect_only_if_the_code_changed():
    times = [1, 1.06, 0.95, 1.03, 0.97, 1.14, 1.09, 1.2, 1.06, 1.16]
    (series,) = history(commits(times))
    assert not series.steps and [each.index for each in series.suspects] == [5]
    assert not history(commits(times, codes=[1] * 10))[0].suspects


def test_a_commit_that_is_no_hash_gets_into_no_command():
    records = commits(noisy([1, 2], 0.01))
    records[5] = records[5].changed(software=records[5].software.changed(commit="$(reboot)"))
    (series,) = history(records)
    assert series.bisect_command(series.steps[0]) is None
