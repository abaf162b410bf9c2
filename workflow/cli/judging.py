"""What `replay` and `compare` share: their options, and how they end."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

import typer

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
Trust = Annotated[bool, typer.Option("--trust", help="Run code that you did not snapshot yourself.")]
Threshold = Annotated[float, typer.Option(parser=_share, metavar="5%", help="The least change that counts.")]
Tolerance = Annotated[float, typer.Option(parser=_share, metavar="10%", help="How near 1 `same` must be.")]
Budget = Annotated[float, typer.Option(min=0, metavar="SECONDS", help="Time to spend on each record.")]


def conclude(comparisons: Iterable["Comparison"], as_json: bool) -> None:
    from ..analysis.verdict import EXIT_STATUS
    from ..report.verdicts import overall, print_comparison, to_json

    done = []
    for comparison in comparisons:
        done.append(comparison)
        if not as_json:
            print_comparison(comparison)
    if as_json:
        print_json(to_json(done))
    else:
        print(f"verdict: {overall(done)}")
    raise typer.Exit(EXIT_STATUS[overall(done)])
