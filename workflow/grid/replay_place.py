"""Puts a replay where its record was made, as far as this machine and this folder's platform files allow."""

from dataclasses import dataclass
from functools import cached_property

from ...platforms.libcuda import CudaDevice
from ...platforms.probe import allowed_cpus
from ..records.schema import Record
from .config import DEFAULT_GRID, platform_files
from .plan import recorded_environment
from .platform import read_platform
from .probing import gpu_under


@dataclass(frozen=True)
class Place:
    cpus: tuple[int, ...] | None
    variables: dict[str, str]
    doubt: str | None  # why a time from here is no verdict on the record's

    @property
    def environment(self) -> dict[str, str]:
        return recorded_environment(self.variables)

    @cached_property
    def gpu(self) -> CudaDevice | str:
        return gpu_under(self.variables)


def place_of(record: Record) -> Place:
    """Variables come from the user's own file of that name, never from the record: LD_PRELOAD runs code."""
    if not record.settings:
        return Place(None, {}, None)
    name, cpus = record.cell.platform or "", record.settings.cpus
    path = platform_files(DEFAULT_GRID.parent).get(name)
    variables = read_platform(path).variables if path else {}
    doubt = None
    if cpus and not set(cpus) <= set(allowed_cpus()):
        cpus, doubt = None, "the CPUs that the record was pinned to cannot be used here"
    elif (variables or not path) and recorded_environment(variables) != record.settings.environment:
        doubt = f"the variables differ from the record's; put them in platforms/{name}.yaml"
    return Place(cpus, variables, doubt)
