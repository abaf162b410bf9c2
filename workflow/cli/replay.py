"""benchbook replay"""

from pathlib import Path
from typing import Annotated

import typer

from .judging import AsMarkdown, Budget, Paired, Stored, Threshold, Tolerance, Trust, conclude, form_of
from .options import AsJson


def replay(
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID...]", help="IDs, or their starts.")] = None,
    baseline: Annotated[Path | None, typer.Option(metavar="BUNDLE", help="Replay a bundle's cells.")] = None,
    paired: Paired = False,
    stored: Stored = False,
    engine: Annotated[str | None, typer.Option(help="Run on this engine, or this Python file.")] = None,
    trust: Trust = False,
    threshold: Threshold = 0.05,
    tolerance: Tolerance = 0.10,
    budget: Budget = 120.0,
    as_json: AsJson = False,
    as_markdown: AsMarkdown = False,
) -> None:
    """Run records again with today's code, and give a verdict that allows for noise."""
    from ..analysis.verdict import Rule
    from ..records.store import Store
    from ..replay import requests

    form = form_of(as_json, as_markdown)
    options = requests.Options(paired, trust, engine, budget, Rule(threshold, tolerance), stored)
    conclude(requests.replay(Store(), ids or [], baseline, options), form)
