"""The experiment: workloads, engines, measuring, records and tables. Only what `__all__` names is public."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pandas import DataFrame

__all__ = ["SNAKEFILE", "load_results", "load_samples"]

# Another workflow names this file to use ours as a module.
SNAKEFILE = str(Path(__file__).resolve().parents[1] / "Snakefile")


def load_results(results: str | Path = "results", *, records: bool = False) -> "DataFrame":
    """Returns `results/summary.csv` with its types, or with `records=True` every record in the store."""
    from .report import frames  # Importing it here keeps pandas out of workers.

    return frames.read_store(Path(results)) if records else frames.read_summary(Path(results))


def load_samples(results: str | Path = "results", *, records: bool = False) -> "DataFrame":
    """Returns a row for each sample of the summary's records, or with `records=True` of every record."""
    from .report import frames  # Importing it here keeps pandas out of workers.

    return frames.read_samples(Path(results), of_every_record=records)
