"""What `replay` and `compare` share: their options, and how they end."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Literal, NoReturn

import typer

from ..base.errors import InputError
from .options import print_json

if TYPE_CHECKING:
    from ..analysis.comparison import Comparison


def _share(text: str | float) -> float:
    """Parses 5%, 5 and 0.05 alike. It refuses 1, which could mean 1% or 100%."""
    text = str(text).strip()
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not a share such as 5%") from None
    share = number / 100 if text.endswith("%") or number > 1 else number
    if not 0 <= share < 1:
        raise typer.BadParameter(f"{text!r} is not a share below 100%; write it with a % sign")
    return share


Paired = Annotated[bool, typer.Option("--paired", help="Alternate both versions of the code, here and now.")]
Stored = Annotated[bool, typer.Option("--stored", help="Only compare with the stored times.")]
AsMarkdown = Annotated[bool, typer.Option("--markdown", help="Print a report for a pull request instead.")]
Trust = Annotated[bool, typer.Option("--trust", help="Run code that you did not snapshot yourself.")]
Threshold = Annotated[float, typer.Option(parser=_share, metavar="5%", help="The least change that counts.")]
Tolerance = Annotated[float, typer.Option(parser=_share, metavar="10%", help="How near 1 `same` must be.")]
Budget = Annotated[float, typer.Option(min=0, metavar="SECONDS", help="Time to spend on each cell.")]
Form = Literal["text", "json", "markdown"]


def form_of(as_json: bool, as_markdown: bool) -> Form:
    if as_json and as_markdown:
        raise InputError("--json and --markdown both go to standard output, so give only one")
    return "json" if as_json else "markdown" if as_markdown else "text"


def conclude(
    comparisons: Iterable["Comparison"], form: Form, labels: tuple[str, str] | None = None
) -> NoReturn:
    from ..analysis.suites import Matching, SuiteComparison
    from ..analysis.verdict import EXIT_STATUS
    from ..report.pull_request import to_markdown
    from ..report.verdicts import print_comparison, to_json

    done = []
    for comparison in comparisons:
        done.append(comparison)
        if form == "text":
            print_comparison(comparison)
    suite = SuiteComparison(Matching(tuple((each.old, each.new) for each in done)), tuple(done))
    if form == "json":
        print_json(to_json(done))
    else:
        print(to_markdown(suite, labels) if form == "markdown" else f"verdict: {suite.verdict}")
    raise typer.Exit(EXIT_STATUS[suite.verdict])
