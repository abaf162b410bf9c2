"""benchbook run"""

import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from ...platforms.probe import allowed_cpus
from ..base.errors import BenchbookError, InputError
from .options import AsJson, print_json

FAILED_ROWS = 5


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
    strict: Annotated[
        bool, typer.Option("--strict", help="Exit with status 5 if a row failed or is disqualified.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be measured.")] = False,
    as_json: AsJson = False,
    reprobe: Annotated[bool, typer.Option("--reprobe", help="Probe remote platforms again.")] = False,
    tag: Annotated[
        str | None, typer.Option(metavar="NAME", help="Name the grid's records, new or not, for `compare`.")
    ] = None,
    note: Annotated[str | None, typer.Option(metavar="TEXT", help="A note to keep with the tag.")] = None,
) -> None:
    """Measure the cells of a grid that have no record yet, and print the table."""
    from ..grid.leftovers import scratch
    from ..grid.run import Run, runs

    if cores != "all" and not (cores.isdecimal() and int(cores) > 0):
        raise InputError(f"--cores takes a number from 1 up, or all, not {cores!r}")
    count = (len(allowed_cpus()) or os.cpu_count() or 1) if cores == "all" else int(cores)
    options = {"grid": configfile, "again": again, "retry_failed": retry_failed, "reprobe": reprobe}
    with scratch() as folder:
        report = folder / "outcome.json"
        config = {key: str(value) for key, value in (options | {"report_to": report}).items() if value}
        config |= _tagging(tag, note)
        planned = None if snakemake_args else Run([], config, count)
        if planned:  # Planning here refuses a bad grid before Snakemake has written anything.
            runs.append(planned)
            if dry_run:
                planned.plan.describe()
                return
            planned.submits = True
        from ..report.summary import outcome_of_runs, tabulate_if_complete  # A dry run does not need Rich.

        if planned and (outcome := tabulate_if_complete(planned)):
            planned.tag(planned.plan.rows)
        else:
            arguments = [*(snakemake_args or []), "--cores", str(count), *["--dry-run"] * dry_run]
            _run_until_stopped(arguments, config, folder)
            outcome = outcome_of_runs(runs, report)
            for each in runs:
                each.tag_if_done()
    if not outcome:
        return
    if as_json:
        print_json(outcome.rows)
    else:
        outcome.show()
    if strict and (outcome.failed or outcome.disqualified):
        raise typer.Exit(FAILED_ROWS)


def _tagging(tag: str | None, note: str | None) -> dict[str, str]:
    """An empty name is refused, and not dropped, since it mostly comes from a variable that is not set."""
    if tag is not None and not tag.strip():
        raise InputError("--tag needs a name")
    return {key: text for key, text in {"tag": tag, "note": note}.items() if text}


def _run_until_stopped(arguments: list[str], config: Mapping[str, str], scratch: Path) -> None:
    from ..grid.run import runs
    from .stopping import STOPPED_EARLY, Stopper

    def tidy() -> None:
        shutil.rmtree(scratch, ignore_errors=True)
        for each in runs:
            each.remove_folder()

    stopper = Stopper(tidy)
    with suppress(KeyboardInterrupt):
        from .launching import run_snakemake  # Loading Snakemake is slow, so the stopper comes first.

        if run_snakemake(arguments, config):
            return
    stopper.wait_if_stopping()
    raise BenchbookError(STOPPED_EARLY)
