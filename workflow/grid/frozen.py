"""A run's plan on disk. Jobs read only this, so an edit during the run cannot mislabel a record."""

import os
import secrets
import shutil
import socket
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

import psutil

from ..measure.messages import Job
from ..records.identity import content_id
from ..records.schema import Model
from ..records.store import write_whole

Kind = Literal["local", "slurm", "probe"]
_ABANDONED_S = 60 * 24 * 3600  # whether a run lives on another host cannot be seen from here


@dataclass(frozen=True)
class Row:
    """A cell of the grid, as the tables need it."""

    key: str
    workload: str
    workload_id: str
    previous: str | None = None  # its last good record, if a change has it measured again


class Header(Model):
    results: Path
    origin: str
    jobs: int  # on this machine
    seen: frozenset[str]  # the records that planning read
    report_to: Path | None = None  # where the caller wants the table, if not on the terminal


class Rows(Model):
    rows: tuple[Row, ...]


class Batch(Model):
    """What one of Snakemake's jobs does: measure these jobs in turn, or probe a platform."""

    kind: Kind
    jobs: tuple[str, ...] = ()
    platform: str | None = None  # the rest is only for Slurm
    variables: dict[str, str] = {}  # noqa: RUF012
    resources: dict[str, int | str | None] = {}  # noqa: RUF012


class RunFolder:
    """results/.runs/<pid>-<host>-<token>. It lasts as long as the process that planned the run."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def new(cls, results: Path) -> "RunFolder":
        return cls(results / ".runs" / f"{os.getpid()}-{_host()}-{secrets.token_hex(4)}")

    def write(self, header: Header, rows: Rows, jobs: dict[str, Job]) -> None:
        for other in map(RunFolder, self.path.parent.glob("[0-9]*-*")):
            if not other.is_live():
                other.remove()
        self._put("header", header)
        self.add("first", rows, jobs)

    def add(self, part: str, rows: Rows, jobs: dict[str, Job]) -> None:
        for name, model in {f"rows/{part}": rows, **jobs}.items():
            self._put(name, model)

    def add_batches(self, batches: dict[str, Batch]) -> None:
        for name, batch in batches.items():
            self._put(f"batches/{name}", batch)

    def header(self) -> Header:
        return Header.model_validate_json((self.path / "header.json").read_bytes())

    def rows(self) -> tuple[Row, ...]:
        parts = sorted(self.path.glob("rows/[!.]*.json"))
        return tuple(row for part in parts for row in Rows.model_validate_json(part.read_bytes()).rows)

    def job(self, name: str) -> Job:
        return Job.model_validate_json((self.path / f"{name}.json").read_bytes())

    def batch(self, name: str) -> Batch:
        return Batch.model_validate_json((self.path / "batches" / f"{name}.json").read_bytes())

    def marker(self, name: str, kind: str = "done") -> Path:
        """A job's, or else the output of a rule."""
        return self.path / kind / name

    def jobs_done(self) -> int:
        return sum(1 for _ in self.path.glob("done/*"))

    def is_live(self) -> bool:
        pid, *host, _ = self.path.name.split("-")
        try:
            if host and host != [_host()]:
                return time.time() - self.path.stat().st_mtime < _ABANDONED_S
            return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
        except (psutil.NoSuchProcess, ValueError, OSError):
            return False

    def is_called_off(self) -> bool:
        """For a Slurm job. It outlives a lost login, until its run is interrupted or a new one takes over."""
        return not (self.path / "header.json").exists()

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)

    def _put(self, name: str, model: Model) -> None:
        write_whole(self.path / f"{name}.json", model.model_dump_json().encode(), durable=False)


@cache
def _host() -> str:
    return content_id(socket.gethostname())[:8]
