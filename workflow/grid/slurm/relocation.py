"""Fits a job to the node that really got it, so that its records describe that node."""

from collections.abc import Iterator

from ....platforms.facts import Machine
from ...base.errors import BenchbookError
from ...engines import registry
from ...measure.messages import Job, Site, Task
from ...records.caveats import Caveat, Kind
from ...records.provenance import software, versions
from ..cells import cpu_obstacle, recorded_environment
from ..probing import Node

_HARDWARE = ("vendor", "model", "architecture", "cpu", "logical_cpus", "vector")


def relocate(job: Job, node: Node) -> Job:
    site = job.site.changed(machine=node.machine)
    return job.changed(site=site, tasks=tuple(_relocate(task, job.site, site, node) for task in job.tasks))


def _relocate(task: Task, planned: Site, site: Site, node: Node) -> Task:
    cell, engine, obstacle = task.cell, task.cell.engine, task.obstacle
    if (installed := versions(engine.libraries)) != engine.libraries:
        names = ", ".join(name for name, was in engine.libraries.items() if installed.get(name) != was)
        raise BenchbookError(f"{names} changed while the job was queued; run the same command again")
    differences = list(_differences(planned.machine, node.machine))
    if engine.device == "cuda":
        cell = cell.changed(gpu=None if isinstance(node.gpu, str) else node.gpu.name)
        obstacle = obstacle or registry.obstacle(engine, node.gpu)
        if cell.gpu != task.cell.gpu:
            differences.append(f"GPU is {cell.gpu or 'missing'}, not {task.cell.gpu or 'missing'}")
    here = software([])
    moved = task.changed(
        cell=cell,
        settings=task.settings.changed(environment=recorded_environment(task.variables)),
        software=task.software.changed(python=here.python, packages=here.packages),
        obstacle=obstacle or cpu_obstacle(cell.threads, task.settings.cpus, node.machine, node.cpus),
    )
    detail = (
        f"unlike the probe of {cell.platform}, its {', and its '.join(differences)}; narrow "
        "slurm.constraint and run with --again, or with --reprobe if the nodes have been replaced"
    )
    key, warnings = planned.key(task), (Caveat(Kind.OTHER_NODE, detail),) if differences else ()
    return moved.changed(planned_key=None if site.key(moved) == key else key, warnings=warnings)


def _differences(probed: Machine, found: Machine) -> Iterator[str]:
    """Describes each fact behind the fingerprint in which the two machines differ."""
    if probed.fingerprint == found.fingerprint:
        return
    before, after = _facts(probed), _facts(found)
    for name in before:
        if before[name] != after[name]:
            yield f"{name.replace('_', ' ')} is {after[name] or 'unknown'}, not {before[name] or 'unknown'}"


def _facts(machine: Machine) -> dict[str, object]:
    return {name: getattr(machine, name) for name in _HARDWARE} | {
        "memory": machine.memory_bytes and f"{machine.memory_bytes / 2**30:.1f} GiB",
        "set_of_GPUs": " + ".join(sorted(gpu.name for gpu in machine.gpus)) or "empty",
    }
