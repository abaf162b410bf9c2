"""The record of one measured cell. `docs/record.schema.json` is generated from these models."""

import json
from datetime import datetime
from functools import cached_property
from statistics import median
from typing import Annotated, Literal, Self

from pydantic import (
    AwareDatetime,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from ...kernels.problems import Pass, Problem
from ...platforms.facts import Machine
from ...platforms.nvml import GpuState
from .identity import content_id

FORMAT = 1

Device = Literal["cpu", "cuda"]
Status = Literal["ok", "failed", "skipped"]
Id = Annotated[str, Field(pattern=r"^[a-f][0-9a-f]{15}$")]
Seconds = Annotated[float, Field(ge=0)]


class Model(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    def changed(self, **changes: object) -> Self:
        """A validated copy. Unlike `model_copy`, it carries over no cached property."""
        return type(self)(**{name: getattr(self, name) for name in type(self).model_fields} | changes)


class Engine(Model):
    name: str
    device: Device
    version: str | None = None
    code_hash: Id | None = Field(None, description="Names the snapshot results/sources/<code_hash>.zip.")
    libraries: dict[str, str] = {}
    file: str | None = Field(None, description="A user's file, if it lay within the folder of the run.")
    depends: tuple[str, ...] = ()


class Cell(Model):
    workload: str = Field(description="A label. The workload's identity is its problem.")
    problem: Annotated[Problem, Field(discriminator="op")]
    passes: Annotated[tuple[Pass, ...], Field(min_length=1)]
    engine: Engine
    platform: str
    threads: PositiveInt | None = Field(description="Null on a GPU.")
    gpu: str | None = Field(None, description="The GPU that a cuda cell ran on.")

    @property
    def batch_size(self) -> int | None:
        return self.problem.batch if self.problem.op == "network" else None

    @property
    def title(self) -> str:
        return self.workload + (f", batch {self.batch_size}" if self.batch_size else "")

    @cached_property
    def workload_id(self) -> str:
        """Defaults are left out, so that a field added later changes no ID."""
        data = self.model_dump(mode="json", include={"problem"}, exclude_defaults=True)["problem"]
        data.pop("batch", None)
        return content_id(data | {"op": self.problem.op})

    @property
    def point(self) -> tuple[object, ...]:
        """Which point of a grid this is, whatever the code and labels."""
        return self.workload_id, self.batch_size, self.passes, self.engine.name, self.platform, self.threads


class Method(Model):
    """Versions of the harness's parts. Raising one re-measures every cell."""

    measuring: int = 1
    inputs: int = 1
    canary: int = 1


class Settings(Model):
    seed: NonNegativeInt
    repetitions: PositiveInt
    num_batches: PositiveInt
    timeout_s: PositiveFloat
    cold_cache: bool = False
    environment: dict[str, str] = Field({}, description="The variables that are known to bear on speed.")
    method: Method


class Software(Model):
    benchbook: str | None
    python: str
    packages: dict[str, str]
    commit: str | None = Field(description="Of the engine's code. Ends in -dirty if that differs from it.")


class Timing(Model):
    """One pass in one repetition. Times are seconds per call."""

    samples_s: Annotated[tuple[Annotated[float, Field(ge=1e-15)], ...], Field(min_length=1)]
    calls_per_sample: int
    first_call_s: Seconds = Field(description="Includes whatever was compiled on first use.")
    warmup_s: Seconds
    canary_s: Seconds | None = None
    other_cpus: float | None = Field(None, description="CPUs that other processes took from this one.")
    own_cpus: float | None = Field(None, description="This process's CPU time over the wall time.")
    gpu: GpuState | None = None
    layers_s: dict[str, float] = Field({}, description="From an extra step, outside the samples.")

    @property
    def value(self) -> float:
        return median(self.samples_s)


class Check(Model):
    """The output nearest its limits, among those of one kind."""

    kind: Literal["output", "gradient"]
    name: str
    rel_error: float
    limit: float
    max_error: float | None = Field(description="The largest single error over the output's RMS.")


class Repetition(Model):
    started: AwareDatetime
    finished: AwareDatetime
    setup_s: Seconds = Field(description="Importing, compiling and tuning the engine, and loading inputs.")
    check_s: Seconds
    timings: dict[Pass, Timing]
    checks: tuple[Check, ...]
    projections: dict[str, tuple[float, ...]] = Field({}, description="Seeded sums over each output.")
    algorithms: dict[str, str] = {}
    thread_pools: dict[str, int] = {}
    peak_memory_bytes: int | None = Field(None, description="The worker's peak resident size, with inputs.")


class Peaks(Model):
    """The best measured so far on this machine, with the same threads or GPU."""

    gflops: PositiveFloat
    gbytes_per_s: PositiveFloat = Field(description="Of a large copy: read plus written.")


class Record(Model):
    format: int = FORMAT
    id: Annotated[str, Field(pattern=r"^([a-f][0-9a-f]{15})?$")] = ""  # empty until it is stored
    date: AwareDatetime
    source: str = "benchbook"
    replay_of: Id | None = None
    user: str
    origin: str
    status: Status
    reason: str | None = None
    timed_out: bool = False
    warnings: tuple[str, ...] = ()
    cell: Cell
    settings: Settings
    fingerprint: str
    machine: Machine
    software: Software
    peaks: Peaks | None = None
    reference_s: Seconds | None = Field(None, description="Spent on the reference, once for all engines.")
    repetitions: tuple[Repetition, ...] = Field((), description="Empty unless the status is ok.")
    log: str | None = None

    @model_validator(mode="after")
    def _has_times_only_if_ok(self) -> "Record":
        whole = all(set(each.timings) == set(self.cell.passes) for each in self.repetitions)
        if not whole or bool(self.repetitions) != (self.status == "ok"):
            raise ValueError("a record has a time for every pass if its status is ok, and otherwise none")
        return self

    @cached_property
    def key(self) -> str:
        return measurement_key(self.cell, self.settings, self.fingerprint, self.origin)

    @property
    def order(self) -> tuple[datetime, str]:
        return self.date, self.id

    def values(self, name: Pass) -> list[float]:
        """One time per repetition: the unit of all statistics."""
        return [each.timings[name].value for each in self.repetitions if name in each.timings]


def measurement_key(cell: Cell, settings: Settings, fingerprint: str, origin: str) -> str:
    """Records with one key measure the same thing, so one of them spares the others."""
    engine = cell.engine
    on_gpu = engine.device == "cuda"
    environment = {k: v for k, v in settings.environment.items() if on_gpu or not k.startswith("CUDA_")}
    sampling = [settings.seed, settings.repetitions, settings.num_batches, settings.cold_cache]
    code = [engine.device, engine.code_hash, engine.libraries, settings.method.model_dump()]
    return content_id([cell.point, cell.gpu, sampling, environment, code, fingerprint, origin])


if __name__ == "__main__":
    print(json.dumps(Record.model_json_schema(), indent=1))
