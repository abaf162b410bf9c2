"""A run's plan on disk. Jobs read only this, so an edit during the run cannot mislabel a record."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ..base.files import write_whole
from ..measure.messages import Job
from ..records.identity import content_id
from ..records.schema import Model
from .leftovers import RUNS, has_live_owner, own_name

SUMMARY = "summary"  # the view of the whole grid; the view of a cell target is named after its path


@dataclass(frozen=True)
class Row:
    """A cell of the grid, as the tables need it."""

    key: str
    workload: str
    workload_id: str
    previous: str | None = None  # its last good record, if a change has it measured again
    job: str | None = None  # the job that is to measure it, unless it is measured already


class Header(Model):
    results: Path
    origin: str
    seen: frozenset[str]  # the records that planning read
    report_to: Path | None = None  # where the caller wants the table, if not on the terminal


class Totals(Model):
    """The work that is planned so far."""

    cells: int
    seconds_here: float  # a guess, for the jobs on this machine


class Rows(Model):
    rows: tuple[Row, ...]


class Batch(Model):
    """What a job on a cluster does: measure these jobs in turn, or probe a platform."""

    platform: str
    via: Literal["slurm", "remote"]  # the key of the platform file that sends it there
    jobs: tuple[str, ...] = ()
    probe: str | None = None  # the name under which the probe's result is kept
    variables: dict[str, str] = {}  # noqa: RUF012
    threads: int = 1
    resources: dict[str, int | str | None] = {}  # noqa: RUF012

    @property
    def kind(self) -> str:
        """The folder of its output, which picks the rule."""
        return f"{self.via}-probe" if self.probe else self.via


class RunFolder:
    """results/.runs/<pid>-<host>-<token>. It lasts as long as the process that planned the run."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def new(cls, results: Path) -> "RunFolder":
        return cls(results / RUNS / own_name())

    def put(self, name: Literal["header", "totals"], model: Header | Totals) -> None:
        self._put(self.path / f"{name}.json", model)

    def add_rows(self, view: str, rows: Rows) -> None:
        folder = self.path / "rows" / content_id(view)
        self._put(folder / f"{len(list(folder.glob('*.json'))):06}.json", rows)

    def add_job(self, name: str, job: Job) -> None:
        self._put(self._job_path(name), job)

    def add_batch(self, name: str, batch: Batch) -> None:
        self._put(self.path / "batches" / f"{name}.json", batch)

    def header(self) -> Header:
        return Header.model_validate_json((self.path / "header.json").read_bytes())

    def totals(self) -> Totals:
        return Totals.model_validate_json((self.path / "totals.json").read_bytes())

    def rows(self, view: str = SUMMARY) -> tuple[Row, ...]:
        parts = sorted(self.path.glob(f"rows/{content_id(view)}/[!.]*.json"))
        return tuple(row for part in parts for row in Rows.model_validate_json(part.read_bytes()).rows)

    def has_job(self, name: str) -> bool:
        return self._job_path(name).exists()

    def job(self, name: str) -> Job:
        return Job.model_validate_json(self._job_path(name).read_bytes())

    def batch(self, name: str) -> Batch:
        return Batch.model_validate_json((self.path / "batches" / f"{name}.json").read_bytes())

    def note(self, kind: str, name: str) -> Path:
        """A file in which a job leaves word for the others, such as its progress."""
        return self.path / kind / name

    def mark_done(self, name: str) -> None:
        """Of a job, or of a view."""
        write_whole(self.note("done", content_id(name)), b"", durable=False)

    def is_done(self, name: str) -> bool:
        return self.note("done", content_id(name)).exists()

    def is_live(self) -> bool:
        return has_live_owner(self.path)

    def is_called_off(self) -> bool:
        """A cluster's job outlives a lost login, until its run is interrupted or a new one takes over."""
        return not (self.path / "header.json").exists()

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)

    def _job_path(self, name: str) -> Path:
        return self.path / "orders" / f"{content_id(name)}.json"

    def _put(self, path: Path, model: Model) -> None:
        write_whole(path, model.model_dump_json().encode(), durable=False)
