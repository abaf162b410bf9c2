"""Calls Slurm's commands to check a platform and follow its jobs, and words requests for the executor."""

import importlib
import os
import re
import shlex
import shutil
import subprocess
import time
from collections.abc import Mapping
from functools import cache
from importlib.util import find_spec

from ...base.errors import BenchbookError, InputError, unknown
from ...base.files import PACKAGE
from ..platform import PlatformFile, Slurm, minutes
from .batches import Limits, Request, within

PROFILE = PACKAGE / "profiles" / "slurm"
_PLUGIN = "snakemake_executor_plugin_slurm"

Resources = dict[str, int | str | None]
_PROBE = Request(minutes=10, memory_mb=1024)
_SIGNALS_ARRIVE_S = 2.0
_MOST_POLL_S = 30.0
FORGOTTEN = "FORGOTTEN"  # our state for a job that Slurm once listed, and lists no more
_FAULTS = ("BOOT_FAIL", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY")
_BAD_ENDS = (*_FAULTS, "CANCELLED", "DEADLINE", "PREEMPTED", "TIMEOUT", FORGOTTEN)


def on_cluster(platforms: Mapping[str, PlatformFile]) -> dict[str, Slurm]:
    return {name: each.slurm for name, each in platforms.items() if each.slurm}


def resources(slurm: Slurm, request: Request) -> Resources:
    return {
        "slurm_partition": slurm.partition,
        "slurm_account": slurm.account,
        "qos": slurm.qos,
        "constraint": slurm.constraint,
        "runtime": request.minutes,
        "mem_mb": request.memory_mb,
        "nodes": 1,
        "cpus_per_task": -1,  # This names no count, so the job's one task gets all the node's CPUs.
        "slurm_extra": shlex.join(_further_options(slurm)),
    }


def _further_options(slurm: Slurm) -> list[str]:
    """GPUs are asked for here, since the executor's own `gpu_model` refuses a type such as a100-80gb."""
    return [*slurm.extra, *([f"--gpus-per-node={slurm.gpus}"] if slurm.gpus else []), "--exclusive"]


RESOURCES = tuple(resources(Slurm(), _PROBE))


def probe_request(slurm: Slurm, limits: Limits) -> Request:
    """Keeps a probe brief whatever the platform's `time`, so that it finds a gap in the queue."""
    brief = slurm.model_copy(update={"time": slurm.time and min(slurm.time, _PROBE.minutes)})
    return within(_PROBE, brief, limits)


def check_all(platforms: Mapping[str, PlatformFile]) -> dict[str, Limits]:
    return {name: check(name, settings) for name, settings in on_cluster(platforms).items()}


@cache
def check(name: str, slurm: Slurm) -> Limits:
    """Raises an error that names the cause, unless the platform's jobs can be submitted from here."""
    if missing := [each for each in ("sbatch", "sinfo", "squeue", "scancel") if not shutil.which(each)]:
        raise BenchbookError(
            f"platform {name} runs on Slurm, but there is no {missing[0]} on the PATH; "
            "start the run on the cluster's login node, or leave the platform out"
        )
    if not find_spec(_PLUGIN):
        raise BenchbookError(
            f"platform {name} runs on Slurm, which needs benchbook's extra slurm; install it"
        )
    limits = _limits(name, slurm.partition)
    if slurm.time and limits.minutes and slurm.time > limits.minutes:  # Slurm would queue the job for ever.
        raise InputError(
            f"platform {name}: slurm.time is {slurm.time} minutes, but its partition allows {limits.minutes}"
        )
    _check_extra(name, slurm)
    request = within(_PROBE, slurm, limits)
    options = slurm.model_dump(include={"partition", "account", "qos", "constraint"}, exclude_none=True)
    options |= {"time": request.minutes, "mem": request.memory_mb, "nodes": 1, "ntasks": 1}
    arguments = [*(f"--{key}={value}" for key, value in options.items()), *_further_options(slurm)]
    trial = _ask("sbatch", "--test-only", *arguments, "--wrap=true")
    if trial.returncode:
        raise InputError(
            f"platform {name}: Slurm refuses `sbatch {shlex.join(arguments)}`: {_complaint(trial)}"
        )
    return limits


def _limits(name: str, partition: str | None) -> Limits:
    listing = _ask("sinfo", "--all", "--noheader", "--exact", "--format=%P %l %m")
    if listing.returncode:
        raise BenchbookError(f"platform {name} runs on Slurm, which does not answer: {_complaint(listing)}")
    kinds = [fields for fields in map(str.split, listing.stdout.splitlines()) if len(fields) == 3]
    known = {label.rstrip("*"): label for label, *_ in kinds}
    wanted = (partition or "").split(",")
    for each in filter(None, wanted):
        if each not in known:
            raise InputError(f"platform {name}: slurm.partition: {unknown('partition', each, known)}")
    labels = {known[each] for each in wanted if each} or {each for each in known.values() if "*" in each}
    times = [minutes(limit) for label, limit, _ in kinds if label in labels and limit[0].isdigit()]
    sizes = [int(size.rstrip("+")) for label, _, size in kinds if label in labels and size[0].isdigit()]
    return Limits(min(times, default=None), max(sizes, default=None))


def _check_extra(name: str, slurm: Slurm) -> None:
    taken = importlib.import_module(f"{_PLUGIN}.validation").get_forbidden_slurm_options()
    for pattern, what in (taken | {r"--oversubscribe|--exclusive|(^| )-s( |$)": "sharing of nodes"}).items():
        if re.search(pattern, shlex.join(slurm.extra)):
            raise InputError(f"platform {name}: slurm.extra cannot set the {what}: benchbook does that")


def _ask(*command: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=120)
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(command, 1, "", f"{command[0]} said nothing for two minutes")


def _complaint(done: subprocess.CompletedProcess[str]) -> str:
    lines = (line.rpartition("error: ")[2].strip() for line in done.stderr.splitlines())
    return "; ".join(dict.fromkeys(filter(None, lines))) or f"status {done.returncode}"


class Queue:
    """The states of a run's jobs. The executor puts a job's wildcards, the run first, in its comment."""

    def __init__(self, run: str) -> None:
        self._prefix = f"{run}_"
        self._jobs: dict[str, tuple[str, str]] = {}  # the ID and the state, by the batch's name
        self._started = self._next_look = time.monotonic()

    def refresh(self, at_once: bool = False) -> None:
        """Asks Slurm for the states, less often as the run goes on."""
        if (now := time.monotonic()) < self._next_look and not at_once:
            return
        self._next_look = now + min(_MOST_POLL_S, 2 + (now - self._started) / 20)
        listing = _ask(
            "squeue", "--noheader", "--states=all", "--sort=i", f"--user={os.getuid()}", "--format=%i %T %k"
        )
        if not listing.returncode:
            lines = (line.split() for line in listing.stdout.splitlines() if self._prefix in line)
            found = {comment.partition(self._prefix)[2]: (job, state) for job, state, *_, comment in lines}
            self._jobs = {name: (job, FORGOTTEN) for name, (job, _) in self._jobs.items()} | found

    def state(self, name: str) -> str | None:
        return self._jobs[name][1] if name in self._jobs else None

    def bad_end(self, name: str) -> str | None:
        """Says how a batch's job ended, if it ended without finishing."""
        state = self.state(name)
        return f"Slurm job {self._jobs[name][0]} ended as {state}" if state in _BAD_ENDS else None


def stop_if_ending() -> None:
    """Interrupts a job that Slurm is ending. Slurm may signal a worker first, which is no failed cell."""
    if not (job := os.environ.get("SLURM_JOB_ID")):
        return
    time.sleep(_SIGNALS_ARRIVE_S)
    if shutil.which("squeue"):
        state = _ask("squeue", "--noheader", "--states=all", "--format=%T", f"--jobs={job}").stdout.split()
        if state and not {"RUNNING", "SUSPENDED"} & set(state):
            raise KeyboardInterrupt
