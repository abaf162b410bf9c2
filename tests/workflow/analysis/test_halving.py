"""Bisection on made-up histories, with the real rule for when to stop measuring."""

import random
from math import exp

import pytest
from benchbook.workflow.analysis.halving import Graph, find
from benchbook.workflow.analysis.stopping import replay_pairs
from benchbook.workflow.analysis.verdict import Rule

RULE = Rule().shared_by(7)


def line(count):
    return {str(at): [str(at - 1)] for at in range(1, count)}


def bisect(parents, level, noise=0.02, seed=0, broken=(), most_pairs=40):
    """`level` gives a commit's time. The good commit is 0, and the last is bad."""
    chance, tried = random.Random(seed), []

    def measure(base, commit, is_clear):
        tried.append(commit)
        if commit in broken:
            return None
        budget = iter(range(most_pairs))
        return replay_pairs(
            lambda: {"fw": level(commit) / level(base) * exp(chance.gauss(0, noise))},
            lambda: next(budget, None) is not None,
            RULE,
            lambda found: is_clear(found["fw"]),
        )["fw"]

    bad = list(parents)[-1]
    change = measure("0", bad, lambda each: each.is_final)
    return find(Graph(parents), "0", bad, change, RULE.threshold, measure), tried


def named(finding):
    return finding.candidates[0] if finding.is_confirmed else None


def step_at(slow, size=1.1):
    return lambda commit: size if int(commit) >= slow else 1


def test_every_place_of_a_slowdown_is_found_in_few_steps():
    for slow in range(1, 30):
        finding, tried = bisect(line(30), step_at(slow), seed=slow)
        assert named(finding) == str(slow) and len(tried) <= 7
        assert finding.against_parent.ratio == pytest.approx(1.1, abs=0.04)


def test_noise_as_large_as_the_slowdown_costs_an_answer_but_names_no_wrong_commit():
    found = [named(bisect(line(30), step_at(11), noise=0.1, seed=seed)[0]) for seed in range(60)]
    assert set(found) == {"11", None}


def test_a_commit_that_does_not_run_is_stepped_over_unless_it_hides_the_answer():
    finding, tried = bisect(line(30), step_at(20), broken={"14", "15", "22"})
    assert named(finding) == "20" and "14" in tried
    finding, _ = bisect(line(30), step_at(16), broken={"14", "15"})
    assert (named(finding), finding.candidates) == (None, ("14", "15", "16"))


def test_of_two_equal_slowdowns_one_is_named_and_never_a_commit_between_them():
    def level(commit):
        return step_at(5, 1.08)(commit) * step_at(25, 1.08)(commit)

    found = [named(bisect(line(30), level, noise=0.01, seed=seed)[0]) for seed in range(40)]
    assert set(found) == {"5", "25"}


@pytest.mark.parametrize(("fixed", "culprit"), [(1.0, "24"), (1.5, "8")])
def test_a_passing_slowdown_is_blamed_only_if_some_of_it_stayed(fixed, culprit):
    def level(commit):
        return 1 if int(commit) < 8 else 3 if int(commit) < 19 else fixed if int(commit) < 24 else 1.5

    assert {named(bisect(line(30), level, seed=seed)[0]) for seed in range(10)} == {culprit}


def test_a_slowdown_spread_over_all_commits_is_blamed_on_none():
    assert named(bisect(line(30), lambda commit: 1.005 ** int(commit), noise=0.005)[0]) is None


@pytest.mark.parametrize("slow", ["1", "2", "3", "4", "5", "6"])
def test_a_slowdown_is_followed_into_a_merged_branch(slow):
    graph = {"1": ["0"], "2": ["1"], "3": ["1"], "4": ["3"], "5": ["2", "4"], "6": ["5"]}

    def has_it(commit):
        return commit == slow or any(map(has_it, graph.get(commit, ())))

    assert named(bisect(graph, lambda commit: 1.2 if has_it(commit) else 1)[0]) == slow
