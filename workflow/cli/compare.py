"""benchbook compare"""

from typing import Annotated

import typer

from .judging import Budget, Paired, Threshold, Tolerance, Trust, conclude
from .options import AsJson


def compare(
    old: Annotated[str, typer.Argument(metavar="A")],
    new: Annotated[str, typer.Argument(metavar="B")],
    paired: Paired = False,
    trust: Trust = False,
    threshold: Threshold = 0.05,
    tolerance: Tolerance = 0.10,
    budget: Budget = 120.0,
    as_json: AsJson = False,
) -> None:
    """Give a verdict on record B against record A."""
    from ..analysis.verdict import Rule
    from ..records.store import Store
    from ..replay import requests

    options = requests.Options(paired, trust, budget_s=budget, rule=Rule(threshold, tolerance))
    conclude([requests.compare(Store(), old, new, options)], as_json)
