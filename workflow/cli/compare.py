"""benchbook compare"""

from typing import Annotated

import typer

from .judging import AsMarkdown, Budget, Paired, Stored, Threshold, Tolerance, Trust, conclude, form_of
from .options import AsJson, print_json


def compare(
    old: Annotated[str, typer.Argument(metavar="A", help="A record's ID, or a tag.")],
    new: Annotated[str, typer.Argument(metavar="B", help="Another.")],
    paired: Paired = False,
    trust: Trust = False,
    threshold: Threshold = 0.05,
    tolerance: Tolerance = 0.10,
    budget: Budget = 120.0,
    as_json: AsJson = False,
    stored: Stored = False,
    as_markdown: AsMarkdown = False,
) -> None:
    """Give a verdict on B against A: two records, or each cell of two tags."""
    from ..analysis.verdict import EXIT_STATUS, Rule
    from ..records.store import Store
    from ..replay import requests, tags
    from ..report import pull_request, suites
    from ..report.terminal import print_lines

    store, form = Store(), form_of(as_json, as_markdown)
    options = requests.Options(paired, trust, budget_s=budget, rule=Rule(threshold, tolerance), stored=stored)
    first, second = tags.operand(store, old), tags.operand(store, new)
    labels = first.label, second.label
    if not (first.is_tag or second.is_tag):
        conclude([requests.compare(store, *labels, options)], form, labels)
    suite = tags.compare_tags(store, first, second, options)
    notes = {each.label: each.note for each in (first, second) if each.note}
    if form == "json":
        print_json(suites.to_json(suite))
    elif form == "markdown":
        print(pull_request.to_markdown(suite, labels, notes))
    else:
        print_lines([" -> ".join(labels), *(f"  {label}: {note}" for label, note in notes.items()), ""])
        suites.print_suite(suite, labels)
        print(f"verdict: {suite.verdict}")
    raise typer.Exit(EXIT_STATUS[suite.verdict])
