"""Finds the machine and GPU that a platform's workers get. Run as a program, it prints the GPU it sees."""

import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from pydantic import TypeAdapter

from ...platforms.facts import Machine
from ...platforms.probe import allowed_cpus, probe
from ..engines.cuda_support import CudaDevice, missing_extra, visible_gpu
from ..records.identity import content_id
from ..records.schema import Model
from .platform import PlatformFile


class Node(Model):
    """A node of a cluster, as a job on it sees it."""

    machine: Machine
    cpus: tuple[int, ...]
    gpu: CudaDevice | str  # or why there is none

    @property
    def may_have_been_mended(self) -> bool:
        """Says whether the node had no GPU, or our kernels failed there but their packages are installed."""
        return isinstance(self.gpu, str) or bool(self.gpu.fault and not missing_extra(self.gpu))

    @property
    def title(self) -> str:
        gpu = "" if isinstance(self.gpu, str) else f", {self.gpu.name}"
        return f"{self.machine.cpu or 'an unknown CPU'}, {self.machine.usable_cpus} threads{gpu}"


def this_node(variables: Mapping[str, str]) -> Node:
    return Node(machine=probe(), cpus=allowed_cpus(), gpu=gpu_under(variables))


def gpu_under(variables: Mapping[str, str]) -> CudaDevice | str:
    """Finds the GPU that these variables select. That takes a new process: the driver reads them once."""
    if not variables:
        return visible_gpu()
    command = [sys.executable, "-P", "-m", f"{__package__}.probing"]
    done = subprocess.run(command, env=os.environ | dict(variables), capture_output=True, check=False)
    if done.returncode or not done.stdout:
        return f"asking for the GPU with this platform's variables ended with status {done.returncode}"
    return _gpu_codec().validate_json(done.stdout.splitlines()[-1])


def probe_name(name: str, platform: PlatformFile) -> str:
    """Names a probe after the nodes that it asks for, so that platforms with the same nodes share it."""
    if not platform.slurm:  # The user's executor chooses the nodes.
        return content_id([name, platform.threads, platform.cpus, platform.variables])
    return content_id([platform.slurm.model_dump(exclude={"time", "memory"}), platform.variables])


def probe_path(results: Path, name: str) -> Path:
    return results / "probes" / f"{name}.json"


def kept_probe(results: Path, name: str) -> Node | None:
    try:
        return Node.model_validate_json(probe_path(results, name).read_bytes())
    except (OSError, ValueError):
        return None


def _gpu_codec() -> TypeAdapter[CudaDevice | str]:
    return TypeAdapter(CudaDevice | str)


if __name__ == "__main__":
    print(_gpu_codec().dump_json(visible_gpu()).decode())
