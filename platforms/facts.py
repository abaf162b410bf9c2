"""What is known about a machine. None means unknown. No fact names a host or a person."""

import hashlib
import json
from dataclasses import dataclass, field, replace
from math import floor, log2


@dataclass(frozen=True)
class Gpu:
    name: str
    memory_bytes: int | None = None
    capability: str | None = None


@dataclass(frozen=True)
class Machine:
    # Hardware
    vendor: str | None = None
    model: str | None = None
    architecture: str | None = None
    cpu: str | None = None
    cores: int | None = None
    logical_cpus: int | None = None
    caches: dict[str, int] = field(default_factory=dict)  # bytes in one cache of each kind
    vector: str | None = None
    memory_bytes: int | None = None
    gpus: tuple[Gpu, ...] = ()
    # Software and settings
    os: str | None = None
    kernel: str | None = None
    virtualization: str | None = None  # "none" on bare metal
    container: str | None = None  # "none" outside one
    governor: str | None = None
    affinity: int | None = None  # how many CPUs this process may use
    cpu_quota: float | None = None  # None also when there is no quota
    memory_limit_bytes: int | None = None  # None also when there is no limit
    gpu_driver: str | None = None
    unknown: dict[str, str] = field(default_factory=dict)  # for each fact that could not be read, the reason

    @property
    def name(self) -> str | None:
        if self.vendor and self.model and self.model.startswith(self.vendor):
            return self.model
        return " ".join(filter(None, (self.vendor, self.model))) or None

    @property
    def fingerprint(self) -> str:
        """A hash of the stable hardware facts. Memory is rounded, as the OS reserves a varying share."""
        memory = self.memory_bytes and round(2 * log2(self.memory_bytes))
        stable = [
            self.vendor,
            self.model,
            self.architecture,
            self.cpu,
            self.logical_cpus,
            self.vector,
            memory,
        ]
        text = json.dumps([*stable, sorted(gpu.name for gpu in self.gpus)])
        return "m" + hashlib.sha256(text.encode()).hexdigest()[:15]

    def pinned(self, cpus: tuple[int, ...] | None) -> "Machine":
        """Returns this machine as a process pinned to `cpus` sees it, or unchanged if none are given."""
        return replace(self, affinity=len(cpus)) if cpus else self

    @property
    def usable_cpus(self) -> int:
        """The most threads that can run at once: a quota of 1.5 CPUs keeps only one busy."""
        cpus = self.affinity or self.logical_cpus or 1
        return cpus if self.cpu_quota is None else max(1, min(cpus, floor(self.cpu_quota)))
