"""benchbook run"""

import io
import os
import shutil
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from contextlib import redirect_stderr
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..base.errors import BenchbookError, InputError, notify
from .options import AsJson, print_json

if TYPE_CHECKING:
    from ..report.outcome import Outcome

FAILED_ROWS = 5
_HERE = (None, "local", "dryrun", "touch")  # the executors that submit nothing


def run(
    snakemake_args: Annotated[
        list[str] | None, typer.Argument(metavar="[-- SNAKEMAKE ARGS]", help="Such as: -- --config seed=1")
    ] = None,
    configfile: Annotated[
        Path | None,
        typer.Option(
            help="A grid file, or a ready grid such as quick. Default: config/config.yaml, or ours."
        ),
    ] = None,
    cores: Annotated[str, typer.Option(metavar="N", help="The most threads to use.")] = "all",
    again: Annotated[
        bool, typer.Option("--again", help="Measure every cell, even if it has a record.")
    ] = False,
    retry_failed: Annotated[bool, typer.Option("--retry-failed", help="Measure failed cells again.")] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with status 5 if a row failed.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be measured.")] = False,
    as_json: AsJson = False,
    reprobe: Annotated[bool, typer.Option("--reprobe", help="Probe remote platforms again.")] = False,
) -> None:
    """Measure the cells of a grid that have no record yet, and print the table."""
    from ...platforms.probe import allowed_cpus
    from ..grid import wiring
    from ..grid.leftovers import scratch
    from ..grid.run import Run

    if cores != "all" and not (cores.isdecimal() and int(cores) > 0):
        raise InputError(f"--cores takes a number from 1 up, or all, not {cores!r}")
    count = (len(allowed_cpus()) or os.cpu_count() or 1) if cores == "all" else int(cores)
    options = {"grid": configfile, "again": again, "retry_failed": retry_failed, "reprobe": reprobe}
    with scratch() as folder:
        report = folder / "outcome.json"
        config = {key: str(value) for key, value in (options | {"report_to": report}).items() if value}
        outcome = None
        if not snakemake_args:  # planning here refuses a bad grid before Snakemake leaves its folder
            wiring.runs.append(planned := Run([], config, count))
            if dry_run:
                planned.describe(planned.plan)
                return
            planned.submits = True
            outcome = planned.tabulate_if_complete()
        if not outcome:
            _snakemake(
                [*(snakemake_args or []), "--cores", str(count), *["--dry-run"] * dry_run], config, folder
            )
            outcome = _read_outcome(report)
    if not outcome:
        return
    if as_json:
        print_json(outcome.rows)
    else:
        outcome.show()
    if strict and outcome.failed:
        raise typer.Exit(FAILED_ROWS)


def _read_outcome(report: Path) -> "Outcome | None":
    """None for a dry run, a target without rows or another mode."""
    from ..grid import wiring
    from ..report.outcome import Outcome

    for each in wiring.runs:
        if outcome := each.outcome_of_targets():
            return outcome
    return Outcome.model_validate_json(report.read_bytes()) if report.exists() else None


def _snakemake(arguments: list[str], config: Mapping[str, str], scratch: Path) -> None:
    """Runs in this process, so that killing the command leaves no workflow behind."""
    from ..base.files import require_writable
    from ..grid import wiring
    from .stopping import STOPPED_EARLY, Stopper

    def tidy() -> None:
        shutil.rmtree(scratch, ignore_errors=True)
        for each in wiring.runs:
            each.remove_folder()

    stopper = Stopper(tidy)
    try:
        from snakemake.cli import args_to_api

        parser, args = _parse(arguments, config)
        if not args.directory:
            require_writable(Path(".snakemake"), "Snakemake's folder")
        succeeded = args_to_api(args, parser)
    except BenchbookError:
        raise
    except KeyboardInterrupt:
        succeeded = False
    except Exception as error:
        from snakemake.exceptions import print_exception

        print_exception(error)
        succeeded = False
    if not succeeded:
        stopper.wait_if_stopping()
        raise BenchbookError(STOPPED_EARLY)


def _parse(arguments: list[str], config: Mapping[str, str]) -> tuple[ArgumentParser, Namespace]:
    """Snakemake's arguments, with the executor that the grid's platforms call for."""
    from snakemake.cli import parse_args

    from ..base.files import PACKAGE
    from ..grid import slurm
    from ..grid.config import load_platforms
    from ..grid.invocation import names_an_executor, unused_executor
    from ..grid.options import portable_entry, split_config

    ours = [
        "--snakefile",
        str(PACKAGE / "Snakefile"),
        "--workflow-profile",
        str(PACKAGE / "profiles/default"),
    ]
    said = io.StringIO()
    try:
        with redirect_stderr(said):  # it names its profiles
            parser, args = parse_args([*arguments, *ours])
    except SystemExit:
        notify(said.getvalue().splitlines()[-1] if said.getvalue() else "")
        raise
    files = [Path(each) for each in args.configfile or []]
    merged = {**config, **_checked_config(args.config or [], files)}
    if not (args.dryrun or args.directory):  # with --directory, only the Snakefile can find the grid
        platforms = load_platforms(*split_config(files, merged)[1:])
        on_slurm = slurm.on_cluster(platforms)
        for name, settings in on_slurm.items():
            slurm.check(name, settings)
        if on_slurm:  # the user's own profiles come later, so that they win
            profiles = [f"--profile={each}" for each in (slurm.PROFILE, *(args.profile or []))]
            with redirect_stderr(said):
                parser, args = parse_args([*profiles, *arguments, *ours])
        elif args.executor not in _HERE and not any(each.is_remote for each in platforms.values()):
            unused_executor(args.executor, platforms, is_meant=names_an_executor())
            args.executor, args.jobs = "local", None
    args.config = [portable_entry(key, value) for key, value in merged.items()]
    return parser, args


def _checked_config(entries: list[str], files: list[Path]) -> dict[str, object]:
    """Snakemake reads these before the Snakefile does, and would call a mistake in them a fault."""
    from snakemake.cli import parse_config

    from ..base.document import read_document
    from ..grid.options import as_typed

    for file in files:
        read_document(file)
    try:
        return as_typed(parse_config(entries), entries)
    except ValueError as error:
        raise InputError(f"--config: {error}") from None
