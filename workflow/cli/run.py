"""benchbook run"""

import gc
import io
import json
import signal
import tempfile
from argparse import Namespace
from collections.abc import Mapping
from contextlib import redirect_stderr
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..errors import INTERRUPTED, BenchbookError, InputError, notify
from .options import AsJson, print_json

if TYPE_CHECKING:
    from ..report.outcome import Outcome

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
    strict: Annotated[bool, typer.Option("--strict", help="Exit with status 5 if a row failed.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be measured.")] = False,
    as_json: AsJson = False,
    reprobe: Annotated[bool, typer.Option("--reprobe", help="Probe Slurm platforms again.")] = False,
) -> None:
    """Measure the cells of a grid that have no record yet, and print the table."""
    from ..grid.config import grid_path, load_grid
    from ..grid.run import Run
    from ..records.store import uncollected

    if cores != "all" and not (cores.isdecimal() and int(cores) > 0):
        raise InputError(f"--cores takes a number from 1 up, or all, not {cores!r}")
    options = {"grid": configfile, "again": again, "retry_failed": retry_failed, "reprobe": reprobe}
    config = {key: value for key, value in options.items() if value}
    outcome = None
    if dry_run and not snakemake_args:  # refuse a bad grid before Snakemake leaves its folder here
        load_grid([grid_path(configfile)])
    elif not snakemake_args:  # planning refuses it too
        with uncollected():
            outcome = Run([], config, None if cores == "all" else int(cores)).tabulate_if_complete()
            gc.freeze()  # the rows stay to the end, so no collection need go over them
    if not outcome:
        quiet = [] if snakemake_args else ["--quiet", "all"]  # that would hide its word on its arguments
        outcome = _run_workflow(
            [*(snakemake_args or []), "--cores", cores, *["--dry-run"] * dry_run, *quiet], config
        )
    if not outcome:
        return
    if as_json:
        print_json(outcome.rows)
    else:
        outcome.show()
    if strict and outcome.failed:
        raise typer.Exit(FAILED_ROWS)


def _run_workflow(arguments: list[str], config: Mapping[str, object]) -> "Outcome | None":
    """None for a dry run, another target or another mode."""
    from ..report.outcome import Outcome

    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "outcome.json")
        entries = {**config, "report_to": report}.items()
        _snakemake(
            arguments, [f"{key}={json.dumps(str(value), ensure_ascii=False)}" for key, value in entries]
        )
        return Outcome.model_validate_json(report.read_bytes()) if report.exists() else None


def _snakemake(arguments: list[str], config: list[str]) -> None:
    """Runs in this process, so that killing the command leaves no workflow behind."""
    from ..grid.slurm import PROFILE
    from ..records.provenance import PACKAGE
    from ..records.store import uncollected

    with uncollected():
        from snakemake.cli import args_to_api, parse_args
        from snakemake.exceptions import print_exception

        gc.freeze()

    interrupted = False

    def note_interrupt(*_: object) -> None:
        nonlocal interrupted
        interrupted = True
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, note_interrupt)
    ours = [
        "--snakefile",
        str(PACKAGE / "Snakefile"),
        "--workflow-profile",
        str(PACKAGE / "profiles/default"),
    ]
    try:
        parser, args = parse_args([*arguments, *ours])
        _check_config(args.config, args.configfile or [])
        args.config = [*config, *(args.config or [])]
        if _needs_slurm(args):  # the user's own profiles come later, so that they win
            inherited = [f"--profile={each}" for each in args.profile or []]
            with redirect_stderr(io.StringIO()):  # it has named its profiles once
                parser, args = parse_args([f"--profile={PROFILE}", *inherited, *arguments, *ours])
            args.config = [*config, *(args.config or [])]
        succeeded = args_to_api(args, parser)
    except BenchbookError:
        raise
    except KeyboardInterrupt:
        succeeded = False
    except Exception as error:
        print_exception(error)
        succeeded = False
    if interrupted:
        notify("Interrupted. Finished cells are kept, and the same command resumes.")
        raise typer.Exit(INTERRUPTED)
    if not succeeded:
        raise BenchbookError(
            "the workflow stopped early; finished cells are kept, and the same command resumes"
        )


def _needs_slurm(args: Namespace) -> bool:
    """Also refuses a platform that Slurm would, before anything is written."""
    from snakemake.cli import parse_config

    from ..grid import slurm
    from ..grid.config import load_platforms
    from ..grid.run import split_config

    if args.dryrun or args.directory:  # with --directory, only the Snakefile can find the grid
        return False
    _, files, overrides = split_config(
        [Path(each) for each in args.configfile or []], parse_config(args.config)
    )
    platforms = slurm.on_cluster(load_platforms(files, overrides))
    for name, settings in platforms.items():
        slurm.check(name, settings)
    return bool(platforms)


def _check_config(entries: list[str] | None, files: list[str]) -> None:
    """Snakemake reads these before the Snakefile does, and would call a mistake in them a fault."""
    from snakemake.cli import parse_config

    from ..document import read_document

    try:
        parse_config(entries)
    except ValueError as error:
        raise InputError(f"--config: {error}") from None
    for file in files:
        read_document(Path(file))
