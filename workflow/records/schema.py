"""The record of one cell, measured or imported. `docs/record.schema.json` is generated from it."""

import json
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from statistics import median
from typing import Annotated, Any, Literal, Self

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

from ...kernels.problems import DType, Pass, Problem, UserProblem
from ...platforms.facts import Machine
from ...platforms.nvml import GpuState
from ..base.errors import counted
from ..base.values import spelt
from .caveats import Caveats
from .identity import content_id

FORMAT = 6
IMPORTED = "imported"  # the origin of every result of another tool
UNKNOWN_ENGINE = "unknown"
SHORTEST_S = 1e-15  # Rates and ratios of a shorter time could overflow.
FALLBACK = "fallback"  # An engine that could not run its fastest way has this key in `algorithms`.
STAND_IN_GPU = "benchbook stand-in"  # the GPU that the tests' stand-in for NVIDIA's driver reports

Device = Literal["cpu", "cuda"]
Status = Literal["ok", "failed", "skipped"]
Turn = Literal["sample", "process"]  # how often two engines, or two versions of one, took turns
Id = Annotated[str, Field(pattern=r"^[a-f][0-9a-f]{15}$")]
Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Seconds = Annotated[float, Field(ge=0)]
Time = Annotated[float, Field(ge=SHORTEST_S)]


class Model(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    def changed(self, **changes: object) -> Self:
        """Returns a validated copy. Unlike `model_copy`, it carries over no cached property."""
        return type(self)(**{name: getattr(self, name) for name in type(self).model_fields} | changes)


class Unrecognised(Model):
    """Another tool's workload that we have no definition of. It cannot be run, and has no FLOP count."""

    name: str
    batch: PositiveInt | None = None
    op: Literal["other"] = "other"


class AnyEngine(Model):
    """An engine of which an imported file may say only part."""

    name: str
    device: Device | None
    version: str | None = None
    code_hash: Id | None = Field(None, description="Names the snapshot results/sources/<code_hash>.zip.")
    libraries: dict[str, str] = {}
    file: str | None = Field(None, description="The user's engine file, if it lay in the run's folder.")
    depends: tuple[str, ...] = ()
    params: dict[str, str] = Field({}, description="Its keyword arguments. Each value is JSON text.")

    @property
    def family(self) -> str:
        """The name without the params, which all settings of one engine share."""
        return self.name.removesuffix(f"[{self.setting}]") if self.params else self.name

    @property
    def setting(self) -> str:
        """The params as the name has them in brackets, such as `block=64,unroll=true`."""
        return spelt(sorted(self.params.items()))


class Engine(AnyEngine):
    device: Device


class AnyCell(Model):
    """A cell of which an imported file may say only part."""

    workload: str = Field(description="A label. The workload's identity is its problem.")
    problem: Annotated[Problem | Unrecognised, Field(discriminator="op")]
    passes: Annotated[tuple[Pass, ...], Field(min_length=1)]
    engine: AnyEngine
    platform: str | None
    threads: PositiveInt | None = Field(description="Null on a GPU, or if an import does not say.")
    gpu: str | None = Field(None, description="The GPU that a cuda cell ran on.")
    dtype: DType = Field("float32", description="An import has its source's word in `imported.dtype`.")

    @property
    def batch_size(self) -> int | None:
        return self.problem.batch if self.problem.op == "network" or self.problem.op == "other" else None

    @property
    def sequence_length(self) -> int | None:
        return self.problem.sequence if self.problem.op == "network" else None

    @property
    def job_title(self) -> str:
        """Names what all the cells of a job share."""
        return self.workload + (f", batch {self.batch_size}" if self.batch_size else "")

    @property
    def variation(self) -> str:
        """Names what sets the cell apart from its job's other work, if anything, starting with a comma."""
        sequence = f", sequence {self.sequence_length}" if self.sequence_length else ""
        return sequence + (f", {self.dtype}" if self.dtype != "float32" else "")

    @property
    def title(self) -> str:
        return self.job_title + self.variation

    @property
    def trains(self) -> bool:
        """Says whether a network is trained. If not, engines may treat its weights as fixed in `fw`."""
        return self.problem.op == "network" and "fwbw" in self.passes

    @property
    def threads_text(self) -> str | None:
        return counted(self.threads, "thread") if self.threads else None

    @cached_property
    def workload_id(self) -> str:
        """Identifies the problem, whatever its batch size and dtype. A new field's default changes no ID."""
        text = self.model_dump_json(include={"problem"}, exclude=_NO_PART_OF_IDENTITY, exclude_defaults=True)
        return _workload_id(self.problem.op, text)

    @property
    def point(self) -> tuple[object, ...]:
        """Identifies the cell's point in a grid, whatever its code and its workload's name."""
        point = self.workload_id, self.batch_size, self.passes, self.engine.name, self.platform, self.threads
        # Stored keys were made without these parts, so each is left out where it has its old value.
        dtype = [self.dtype] if self.dtype != "float32" else []
        function = [self.problem.function] if isinstance(self.problem, UserProblem) else []
        return *point, *dtype, *function


_NO_PART_OF_IDENTITY: dict[str, Any] = {
    "problem": {
        "model": {"name", "nodes"},
        **dict.fromkeys(["batch", "file", "function", "libraries", "outline"], True),
    }
}


@lru_cache(maxsize=256)  # Hashing a network is slow, and a store holds many records of each.
def _workload_id(op: str, cell_json: str) -> str:
    return content_id(json.loads(cell_json)["problem"] | {"op": op})


class Cell(AnyCell):
    """A cell that is known well enough to be measured."""

    problem: Annotated[Problem, Field(discriminator="op")]
    engine: Engine
    platform: str


class Method(Model):
    """The versions of the harness's parts. Raising one makes every cell be measured again."""

    measuring: int = 1
    inputs: int = 1
    canary: int = 1

    @classmethod
    def current(cls, cold_cache: bool) -> Self:
        """Cells with a cold cache have version 4, whose samples leave out the time to launch."""
        return cls(measuring=4 if cold_cache else 3)

    @property
    def is_guarded(self) -> bool:
        """Says whether inputs changed between samples, and layers were timed warm. Version 3 began both."""
        return self.measuring >= 3

    @property
    def timing(self) -> tuple[int, int, int]:
        """Methods that agree in this give an honest engine the same time. So 3 is like 1, and 4 like 2."""
        return {3: 1, 4: 2}.get(self.measuring, self.measuring), self.inputs, self.canary


class Settings(Model):
    seed: NonNegativeInt
    repetitions: PositiveInt
    num_batches: PositiveInt
    timeout_s: PositiveFloat
    cold_cache: bool = False
    environment: dict[str, str] = Field({}, description="The variables that are known to bear on speed.")
    method: Method
    cpus: tuple[NonNegativeInt, ...] | None = Field(None, description="The CPUs that workers were pinned to.")


class Project(Model):
    """The git checkout that the run was started in."""

    commit: str
    dirty: bool | None = Field(description="Whether the checkout differed from the commit.")
    committed: AwareDatetime | None = None

    @property
    def label(self) -> str:
        return self.commit + "-dirty" * bool(self.dirty)


class Software(Model):
    benchbook: str | None
    python: str | None
    packages: dict[str, str]
    commit: str | None = Field(description="The commit of the engine's code, with -dirty if it was edited.")
    project: Project | None = None
    restored: bool = Field(False, description="Whether older code ran, from its snapshot.")


class Timing(Model):
    """One pass in one repetition. Times are seconds per call."""

    samples_s: Annotated[tuple[Time, ...], Field(min_length=1)]
    calls_per_sample: int
    first_call_s: Seconds = Field(description="The first call's time, including any compiling.")
    warmup_s: Seconds
    canary_s: Seconds | None = None
    other_cpus: float | None = Field(None, description="How many CPUs other processes took from this one.")
    own_cpus: float | None = Field(None, description="This process's CPU time over the wall time.")
    gpu: GpuState | None = None
    layers_s: dict[str, float] = Field({}, description="Each layer's median over steps between the samples.")

    @property
    def value(self) -> float:
        return median(self.samples_s)


class Check(Model):
    """The errors of the output, or of the gradient, that came nearest to its limits."""

    kind: Literal["output", "gradient"]
    name: str
    rel_error: float
    limit: float
    max_error: float | None = Field(description="The largest single error over the output's RMS.")
    max_limit: float | None = Field(None, description="The limit of max_error, if it is not 1e-3.")


class Repetition(Model):
    started: AwareDatetime
    finished: AwareDatetime
    setup_s: Seconds = Field(description="The time to import, compile and tune the engine, and load inputs.")
    compile_s: Seconds | None = Field(None, description="The part of setup_s that a graph compiler took.")
    check_s: Seconds
    timings: dict[Pass, Timing]
    checks: tuple[Check, ...]
    unchecked: str | None = Field(None, description="Why the outputs could not be checked.")
    projections: dict[str, tuple[float, ...]] = Field({}, description="Seeded random sums of each output.")
    algorithms: dict[str, str] = {}
    thread_pools: dict[str, int] = {}
    peak_memory_bytes: int | None = Field(None, description="The worker's peak resident size, with inputs.")


class Ratio(Model):
    """One pass's time over a rival's, from the repetitions in which the two took turns."""

    value: PositiveFloat
    interval: tuple[PositiveFloat, PositiveFloat] | None = Field(description="95%; null from one repetition.")
    by: Turn


class Contest(Model):
    """How a cell did against the other engines of its job."""

    id: Id = Field(description="The records that were measured together share this.")
    ratios: dict[Id, dict[Pass, Ratio]] = Field(description="Its time over each rival's, by their keys.")


class Peaks(Model):
    """The best rates measured so far on this machine, in float32, with the same threads or GPU."""

    gflops: PositiveFloat
    gbytes_per_s: PositiveFloat = Field(description="The rate of a large copy, counting reads and writes.")


class Reported(Model):
    """One pass as another tool gives it, in seconds per call. What the tool does not state is null."""

    values_s: tuple[Time, ...] = Field((), description="A value per repetition, or a lone timing.")
    min_s: Time | None = None
    median_s: Time | None = None
    mean_s: Time | None = None
    max_s: Time | None = None
    std_s: Seconds | None = None
    expected_s: Seconds | None = Field(None, description="Collective Knowledge's mode; not a mean.")
    half_range_s: Seconds | None = Field(None, description="Half of max - min; not a standard deviation.")

    @model_validator(mode="after")
    def _has_a_time(self) -> "Reported":
        if not (self.values_s or self.min_s or self.median_s or self.mean_s):
            raise ValueError("a reported pass needs values, a minimum, a median or a mean")
        return self


class Imported(Model):
    """What another tool's file says. We have neither timed nor checked it."""

    alias: str | None = Field(None, description="The source's own ID, which commands also accept.")
    run: PositiveInt = Field(1, description="Which run of this cell it is, in the order of import.")
    times: dict[Pass, Reported] = Field({}, description="Empty unless the status is ok.")
    repetitions: PositiveInt | None = None
    num_batches: PositiveInt | None = None
    dtype: str | None = None
    stated: dict[str, str] = Field({}, description="The source's other statements, such as a throughput.")
    assumptions: tuple[str, ...] = Field((), description="What the file does not say, and was assumed.")
    file_sha256: Sha256 | None = Field(None, description="The hash of the file; null before format 6.")


class Record(Model):
    format: int = FORMAT
    id: Annotated[str, Field(pattern=r"^([a-f][0-9a-f]{15})?$")] = ""  # empty until it is stored
    date: AwareDatetime | None = Field(description="When it was measured. Null if an import does not say.")
    source: str = "benchbook"
    replay_of: Id | None = None
    planned_key: Id | None = Field(
        None, description="The cell's key as planned, if the node differed from its platform's probe."
    )
    user: str | None
    origin: str
    status: Status
    reason: str | None = None
    timed_out: bool = False
    warnings: Caveats = ()
    cell: Annotated[Cell | AnyCell, Field(union_mode="left_to_right")]
    settings: Settings | None = Field(description="Null for an import.")
    fingerprint: str
    machine: Machine
    software: Software
    peaks: Peaks | None = None
    reference_s: Seconds | None = Field(None, description="The reference's time, spent once for all engines.")
    repetitions: tuple[Repetition, ...] = Field((), description="Empty unless we timed it, and it is ok.")
    contest: Contest | None = None
    log: str | None = None
    imported: Imported | None = None

    @model_validator(mode="after")
    def _is_either_measured_or_imported(self) -> "Record":
        if self.imported:
            if self.repetitions or self.settings or self.cell.engine.code_hash or self.origin != IMPORTED:
                raise ValueError("an imported record has no repetitions, settings, code or origin of ours")
        elif not (self.date and self.settings and isinstance(self.cell, Cell)):
            raise ValueError("a measured record needs its date, its settings and a whole cell")
        return self

    @model_validator(mode="after")
    def _has_times_only_if_ok(self) -> "Record":
        timed = [set(each.timings) for each in self.repetitions]
        if self.imported and self.imported.times:
            timed.append(set(self.imported.times))
        if any(each != set(self.cell.passes) for each in timed) or bool(timed) != (self.status == "ok"):
            raise ValueError("a record has a time for every pass if its status is ok, and otherwise none")
        return self

    @cached_property
    def key(self) -> str:
        """Identifies what was measured. An import's key is never that of a cell in a grid."""
        if not self.settings:
            return content_id([IMPORTED, self.cell.point, self.cell.gpu, self.fingerprint])
        return measurement_key(self.cell, self.settings, self.fingerprint, self.origin)

    @property
    def order(self) -> tuple[datetime, str]:
        """Sorts records by date. Undated imports come first, and a cell's runs keep their import order."""
        run = f"{self.imported.run:010}" if self.imported else ""
        return self.date or datetime.min.replace(tzinfo=UTC), run + self.id

    @property
    def series(self) -> tuple[object, ...]:
        """Groups the records of which tables show only the newest. Imports are also grouped by tool."""
        tool = (self.source, self.cell.engine.version) if self.imported else ()
        return self.origin, self.fingerprint, self.cell.gpu, self.cell.point, *tool

    @property
    def dtype(self) -> str | None:
        return self.imported.dtype if self.imported else self.cell.dtype

    @property
    def restored(self) -> bool:
        return self.software.restored

    @property
    def alias(self) -> str | None:
        return self.imported.alias if self.imported else None

    @property
    def fallback(self) -> str | None:
        return self.repetitions[0].algorithms.get(FALLBACK) if self.repetitions else None

    @property
    def is_rehearsal(self) -> bool:
        """Says whether the record was made on the stand-in for a GPU, whose times are made up."""
        return STAND_IN_GPU in (self.cell.gpu, *(gpu.name for gpu in self.machine.gpus))

    @property
    def checked(self) -> bool:
        """Says whether the record has times whose outputs we compared with the reference."""
        return bool(self.repetitions) and all(each.checks and not each.unchecked for each in self.repetitions)

    @property
    def unchecked(self) -> str | None:
        """Says why the times are not checked. Returns None if they are, or if there are none."""
        if self.checked or self.status != "ok":
            return None
        if self.imported:
            return f"imported from {self.source}"
        return next((each.unchecked for each in self.repetitions if each.unchecked), "no reference ran")

    def values(self, name: Pass) -> list[float]:
        """Returns a time for each repetition, or none for an import that has only a summary."""
        if self.imported:
            return list(self.imported.times[name].values_s) if name in self.imported.times else []
        return [each.timings[name].value for each in self.repetitions if name in each.timings]


def measurement_key(cell: AnyCell, settings: Settings, fingerprint: str, origin: str) -> str:
    """Identifies what is measured. A cell need not be measured if a record already has its key."""
    engine = cell.engine
    on_gpu = engine.device == "cuda"
    environment = {k: v for k, v in settings.environment.items() if on_gpu or not k.startswith("CUDA_")}
    sampling = [settings.seed, settings.repetitions, settings.num_batches, settings.cold_cache]
    pinning = [settings.cpus] if settings.cpus else []
    code = [engine.device, engine.code_hash, engine.libraries, settings.method.model_dump()]
    code += [engine.params] if engine.params else []
    return content_id([cell.point, cell.gpu, [*sampling, *pinning], environment, code, fingerprint, origin])


if __name__ == "__main__":
    print(json.dumps(Record.model_json_schema(), indent=1))
