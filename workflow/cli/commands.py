"""The `benchbook` command. A subcommand imports pydantic, Rich and the like late, so that --help is quick."""

from collections.abc import Callable
from typing import Annotated

import typer

from . import (
    bisect,
    compare,
    export,
    history,
    importing,
    init,
    listing,
    platform,
    predict,
    replay,
    report,
    retract,
    run,
    show,
    tags,
)

app = typer.Typer(
    help="A lab book for compute benchmarks. Results are kept in ./results.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Typer's boxes would show a flag as an option that takes a <bool>.
)
_COMMANDS: dict[str, Callable[..., None]] = {
    "init": init.init,
    "run": run.run,
    "list": listing.list_records,
    "show": show.show,
    "tags": tags.tags,
    "retract": retract.retract,
    "platform": platform.platform,
    "replay": replay.replay,
    "compare": compare.compare,
    "bisect": bisect.bisect,
    "export": export.export,
    "import": importing.import_files,
    "history": history.history,
    "predict": predict.predict,
    "report": report.report,
}
for _name, _command in _COMMANDS.items():  # Typer would cut a long first line short.
    app.command(_name, short_help=(_command.__doc__ or "").partition("\n")[0])(_command)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version  # Importing it would slow every other command.

        print(f"benchbook {version('benchbook')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Holds the options that stand before a subcommand."""
