"""The front ends: the `benchbook` command, and the code that the Snakefile and its rules call."""

import io
import sys

from ..base.collector import collect_rarely
from ..base.errors import exits_cleanly


def main() -> None:
    from .commands import app  # It loads Typer, which the Snakefile and its jobs do not need.

    if isinstance(sys.stdout, io.TextIOWrapper):  # A terminal that lacks µ must not end the command.
        sys.stdout.reconfigure(errors="backslashreplace")
    collect_rarely()
    with exits_cleanly():
        app()
