from pathlib import Path

from benchbook.workflow.measure.bench import best_so_far
from benchbook.workflow.records.schema import Peaks


def test_a_slow_spell_does_not_lower_a_peak():
    kept = Path("peaks.json")
    kept.write_text("damaged")
    assert best_so_far(Peaks(gflops=200, gbytes_per_s=20), kept).gflops == 200
    assert best_so_far(Peaks(gflops=140, gbytes_per_s=30), kept) == Peaks(gflops=200, gbytes_per_s=30)
