"""benchbook run"""

import io
import json
import signal
import tempfile
from argparse import Namespace
from contextlib import redirect_stderr
from pathlib import Path
from typing import Annotated

import typer

from ..errors import INTERRUPTED, BenchbookError, InputError, notify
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
    strict: Annotated[bool, typer.Option("--strict", help="Exit with status 5 if a row failed.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be measured.")] = False,
    as_json: AsJson = False,
    reprobe: Annotated[bool, typer.Option("--reprobe", help="Probe Slurm platforms again.")] = False,
) -> None:
    """Measure the cells of a grid that have no record yet, and print the table."""
    from ..grid.config import grid_path, load_grid
    from ..report.outcome import Outcome

    if cores != "all" and not (cores.isdecimal() and int(cores) > 0):
        raise InputError(f"--cores takes a number from 1 up, or all, not {cores!r}")
    if not snakemake_args:  # refuse a bad grid before Snakemake leaves its folder here
        load_grid([grid_path(configfile)])
    quiet = [] if snakemake_args else ["--quiet", "all"]  # that would hide Snakemake's word on its arguments
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "outcome.json")
        config = {"grid": configfile, "again": again, "retry_failed": retry_failed}
        config |= {"reprobe": reprobe, "report_to": report}
        _snakemake(
            [*(snakemake_args or []), "--cores", cores, *["--dry-run"] * dry_run, *quiet],
            [f"{key}={json.dumps(str(value), ensure_ascii=False)}" for key, value in config.items() if value],
        )
        if dry_run or (snakemake_args and not report.exists()):  # another target, or another mode
            return
        outcome = Outcome.model_validate_json(report.read_bytes())
    if as_json:
        print_json(outcome.rows)
    else:
        outcome.show()
    if strict and outcome.failed:
        raise typer.Exit(FAILED_ROWS)


def _snakemake(arguments: list[str], config: list[str]) -> None:
    """Runs in this process, so that killing the command leaves no workflow behind."""
    from snakemake.cli import args_to_api, parse_args
    from snakemake.exceptions import print_exception

    from ..grid.slurm import PROFILE
    from ..records.provenance import PACKAGE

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

    _, files, overrides = split_config(
        [Path(each) for each in args.configfile or []], parse_config(args.config)
    )
    platforms = {} if args.dryrun else slurm.on_cluster(load_platforms(files, overrides))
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
