"""A run's plan on disk. Jobs read only this, so an edit during the run cannot mislabel a record."""

import os
import secrets
import shutil
from pathlib import Path

import psutil

from ..measure.messages import Job
from ..records.schema import Model
from ..records.store import write_whole


class Row(Model):
    """A cell of the grid, as the tables need it."""

    key: str
    workload: str
    workload_id: str
    previous: str | None = None  # its last good record, if a change has it measured again


class Header(Model):
    results: Path
    origin: str
    jobs: int
    seen: frozenset[str]  # the records that planning read
    skips: dict[str, str]  # key -> the record of its last skip
    report_to: Path | None = None  # where the caller wants the table, if not on the terminal


class Rows(Model):
    rows: tuple[Row, ...]


class RunFolder:
    """results/.runs/<pid>-<token>. It lasts as long as the process that planned the run."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def new(cls, results: Path) -> "RunFolder":
        return cls(results / ".runs" / f"{os.getpid()}-{secrets.token_hex(4)}")

    def write(self, header: Header, rows: Rows, jobs: dict[str, Job]) -> None:
        for other in map(RunFolder, self.path.parent.glob("[0-9]*-*")):
            if not other.is_live():
                other.remove()
        for name, model in {"header": header, "rows": rows, **jobs}.items():
            write_whole(self.path / f"{name}.json", model.model_dump_json().encode(), durable=False)

    def header(self) -> Header:
        return Header.model_validate_json((self.path / "header.json").read_bytes())

    def rows(self) -> tuple[Row, ...]:
        return Rows.model_validate_json((self.path / "rows.json").read_bytes()).rows

    def job(self, name: str) -> Job:
        return Job.model_validate_json((self.path / f"{name}.json").read_bytes())

    def marker(self, name: str) -> Path:
        return self.path / "done" / name

    def jobs_done(self) -> int:
        return sum(1 for _ in self.path.glob("done/*"))

    def is_live(self) -> bool:
        try:
            return psutil.Process(int(self.path.name.split("-")[0])).status() != psutil.STATUS_ZOMBIE
        except (psutil.NoSuchProcess, ValueError):
            return False

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
