"""The stand-in's times are made up, so no way leads them into a store of real ones."""

import shutil
from pathlib import Path

from benchbook.workflow.analysis.rows import index_of
from benchbook.workflow.records.schema import STAND_IN_GPU
from benchbook.workflow.records.store import Store
from running import benchbook, write_grid
from stand_in.settings import NAME
from with_gpu import measure_on_gpu, use_stand_in


def test_a_run_on_the_stand_in_stores_nothing_in_an_unmarked_store(monkeypatch):
    assert NAME == STAND_IN_GPU
    use_stand_in(monkeypatch)
    write_grid(engines=["numba-cuda"])
    assert "stand-in for a GPU" in benchbook("run", "--configfile", "grid.yaml", status=1).stderr
    assert Store().names() == []


def test_its_records_are_neither_imported_nor_read_if_copied_in(monkeypatch):
    with monkeypatch.context() as patch:
        use_stand_in(patch)
        (record,) = measure_on_gpu(engines=["numba-cuda"])
    benchbook("export", "-o", "rehearsed.zip")
    raw = shutil.copy(Store().path(record.id), ".")
    shutil.rmtree("results")

    for command in (["import", "rehearsed.zip"], ["import", raw], ["replay", "--baseline", "rehearsed.zip"]):
        assert "stand-in for a GPU" in benchbook(*command, status=2).stderr
    assert Store().names() == []

    Path("results/records").mkdir(parents=True, exist_ok=True)
    shutil.copy(raw, "results/records")
    warnings = []
    assert Store().read(warnings.append) == index_of(Store()).entries(warnings.append) == []
    assert ["stand-in for a GPU" in each for each in warnings] == [True, True]
