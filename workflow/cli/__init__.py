"""The `benchbook` command. Each subcommand imports what it needs when it runs, so that --help is quick."""

from typing import Annotated

import typer

from ..errors import exits_cleanly
from . import compare, export, history, importing, init, listing, platform, predict, replay, report, run, show

app = typer.Typer(
    help="A lab book for compute benchmarks. Results are kept in ./results.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command("init")(init.init)
app.command("run")(run.run)
app.command("list")(listing.list_records)
app.command("show")(show.show)
app.command("platform")(platform.platform)
app.command("replay")(replay.replay)
app.command("compare")(compare.compare)
app.command("export")(export.export)
app.command("import")(importing.import_files)
app.command("history")(history.history)
app.command("predict")(predict.predict)
app.command("report")(report.report)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"benchbook {version('benchbook')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Holds the options that stand before a subcommand."""


def main() -> None:
    with exits_cleanly():
        app()
