import os
from pathlib import Path

from benchbook.workflow.measure.bench import best_so_far, recent_peaks
from benchbook.workflow.records.schema import Peaks
from running import measure


def test_a_slow_spell_does_not_lower_a_peak():
    kept = Path("peaks.json")
    kept.write_text("damaged")
    assert best_so_far(Peaks(gflops=200, gbytes_per_s=20), kept).gflops == 200
    assert best_so_far(Peaks(gflops=140, gbytes_per_s=30), kept) == Peaks(gflops=200, gbytes_per_s=30)


def test_peaks_are_measured_again_once_they_are_old(tmp_path):
    kept = tmp_path / "peaks.json"
    assert recent_peaks(kept) is None
    peaks = best_so_far(Peaks(gflops=200, gbytes_per_s=20), kept)
    assert recent_peaks(kept) == peaks
    os.utime(kept, (0, kept.stat().st_mtime - 3600))
    assert recent_peaks(kept) is None


def test_a_run_measures_and_keeps_peaks_unless_they_are_turned_off(monkeypatch, tmp_path):
    monkeypatch.setenv("BENCHBOOK_CACHE", str(cache := tmp_path / "cache"))
    (record,) = measure()
    assert record.peaks is None and not list(cache.glob("peaks-*"))
    monkeypatch.delenv("BENCHBOOK_PEAKS")
    (record,) = measure(seed=1)
    assert [recent_peaks(kept) for kept in cache.glob("peaks-*")] == [record.peaks]
