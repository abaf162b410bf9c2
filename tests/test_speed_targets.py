"""How `make bench` judges its rows. The times are made up."""

from pathlib import Path

import pytest
from bench_tables import print_summary
from benchbook.workflow.grid.run import Run
from making import make_cell, make_record, make_repetition
from side_by_side import matches
from targets import BASE, Section, Target, chosen_sections, doubts, memory_verdict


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


def test_one_repetition_gives_a_ratio_for_each_pair_of_samples():
    (row,) = rows(job("a", ours=[[1, 2, 4]], numpy=[[3, 4, 4]]))
    assert (row.ratio, row.interval, row.evidence) == (2, (1, 3), "3 samples")


def test_rows_near_one_or_a_target_are_measured_again_nearest_first_and_without_slow_peers():
    found = rows(
        job("level", ours=[1], numpy=[1.08], torch_cpu=[2]),
        job("just over", ours=[1], numpy=[2.02], torch_cpu=[2.04]),
        job("just under", ours=[1], numpy=[1.9]),
        job("clear", ours=[1], numpy=[3]),
    )
    wanted = sorted(doubts("any", Section(grid={}, targets=[Target(least=2)]), found))
    assert [(each.point[0], each.engines) for each in wanted] == [
        ("just over", {"ours", "numpy", "torch-cpu"}),
        ("just under", {"ours", "numpy"}),
        ("level", {"ours", "numpy"}),
    ]


def test_every_section_is_a_grid_that_has_the_workloads_of_its_targets(tmp_path):
    sections = chosen_sections(["all"])
    assert set(chosen_sections([])) < set(sections) and list(chosen_sections(["forward"])) == ["forward"]
    for section in sections.values():
        has_models = any(each.endswith(".onnx") for each in section.grid.get("networks", ()))
        settings = section.settings | ({"networks": ["mlp"]} if has_models else {})  # Tests fetch no model.
        jobs = Run([BASE], settings, cores=None, results=tmp_path).plan.jobs.values()
        workloads = {task.cell.workload for each in jobs for task in each.tasks}
        assert workloads and workloads >= {name for each in section.targets for name in each.workloads}


def test_a_model_that_has_not_been_fetched_is_found_before_anything_is_measured():
    section = Section(grid={"networks": ["mlp", "models/absent.onnx"]}, targets=[])
    assert [Path(each).name for each in section.missing_models()] == ["absent.onnx"]


def test_the_summary_names_the_cpu_and_a_suites_lowest_row(capsys):
    found = rows(job("a", ours=[1], numpy=[8]), job("b", ours=[1], numpy=[2]))
    print_summary({"gemm": found}, [["gemm", "lowest", "1", "2.00", "met"]], minutes=3)
    text = capsys.readouterr().out
    assert "Example CPU" in text and "| gemm | 2 | 4.00 | 8.00 | 2.00 | `b`, `fw`, against numpy |" in text


def test_memory_is_held_to_pytorch_even_where_another_peer_is_faster():
    times = {"ours": [1], "numpy": [2], "torch_cpu": [3]}
    lean, heavy = job("lean", {"numpy": 10, "torch_cpu": 150}, **times), job("heavy", {"ours": 125}, **times)
    assert memory_verdict(rows(lean)).outcome == "met"
    verdict = memory_verdict(rows(lean, heavy))
    assert (verdict.title, verdict.ratio, verdict.outcome) == ("memory, lowest: heavy", 0.8, "missed")
    assert memory_verdict(rows(job("a", ours=[1], numpy=[2]))).outcome == "not measured"
