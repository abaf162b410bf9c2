"""benchbook bisect"""

import signal
from typing import Annotated, Literal

import typer

from ..base.errors import notify
from .judging import Threshold, Trust
from .options import AsJson, print_json

_EXIT_STATUS = {"found": 0, "none": 0, "inconclusive": 4, "failed": 5}


def bisect(
    record_id: Annotated[str, typer.Argument(metavar="ID", help="Any record of the cell.")],
    good: Annotated[str, typer.Option(metavar="REV", help="A commit from before the slowdown.")],
    bad: Annotated[str, typer.Option(metavar="REV", help="A commit that has it.")] = "HEAD",
    name: Annotated[
        Literal["fw", "bw", "fwbw"] | None,
        typer.Option("--pass", help="The default is the pass that changed most clearly."),
    ] = None,
    faster: Annotated[bool, typer.Option("--faster", help="Find a speed-up instead.")] = False,
    build: Annotated[
        str | None,
        typer.Option(metavar="COMMAND", help="A command to run in each commit's copy, such as make."),
    ] = None,
    engine: Annotated[str | None, typer.Option(help="Bisect this engine, or this Python file.")] = None,
    trust: Trust = False,
    threshold: Threshold = 0.05,
    budget: Annotated[
        float, typer.Option(min=0, metavar="SECONDS", help="Time to spend on each step.")
    ] = 120.0,
    timeout: Annotated[
        float | None, typer.Option(min=1, metavar="SECONDS", help="Step over a commit that hangs this long.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Find the commit at which a cell became slower. The working tree is left alone."""
    from ..analysis.verdict import Rule
    from ..records.store import Store
    from ..replay.bisection import search
    from ..replay.requests import Options
    from ..report.bisection import print_answer, to_json

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    options = Options(trust=trust, engine=engine, budget_s=budget, rule=Rule(threshold))
    try:
        answer = search.bisect(
            Store(), record_id, search.Question(good, bad, name, faster, build, timeout), options
        )
    except KeyboardInterrupt:
        notify("Stopped. The finished steps are kept, and the same command resumes.")
        raise
    if as_json:
        print_json(to_json(answer))
    else:
        print_answer(answer)
    raise typer.Exit(_EXIT_STATUS[answer.outcome])
