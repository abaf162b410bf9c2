"""What Snakemake has been asked to do, read from the `workflow` object of a Snakefile."""

import argparse
import io
import logging
import os
import re
import sys
from collections.abc import Mapping
from contextlib import chdir, redirect_stderr, suppress
from pathlib import Path
from typing import Any

from snakemake.cli import parse_args
from snakemake.logging import logger

from ..base.errors import InputError, notify
from .options import as_typed, is_portable, portable_entry
from .platform import PlatformFile
from .slurm import commands as slurm


class Invocation:
    """This is made while the Snakefile is read. The executor and its settings are known only afterwards."""

    def __init__(self, workflow: Any, config: Mapping[str, Any]) -> None:
        self._workflow, self._module, settings = workflow, workflow.modifier, workflow.config_settings
        self.is_module: bool = not self._module.is_main_snakefile()
        self.is_submitter: bool = workflow.is_main_process  # A cluster's job reads the Snakefile too.
        self.cores: int | None = workflow.resource_settings.cores
        self.is_dry = bool(workflow.output_settings.dryrun)
        if self.is_dry and self.cores == 1 and not _asks_for_cores(workflow.rundir):
            self.cores = None  # That 1 is Snakemake's default. Planned for one thread, all would seem new.
        self.results = Path(self._module.modify_path("results/summary.csv")).parent
        self._entries: list[str] = list(settings.config_args or ())
        self._typed = as_typed(settings.config, self._entries)
        # A module that is given a `config` takes its grid from that alone: the folder's is not meant for it.
        has_own = self.is_module and bool(config)
        self.files: list[Path] | None = None if has_own else list(settings.configfiles)
        self.config = dict(config) if has_own else self._typed

    @property
    def executor(self) -> str | None:
        """The executor's name, or None if no job is going to run, as under -n, --dag or --summary."""
        plugin = self._workflow.executor_plugin
        return plugin.name if plugin and not (self._workflow.dryrun or self._workflow.touch) else None

    @property
    def latency_s(self) -> float:
        return float(self._workflow.execution_settings.latency_wait)

    def forces(self, *rules: str) -> bool:
        """Says whether -F, or -R with one of these rules, was given."""
        settings = self._workflow.dag_settings
        names = map(self._module.modify_rulename, rules)
        return settings.forceall or any(name in settings.forcerun for name in names)

    def forced_files(self) -> set[Path]:
        settings = self._workflow.dag_settings
        named = [*settings.forcerun, *(settings.targets if settings.forcetargets else ())]
        return {Path(each).resolve() for each in named}

    def check_executor(self, platforms: Mapping[str, PlatformFile]) -> None:
        """Raises an error that names the cause, unless each platform can be reached as the user expects."""
        executor, is_local = self.executor, self._workflow.local_exec
        remote = [name for name, each in platforms.items() if each.is_remote]
        if storage := self._workflow.storage_settings.default_storage_provider:
            raise InputError(
                "benchbook keeps its records in a folder that all its jobs share, and cannot use the "
                f"storage provider {storage}; leave it out, and a profile that sets it with `--profile none`"
            )
        for name, settings in slurm.on_cluster(platforms).items():
            slurm.check(name, settings)
            if executor != "slurm":
                remedy = f"add `--profile {slurm.PROFILE}`, or use `benchbook run`"
                raise InputError(f"platform {name} runs on Slurm, not on the executor {executor}: {remedy}")
        if remote and is_local:
            raise InputError(
                f"platform {remote[0]} is remote, but the executor is {executor}, which would time this "
                "machine; choose another with Snakemake's --executor or --profile"
            )
        if remote and self._workflow.remote_execution_settings.immediate_submit:
            raise InputError("--immediate-submit cannot work: a platform's jobs are planned after its probe")
        if remote:
            self._make_config_portable()
        elif not is_local:
            report_unused_executor(
                executor or "", platforms, is_named=not self.is_module and names_an_executor()
            )

    def _make_config_portable(self) -> None:
        """Restarts the command if a cluster's job would misread an entry of --config, with that respelt."""
        awkward = {entry: entry.partition("=")[0] for entry in self._entries if not is_portable(entry)}
        if absent := [key for entry, key in awkward.items() if entry not in sys.orig_argv]:
            raise InputError(
                f"--config {absent[0]}: Snakemake cannot pass ', $ or ` to a cluster; put it in the grid"
            )
        if awkward:
            respelt = {entry: portable_entry(key, self._typed[key]) for entry, key in awkward.items()}
            os.chdir(self._workflow.rundir)
            words = [respelt.get(each, each) for each in sys.orig_argv[1:]]
            os.execv(sys.executable, [sys.executable, *words])

    def lift_job_rate_limit(self) -> None:
        """Lifts Snakemake's default limit of 100 jobs a second, which no option of its command can do.

        Under any limit, each finished job leaves a timer that wakes the scheduler every second from then on.
        After some hundreds of jobs, that takes a core from the timings.
        """
        settings = self._workflow.scheduling_settings
        if (limit := settings.max_jobs_per_timespan) and (limit.max_jobs, limit.timespan) == (100, 1):
            settings.max_jobs_per_timespan = None

    def hide_job_details(self) -> None:
        """Keeps Snakemake's account of each job off the terminal. Its log file and --verbose have it."""
        if not (self.is_module or self._workflow.output_settings.verbose):
            for handler in logger.handlers:
                is_file = isinstance(handler, logging.FileHandler)
                if isinstance(handler, logging.StreamHandler) and not is_file:
                    handler.addFilter(_is_worth_showing)


def _is_worth_showing(record: logging.LogRecord) -> bool:
    return record.levelno > logging.INFO or hasattr(record, "cmd")  # `cmd` marks a command that -p prints.


def names_an_executor() -> bool:
    """Says whether the command line chooses an executor. One from a profile is only the site's default."""
    return bool(_command_line().executor)


def _asks_for_cores(rundir: str) -> bool:
    """Says whether the command line or a profile gives a number of cores."""
    if _command_line().cores:
        return True
    # The parser exits if the command line is that of another program, which uses Snakemake as a library.
    with suppress(SystemExit), chdir(rundir), redirect_stderr(io.StringIO()):
        return parse_args(sys.argv[1:])[1].cores is not None
    return False


def _command_line() -> argparse.Namespace:
    """Parses what the user typed. Snakemake's settings do not tell that from a profile or a default."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--executor", "-e", nargs="?")
    parser.add_argument("--cores", "-c", "--jobs", "-j", nargs="?")
    # This drops the short flags that are joined to -c or -j, as in -nc1.
    words = [re.sub(r"^-[a-z]+(?=[cj]\d*$)", "-", each) for each in sys.argv[1:] if each != "--"]
    return parser.parse_known_args(words)[0]


def report_unused_executor(executor: str, platforms: Mapping[str, PlatformFile], is_named: bool) -> None:
    """Tells the user that every platform is local. That is an error if they chose the executor by name."""
    names = ", ".join(platforms)
    remedy = "a platform with `remote: true` or `slurm:` goes to the cluster"
    if is_named:
        raise InputError(
            f"--executor {executor} would submit nothing, since {names} is this machine; "
            f"{remedy}, and without --executor this machine is timed"
        )
    notify(f"timing this machine ({names}), and submitting nothing to {executor}; {remedy}")
