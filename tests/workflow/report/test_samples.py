"""Samples and layer times, in `benchbook show` and in `load_samples`."""

import shutil
from pathlib import Path

import pytest
from benchbook.workflow import load_samples
from benchbook.workflow.analysis.statistics import layer_medians
from benchbook.workflow.records.schema import Method
from benchbook.workflow.records.store import Store
from benchbook.workflow.report.details import print_record
from making import make_record, make_repetition, make_settings
from running import tabulate
from showing import make_import


def shown(record, capsys):
    print_record(record)
    return " ".join(capsys.readouterr().out.split())


def test_show_gives_the_percentiles_and_spread_of_all_samples(capsys):
    record = make_record([[1.0 + i for i in range(11)], [12.0 + i for i in range(10)]])
    assert "p95 spread (std / mean) fw 2.00 s 11.0 s 20.0 s 56.4%" in shown(record, capsys)
    assert "p95" not in shown(make_record([1.0]), capsys)


@pytest.mark.parametrize("method", [Method(), Method.current(cold_cache=False)])
def test_a_layers_time_is_its_median_over_the_repetitions_that_have_one(capsys, method):
    steps = [{}, {"a": 9.0, "b": 0.1}, {"a": 0.5}, {"a": 0.6, "b": 0.3}]
    repetitions = [make_repetition(1.0, layers_s=each) for each in steps]
    record = make_record(repetitions, settings=make_settings().changed(method=method))
    assert layer_medians(record, "fw") == {"a": 0.6, "b": 0.2} and layer_medians(record, "bw") == {}
    text = shown(record, capsys)
    assert "a 600 ms b 200 ms All layers add up to 80% of fw." in text
    assert ("single cold timings" in text) == (not method.is_guarded)


def test_load_samples_has_a_row_for_each_sample():
    newest = Store().add(make_record([[1.0, 2.0], [3.0]], day=1))
    tabulate([newest], [make_record([[7.0]]), make_import("theirs", values_s=[5.0])])
    table = load_samples()
    assert list(table) == ["id", "pass", "repetition", "time_s"]
    assert table.to_numpy().tolist() == [[newest.id, "fw", *each] for each in ((1, 1.0), (1, 2.0), (2, 3.0))]
    Path("results").rename("moved")
    assert list(load_samples("moved", records=True).time_s) == [7, 1, 2, 3]
    Path("moved/cells").mkdir()
    assert load_samples(shutil.copy("moved/summary.csv", "moved/cells/one.csv")).equals(table)
    with pytest.raises(FileNotFoundError, match="benchbook run"):
        load_samples()
