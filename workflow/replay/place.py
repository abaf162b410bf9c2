"""Puts a replay where its record was made, as far as this machine and this folder's platform files allow."""

from dataclasses import dataclass
from functools import cached_property

from ...platforms.probe import allowed_cpus
from ..engines.cuda_support import CudaDevice
from ..grid.cells import recorded_environment
from ..grid.config import DEFAULT_GRID, platform_files
from ..grid.platform import read_platform
from ..grid.probing import gpu_under
from ..records.schema import Record


@dataclass(frozen=True)
class Place:
    cpus: tuple[int, ...] | None
    variables: dict[str, str]

    @property
    def environment(self) -> dict[str, str]:
        return recorded_environment(self.variables)

    @cached_property
    def gpu(self) -> CudaDevice | str:
        return gpu_under(self.variables)


def place_of(record: Record) -> Place:
    """Takes variables from the user's own platform file, never from the record: LD_PRELOAD runs code."""
    if not record.settings:
        return Place(None, {})
    name, cpus = record.cell.platform or "", record.settings.cpus
    path = platform_files(DEFAULT_GRID.parent).get(name)
    variables = read_platform(path).variables if path else {}
    return Place(cpus if cpus and set(cpus) <= set(allowed_cpus()) else None, variables)
