"""What a reader is given, and what it gives back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import TypeVarTuple

from pydantic import ValidationError

from ....kernels.problems import Pass, Problem
from ....platforms.facts import Machine
from ...base.errors import InputError
from ...records.schema import Device, Status, Unrecognised
from .text import iso_date, label

Arguments = TypeVarTuple("Arguments")


@dataclass(frozen=True)
class Hints:
    """The flags of `import`. Each fills in what a file does not say, and overrides nothing."""

    machine: str | None = None
    engine: str | None = None
    device: Device | None = None
    batch_size: int | None = None
    date: datetime | None = None
    commit: str | None = None

    @classmethod
    def parse(
        cls,
        machine: str | None,
        engine: str | None,
        device: Device | None,
        batch_size: int | None,
        date: str | None,
        commit: str | None,
    ) -> tuple["Hints", tuple[str, ...]]:
        """Checks the flags as they were typed. Also returns what was assumed about the date."""
        for flag, text in {"machine": machine, "engine": engine, "commit": commit}.items():
            if text is not None and not label(text):
                raise InputError(f"--{flag} is empty")
        if batch_size is not None and not 1 <= batch_size < 2**31:
            raise InputError(f"--batch-size takes a number from 1 up, not {batch_size}")
        try:
            when, assumed = (None, ()) if date is None else iso_date(date)
        except ValueError as error:
            raise InputError(f"--date: {error}") from None
        return cls(label(machine), label(engine), device, batch_size, when, label(commit)), assumed


@dataclass(frozen=True)
class Times:
    """One pass, with the fields of `Reported`. These are not yet audited, so they may be 0."""

    values_s: tuple[float, ...] = ()
    min_s: float | None = None
    median_s: float | None = None
    mean_s: float | None = None
    max_s: float | None = None
    std_s: float | None = None
    expected_s: float | None = None
    half_range_s: float | None = None


@dataclass(frozen=True)
class Throughput:
    """A rate that the source states, with what is needed to check it against the time."""

    gflops: str  # as printed
    time_error_s: float  # how much rounding may have changed the time
    flops: int | None = None  # the source's own count, if it is not the textbook's


@dataclass(frozen=True)
class Result:
    """One run of one cell, in the source's own statistics. What the source does not say is None."""

    place: str  # for messages: "line 12"
    problem: Problem | Unrecognised
    times: Mapping[Pass, Times]  # an entry for every pass, even if the run failed
    status: Status = "ok"
    reason: str | None = None
    workload: str | None = None
    engine: str | None = None
    version: str | None = None
    device: Device | None = None
    threads: int | None = None
    platform: str | None = None
    machine: Machine = field(default_factory=Machine)
    gpu: str | None = None
    user: str | None = None
    date: datetime | None = None
    commit: str | None = None
    alias: str | None = None
    repetitions: int | None = None
    num_batches: int | None = None
    dtype: str | None = None
    throughput: Throughput | None = None
    stated: Mapping[str, str] = field(default_factory=dict)
    assumptions: tuple[str, ...] = ()
    sha256: str | None = None  # the hash of its own file, if a folder was imported


@dataclass(frozen=True)
class Unreadable:
    """Something that looks like a result, but cannot be read."""

    place: str
    cause: str


@dataclass(frozen=True)
class Note:
    """A message about something that was passed over on purpose."""

    text: str


Found = Result | Unreadable | Note


def attempt(read: Callable[[str, *Arguments], Result], place: str, *arguments: *Arguments) -> Found:
    """Calls `read`, and turns a ValueError from it into an `Unreadable`."""
    try:
        return read(place, *arguments)
    except ValueError as error:
        return Unreadable(place, cause_of(error))


def cause_of(error: ValueError) -> str:
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return ": ".join([*map(str, first["loc"][:1]), first["msg"].removeprefix("Value error, ")])
    return str(error)
