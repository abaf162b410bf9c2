"""A platform file: which CPUs, GPU and variables a cell gets, and on which nodes of a cluster."""

import re
import shlex
from math import ceil
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from ..base.document import Count, Section, listed, read_document

_MOST_CPUS = 1 << 16
_MEGABYTES = {"": 1, "M": 1, "G": 1 << 10, "T": 1 << 20}
_MINUTES = {"m": 1, "min": 1, "h": 60, "d": 24 * 60}
# Setting any of these variables would make a label on the row untrue.
_RESERVED = {
    r".*_NUM_THREADS|VECLIB_MAXIMUM_THREADS|OMP_THREAD_LIMIT|OMP_DYNAMIC": "it follows from `threads`",
    "NUMBA_ENABLE_CUDASIM": "a cuda row must come from a real GPU",
    "PYTHONPATH|PYTHONHOME": "the record would name other libraries than those that ran",
    "BENCHBOOK_(WORKER|LOCK|CACHE|ORIGIN)": "it is for the whole run, so set it in the shell",
}


def _cpu_set(value: object) -> tuple[int, ...]:
    cpus: set[int] = set()
    for part in ",".join(map(str, listed(value))).split(","):
        if not (span := re.fullmatch(r"\s*([0-9]{1,9})\s*(?:-\s*([0-9]{1,9})\s*)?", part)):
            raise ValueError(f"expected CPU numbers and ranges, as in 0-3,8, not {part.strip()!r}")
        first, last = int(span[1]), int(span[2] or span[1])
        if not first <= last < _MOST_CPUS:
            raise ValueError(f"{part.strip()} must be in rising order, and below {_MOST_CPUS}")
        cpus.update(range(first, last + 1))
    return tuple(sorted(cpus))


def cpu_list(cpus: tuple[int, ...]) -> str:
    """Formats a set of CPUs as a platform file and `taskset` write it, such as 0-3,8."""
    members = set(cpus)
    firsts, lasts = ([cpu for cpu in sorted(cpus) if cpu + step not in members] for step in (-1, 1))
    return ",".join(f"{a}-{b}" if a < b else str(a) for a, b in zip(firsts, lasts, strict=True))


def minutes(value: object) -> int:
    """Parses a time in any of Slurm's forms, or with a unit, into whole minutes."""
    text = str(value).strip().lower()
    if with_unit := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?(m|min|h|d)", text):
        total = float(with_unit[1]) * _MINUTES[with_unit[2]]
    elif clock := re.fullmatch(r"(?:(\d{1,9})-)?(\d{1,9}(?::\d\d?){0,2})", text):
        parts = [int(part) for part in clock[2].split(":")]
        scales = (60, 1, 1 / 60) if clock[1] or len(parts) == 3 else (1, 1 / 60)
        total = int(clock[1] or 0) * _MINUTES["d"] + sum(p * s for p, s in zip(parts, scales, strict=False))
    else:
        total = 0
    if not total:
        raise ValueError(f"expected a time such as 90m, 2h, 1:30:00 or 2-00:00:00, not {value!r}")
    return ceil(total)


def _megabytes(value: object) -> int:
    size = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([MGT]?)(?:I?B)?", str(value).strip().upper())
    if not size or not float(size[1]):
        raise ValueError(f"expected a size such as 8000M or 64G, not {value!r}")
    return ceil(float(size[1]) * _MEGABYTES[size[2]])


def _like(pattern: str, expected: str) -> AfterValidator:
    def validate(value: str) -> str:
        if not re.fullmatch(pattern, value, re.ASCII):
            raise ValueError(f"expected {expected}, not {value!r}")
        return value

    return AfterValidator(validate)


def _options(value: object) -> list[str]:
    return [word for each in listed(value) for word in shlex.split(str(each))]


_Name = Annotated[str, _like(r"[!-~]+", "a name without spaces")]


class Slurm(Section):
    partition: _Name | None = None
    account: _Name | None = None
    qos: _Name | None = None
    constraint: _Name | None = None
    gpus: (
        Annotated[str, _like(r"(\w[\w.-]*:)?[1-9]\d?", "a count, or a model and a count: a100:1")] | None
    ) = None
    time: Annotated[int, BeforeValidator(minutes)] | None = None
    memory: Annotated[int, BeforeValidator(_megabytes)] | None = None
    extra: Annotated[tuple[str, ...], BeforeValidator(_options)] = ()


class PlatformFile(Section):
    description: str = ""
    threads: Count | None = None
    cpus: Annotated[tuple[int, ...], BeforeValidator(_cpu_set)] | None = None
    gpu: (
        Annotated[str, _like(r"\d{1,3}|(GPU|MIG)-[\w/-]+", "an index or a UUID from `nvidia-smi -L`")] | None
    ) = None
    environment: dict[str, str] = Field({})
    slurm: Slurm | None = None
    remote: bool = False

    @property
    def is_remote(self) -> bool:
        return self.remote or self.slurm is not None

    @property
    def variables(self) -> dict[str, str]:
        """The workers' environment variables. CUDA_DEVICE_ORDER makes CUDA number GPUs as nvidia-smi does."""
        choice = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": self.gpu} if self.gpu else {}
        return choice | self.environment

    @property
    def has_our_gpu(self) -> bool:
        """Says whether the platform's workers see the same GPU as the process that plans the run."""
        return not (self.is_remote or self.variables)


def read_platform(path: Path) -> PlatformFile:
    document = read_document(path)
    if slurm := document.data.get("slurm"):  # Parsing it apart gives a misspelt key a suggestion.
        document.parse(Slurm, slurm, ("slurm",))
    for key, example in (("slurm", "slurm: {}"), ("remote", "remote: true")):
        if document.data.get(key, "") is None:  # Ignoring a blank key would time the login node.
            raise document.error((key,), f"no value is given; write `{example}`, or remove the key")
    platform = document.parse(PlatformFile, document.data, allow_blank=True)
    if platform.slurm and "remote" in platform.model_fields_set and not platform.remote:
        raise document.error(("remote",), "is false, but a platform with `slurm` is remote; keep one of them")
    for name, value in platform.environment.items():
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) or "\0" in value:
            raise document.error(("environment", name), "this cannot be an environment variable")
        for pattern, reason in _RESERVED.items():
            if re.fullmatch(pattern, name):
                raise document.error(("environment", name), f"a platform cannot set this: {reason}")
    choosers = {
        "gpu": platform.gpu,
        "slurm.gpus": platform.slurm and platform.slurm.gpus,
        "environment.CUDA_VISIBLE_DEVICES": "CUDA_VISIBLE_DEVICES" in platform.environment,
    }
    if len(given := [key for key, value in choosers.items() if value]) > 1:
        raise document.error(tuple(given[0].split(".")), f"{given[1]} chooses the GPU too; keep one of them")
    if platform.cpus and (platform.threads or 0) > len(platform.cpus):
        raise document.error(("threads",), f"is {platform.threads}, but cpus names only {len(platform.cpus)}")
    return platform
