"""The experiment: workloads, engines, measuring, records and tables. Only what `__all__` names is public."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pandas import DataFrame

__all__ = ["SNAKEFILE", "load_results"]

SNAKEFILE = str(
    Path(__file__).resolve().parents[1] / "Snakefile"
)  # for a workflow that uses ours as a module


def load_results(results: str | Path = "results", *, records: bool = False) -> "DataFrame":
    """The table in `results/summary.csv`, with its types. `records=True` gives every record in the store."""
    from .report import frames  # keeps pandas out of workers

    return frames.read_store(Path(results)) if records else frames.read_summary(Path(results))
