"""Mends how the Slurm executor polls, where version 2.8 would wait for ever or for minutes in vain."""

import asyncio
import importlib
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from .slurm import PLUGIN


def mend(last_states: dict[str, str]) -> None:
    """From now on, `last_states` has the last state that Slurm gave for each job."""
    plugin: Any = importlib.import_module(PLUGIN)
    query = plugin.query_job_status

    async def query_and_settle(*arguments: Any) -> Any:
        states, seconds = await query(*arguments)
        if states is None:
            return None, seconds
        last_states.update(states)
        return settled(states, last_states), seconds

    plugin.query_job_status = query_and_settle
    plugin.Executor.sleep = _sleep


def settled(states: Mapping[str, str], seen: Iterable[str]) -> dict[str, str]:
    """Slurm's states of jobs, in words that the executor takes for an end.

    It would wait for ever on a job that is pre-empted and not requeued, on sacct's `CANCELLED by UID`, and on
    a job that was seen before and that Slurm has forgotten. UNKNOWN makes it judge by the job's output.
    """
    words = {job: state.partition(" ")[0] for job, state in states.items()}
    return dict.fromkeys(seen, "UNKNOWN") | {
        job: "CANCELLED" if word == "PREEMPTED" else word for job, word in words.items()
    }


async def _sleep(executor: Any) -> None:
    """The pause between polls grows to three minutes. An interrupt or a job's marker cuts it short."""
    least = executor.workflow.executor_settings.init_seconds_before_status_checks
    start = looked = time.monotonic()
    while executor.wait and (now := time.monotonic()) < start + executor.next_seconds_between_status_checks:
        if now - looked >= least:
            looked = now
            if any(Path(path).exists() for each in list(executor.active_jobs) for path in each.job.output):
                return
        await asyncio.sleep(0.2)
