"""A run's plan on disk. Jobs read only this, so an edit during the run cannot mislabel a record."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

from ..base.files import write_whole
from ..measure.messages import Job
from ..records.identity import content_id
from ..records.schema import Model
from .leftovers import RUNS, own_name

# A target is a table that a run is asked for. This is the whole grid's. A cell target is named by its path.
SUMMARY = "summary"

M = TypeVar("M", bound=Model)


@dataclass(frozen=True)
class PlannedRow:
    """What the tables need to know about one cell of the grid."""

    key: str
    workload: str
    workload_id: str
    previous: str | None = None  # the ID of the cell's last good record, if the cell is measured again
    job: str | None = None  # the job that is to measure the cell, unless it is measured already


class Header(Model):
    origin: str
    seen: frozenset[str]  # the IDs of the records that planning read
    report_to: Path | None = None  # where the caller wants the table, if not on the terminal


class Totals(Model):
    """The work that is planned so far."""

    cells: int
    seconds_here: float  # the estimated time of the jobs on this machine


class _Rows(Model):
    rows: tuple[PlannedRow, ...]


class Batch(Model):
    """One submission to a cluster. It measures some of the grid's jobs in turn, or probes a platform."""

    platform: str
    via: Literal["slurm", "remote"]  # the key of the platform file that sends it there
    jobs: tuple[str, ...] = ()
    probe: str | None = None  # the name under which the probe's result is kept
    variables: dict[str, str] = {}  # noqa: RUF012
    threads: int = 1
    resources: dict[str, int | str | None] = {}  # noqa: RUF012

    @property
    def output_folder(self) -> str:
        """Snakemake picks the batch's rule by this folder."""
        return f"{self.via}-probe" if self.probe else self.via


class RunFolder:
    """The folder results/.runs/<pid>-<host>-<token>. It lasts as long as the process that planned the run."""

    def __init__(self, path: Path) -> None:
        self.path, self.results = path, path.parents[1]

    @classmethod
    def new(cls, results: Path) -> "RunFolder":
        return cls(results / RUNS / own_name())

    def put(self, name: str, model: Model) -> None:
        write_whole(self.path / f"{name}.json", model.model_dump_json().encode(), durable=False)

    def put_rows(self, target: str, rows: Iterable[PlannedRow]) -> None:
        self.put(f"rows/{content_id(target)}", _Rows(rows=tuple(rows)))

    def put_job(self, name: str, job: Job) -> None:
        self.put(f"orders/{content_id(name)}", job)

    def header(self) -> Header:
        return self._read("header", Header)

    def totals(self) -> Totals:
        return self._read("totals", Totals)

    def rows(self, target: str) -> tuple[PlannedRow, ...]:
        return self._read(f"rows/{content_id(target)}", _Rows).rows

    def has_job(self, name: str) -> bool:
        return (self.path / f"orders/{content_id(name)}.json").exists()

    def job(self, name: str) -> Job:
        return self._read(f"orders/{content_id(name)}", Job)

    def batch(self, name: str) -> Batch:
        return self._read(f"batches/{name}", Batch)

    def note(self, kind: str, name: str) -> Path:
        """Returns the file in which a job tells the run's other processes something, such as its progress."""
        return self.path / kind / name

    def mark_done(self, job_or_target: str) -> None:
        write_whole(self.note("done", content_id(job_or_target)), b"", durable=False)

    def is_done(self, job_or_target: str) -> bool:
        return self.note("done", content_id(job_or_target)).exists()

    def is_called_off(self) -> bool:
        """Says whether the plan is missing. An interrupt removes it, and a new run removes a dead run's."""
        return not (self.path / "header.json").exists()

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)

    def _read(self, name: str, kind: type[M]) -> M:
        return kind.model_validate_json((self.path / f"{name}.json").read_bytes())
