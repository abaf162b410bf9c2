"""How `make bench` judges its rows. The times are made up."""

import pytest
from making import make_cell, make_record, make_repetition
from side_by_side import matches
from targets import Section, Target, contenders, memory_verdict


def job(workload, peak_mb=None, **times):
    def record(engine, seconds):
        peak = (peak_mb or {}).get(engine, 100) * 10**6
        repetitions = [make_repetition(each).changed(peak_memory_bytes=peak) for each in seconds]
        return make_record(repetitions, cell=make_cell(engine.replace("_", "-"), workload=workload))

    return [record(engine, seconds) for engine, seconds in times.items()]


def rows(*jobs):
    found, complete = matches(jobs)
    assert complete
    return found


def test_a_ratio_is_the_median_over_alternations_with_the_fastest_peer():
    (row,) = rows(job("a", ours=[1, 2, 4], numpy=[9, 9, 9], torch_cpu=[3, 4, 4]))
    assert (row.ratio, row.interval) == (2, (1, 3))


def test_a_disqualified_time_is_neither_a_peer_nor_a_win():
    ours, cheat, honest = job("a", ours=[2], cheat=[1], numpy=[4])
    cheat = cheat.changed(warnings=["implausible: 9 times this machine's peak"])
    assert rows([ours, cheat, honest])[0].ratio == 2
    assert matches([[cheat, honest]]) == ([], False)


def test_the_interval_of_twenty_is_the_sixth_and_the_fifteenth():
    (row,) = rows(job("a", ours=[1] * 20, numpy=range(1, 21)))
    assert row.interval == (6, 15)


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ({}, 2),
        ({"of": "geometric mean"}, 4),
        ({"of": "total"}, 3.5),
        ({"workloads": ["b"]}, 8),
        ({"only": "bw"}, None),
    ],
)
def test_a_target_takes_the_rows_that_it_names(choice, expected):
    found = rows(job("a", ours=[3], numpy=[6]), job("b", ours=[1], numpy=[8]))
    assert Target(least=1, **choice).measured(found) == pytest.approx(expected)


def test_rows_near_one_or_a_target_are_measured_again_without_slow_peers():
    found = rows(
        job("level", ours=[1], numpy=[1.1], torch_cpu=[2]),
        job("noisy", ours=[1, 1, 1], numpy=[0.9, 3, 3]),
        job("just over", ours=[1], numpy=[2.05]),
        job("just under", ours=[1], numpy=[1.95]),
        job("clear", ours=[1], numpy=[3]),
    )
    wanted = contenders(Section(grid={}, targets=[Target(least=2)]), found)
    assert {(workload, engine) for (workload, _), engine in wanted} == {
        (workload, engine)
        for workload in ("level", "noisy", "just over", "just under")
        for engine in ("ours", "numpy")
    }


def test_memory_is_held_to_pytorch_even_where_another_peer_is_faster():
    times = {"ours": [1], "numpy": [2], "torch_cpu": [3]}
    lean, heavy = job("lean", {"numpy": 10, "torch_cpu": 150}, **times), job("heavy", {"ours": 125}, **times)
    assert memory_verdict(rows(lean)).outcome == "met"
    verdict = memory_verdict(rows(lean, heavy))
    assert (verdict.title, verdict.ratio, verdict.outcome) == ("memory, lowest: heavy", 0.8, "missed")
    assert memory_verdict(rows(job("a", ours=[1], numpy=[2]))).outcome == "not measured"
