"""Runs Snakemake for `benchbook run`, in this process, so that killing the command leaves no workflow."""

import io
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from contextlib import redirect_stderr
from pathlib import Path

from snakemake.cli import args_to_api, parse_args, parse_config
from snakemake.exceptions import print_exception

from ..base.document import read_document
from ..base.errors import BenchbookError, InputError, notify
from ..base.files import PACKAGE, require_writable
from ..grid.config import load_platforms
from ..grid.invocation import names_an_executor, report_unused_executor
from ..grid.options import as_typed, portable_entry, split_config
from ..grid.slurm import commands as slurm

_LOCAL_EXECUTORS = (None, "local", "dryrun", "touch")


def run_snakemake(arguments: list[str], config: Mapping[str, str]) -> bool:
    """Returns whether the workflow succeeded."""
    try:
        parser, args = _parse(arguments, config)
        if not args.directory:
            require_writable(Path(".snakemake"), "Snakemake's folder")
        return bool(args_to_api(args, parser))
    except BenchbookError:
        raise
    except Exception as error:
        print_exception(error)
        return False


def _parse(arguments: list[str], config: Mapping[str, str]) -> tuple[ArgumentParser, Namespace]:
    """Parses Snakemake's arguments, and adds the executor that the grid's platforms call for."""
    ours = ["--snakefile", f"{PACKAGE}/Snakefile", "--workflow-profile", f"{PACKAGE}/profiles/default"]
    said = io.StringIO()
    try:
        with redirect_stderr(said):  # The parser prints the names of its profiles.
            parser, args = parse_args([*arguments, *ours])
    except SystemExit:
        notify(said.getvalue().splitlines()[-1] if said.getvalue() else "")
        raise
    files = [Path(each) for each in args.configfile or []]
    merged = {**config, **_checked_config(args.config or [], files)}
    if not (args.dryrun or args.directory):  # With --directory, only the Snakefile can find the grid.
        platforms = load_platforms(*split_config(files, merged)[1:])
        if slurm.check_all(platforms):  # The user's own profiles come later, so that they win.
            profiles = [f"--profile={each}" for each in (slurm.PROFILE, *(args.profile or []))]
            with redirect_stderr(said):
                parser, args = parse_args([*profiles, *arguments, *ours])
        elif args.executor not in _LOCAL_EXECUTORS and not any(each.is_remote for each in platforms.values()):
            report_unused_executor(args.executor, platforms, is_named=names_an_executor())
            args.executor, args.jobs = "local", None
    args.config = [portable_entry(key, value) for key, value in merged.items()]
    return parser, args


def _checked_config(entries: list[str], files: list[Path]) -> dict[str, object]:
    """Checks --config and --configfile before Snakemake does, which would report a mistake as a crash."""
    for file in files:
        read_document(file)
    try:
        return as_typed(parse_config(entries), entries)
    except ValueError as error:
        raise InputError(f"--config: {error}") from None
