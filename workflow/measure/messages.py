"""What passes between planning, the supervisor and its child processes."""

from functools import cached_property
from pathlib import Path
from typing import Literal

from ...kernels.problems import Outline, Pass
from ...platforms.facts import Machine
from ..base.errors import counted
from ..records.caveats import Caveats
from ..records.schema import Cell, Model, Peaks, Repetition, Settings, Software, measurement_key

# A probe only sets an engine up, to learn whether it still skips the cell.
Action = Literal["reference", "probe", "repetition", "peaks"]
STAGE = "benchbook: now "  # This starts a line of a worker's output that says what it is doing.
WAITING = "waiting for its turn"  # the stage of an engine's worker that has imported the engine


class Task(Model):
    """A cell to measure, frozen at planning."""

    cell: Cell
    settings: Settings
    software: Software
    obstacle: str | None = None  # why it must be skipped
    user_folder: Path | None = None
    workdir: Path | None = None  # where old code runs, so that a relative path finds that version's files
    user_files: dict[str, Path] = {}  # where each of the snapshot's user files lies  # noqa: RUF012
    model: Path | None = (
        None  # the absolute path of the problem's model file, or of its unpacked workload file
    )
    variables: dict[str, str] = {}  # what the platform adds to the workers' environment  # noqa: RUF012
    planned_key: str | None = None  # its key at planning, if the node that got it gives it another
    warnings: Caveats = ()


class Site(Model):
    """Where a run takes place, and for whom."""

    results: Path
    machine: Machine
    origin: str
    user: str

    @cached_property
    def fingerprint(self) -> str:
        return self.machine.fingerprint

    def key(self, task: Task) -> str:
        return measurement_key(task.cell, task.settings, self.fingerprint, self.origin)


class Job(Model):
    """The missing engines of one workload, batch size, platform and thread count."""

    site: Site
    threads: int
    tasks: tuple[Task, ...]
    skips: tuple[str, ...] = ()  # the IDs of the records in which its cells were last skipped

    def joined(self, other: "Job") -> "Job":
        """Merges two plans of one job. Two targets may want different engines, which then alternate in it."""
        further = tuple(task for task in other.tasks if task not in self.tasks)
        return self.changed(tasks=self.tasks + further, skips=self.skips + other.skips)

    @property
    def is_all_skips(self) -> bool:
        return all(task.obstacle for task in self.tasks)

    @property
    def title(self) -> str:
        cell = self.tasks[0].cell
        return f"{cell.job_title}, {counted(self.threads, 'thread')} on {cell.platform}"


class Request(Model):
    """An order to a worker. An engine's worker gets one to import the engine, and another on its turn."""

    action: Action
    task: Task
    threads: int
    answers: Path | None = None  # The reference writes this file, and repetitions read it.
    code: Path | None = None  # the unpacked snapshot
    scratch: Path | None = None
    room_bytes: int = 0  # the memory that the reference of a user's workload may take
    heap_offset: int | None = None  # where in a page the engine's arrays begin
    cores: int = 1  # With several, the worker first compiles the engine's missing kernels on them all.
    fallback: str | None = None  # one of the engine's slower ways to run, as its `fallbacks` names them


class Order(Model):
    """One step of a repetition. The worker takes it, answers, and waits for the next."""

    step: Literal["warm_up", "lead_in", "sample", "close", "finish"]
    name: Pass | None = None  # the pass to warm up, which the steps up to `close` then work on
    keep: int | None = None  # On `close`, only this many of the first samples are recorded.


class Done(Model):
    """A worker's answer to a step. It answers its last step, or any that fails, with a `Reply`."""

    timed_s: float = 0.0  # how long a sample's calls took together, by the worker's clock
    cpu_s: float = 0.0  # the worker's CPU time so far


class Reply(Model):
    # A fault lies with the environment, so it says nothing about the cell and is not recorded.
    status: Literal["ok", "failed", "skipped", "fault"]
    reason: str | None = None
    repetition: Repetition | None = None
    peaks: Peaks | None = None
    outline: Outline | None = None
    warnings: Caveats = ()
    fallback: str | None = None  # the engine's next way to run after a wrong answer, if it has one
    timed_out: bool = False
    log: str = ""
