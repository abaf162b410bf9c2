"""Gathers the facts from whichever sources this system has."""

import os
import platform
import subprocess
import sys
from dataclasses import fields
from pathlib import Path
from typing import Any

from .facts import Machine
from .linux import Linux
from .macos import MacOS
from .nvml import Nvml


def probe() -> Machine:
    system = MacOS(_run) if sys.platform == "darwin" else Linux(Path("/"), _run)
    return gather(system, Nvml(), _Process())


def allowed_cpus() -> tuple[int, ...]:
    """Returns the CPUs that this process may run on, or () if the system cannot pin a process."""
    return tuple(sorted(os.sched_getaffinity(0))) if hasattr(os, "sched_getaffinity") else ()


def gather(*sources: object) -> Machine:
    """Reads each field of `Machine` from the first source that has a method of that name."""
    facts: dict[str, Any] = {}
    unknown: dict[str, str] = {}
    for name in (each.name for each in fields(Machine) if each.name != "unknown"):
        read = next((getattr(source, name) for source in sources if hasattr(source, name)), None)
        try:
            if read is None:
                raise LookupError("this system does not report it")
            facts[name] = read()
        except (OSError, LookupError, ValueError) as error:
            unknown[name] = str(error)
    return Machine(**facts, unknown=unknown)


class _Process:
    def architecture(self) -> str:
        return platform.machine()

    def affinity(self) -> int | None:
        return len(allowed_cpus()) or os.cpu_count()


def _run(command: list[str]) -> str:
    environment = os.environ | {"LC_ALL": "C"}
    try:
        return subprocess.run(
            command, capture_output=True, text=True, check=True, timeout=10, env=environment
        ).stdout
    except subprocess.SubprocessError:
        raise OSError(f"`{' '.join(command)}` failed") from None
