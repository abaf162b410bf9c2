"""benchbook history"""

from typing import Annotated, Literal

import typer

from ..base.errors import counted, notify
from .judging import Threshold
from .options import AsJson, print_json

Name = Annotated[str | None, typer.Option(help="A name, or a pattern such as 'gemm*'.")]
_MOST_ONE_POINT_SERIES = 20


def history(
    ids: Annotated[
        list[str] | None, typer.Argument(metavar="[ID...]", help="Only the series of these records.")
    ] = None,
    workload: Name = None,
    engine: Name = None,
    platform: Name = None,
    batch_size: Annotated[int | None, typer.Option(min=1)] = None,
    by: Annotated[
        Literal["commit", "date"], typer.Option(help="Order by the commit's date, or by the measurement's.")
    ] = "commit",
    threshold: Threshold = 0.05,
    only_steps: Annotated[bool, typer.Option("--steps", help="Only the series that have a step.")] = False,
    whole: Annotated[bool, typer.Option("--all", help="Print every series and every point.")] = False,
    as_json: AsJson = False,
    dtype: Annotated[str | None, typer.Option(help="A number type, such as bfloat16.")] = None,
    sequence_length: Annotated[int | None, typer.Option(min=1)] = None,
) -> None:
    """Show each cell's times in order, and mark the steps in them."""
    from ..analysis import history as analysis
    from ..analysis.filters import matching
    from ..analysis.rows import index_of
    from ..records.store import Store
    from ..report.series import print_series, to_json

    store = Store()
    named = {index_of(store).find(each).id for each in ids or []}
    names = {"workload": workload, "engine": engine, "platform": platform, "dtype": dtype}
    sizes = {"batch_size": batch_size, "sequence_length": sequence_length}
    entries = index_of(store).entries(notify)
    rows = matching((entry.row for entry in entries if not named or entry.id in named), {**names, **sizes})
    # A workload that was renamed keeps its whole series.
    workloads, wanted = {each["workload_id"] for each in rows}, {each["id"] for each in rows}
    records = store.read(notify, [entry.id for entry in entries if entry.row["workload_id"] in workloads])
    every = [
        series
        for series in analysis.history(records, by, threshold)
        if any(each.id in wanted for each in (*(point.record for point in series.points), *series.failures))
    ]
    chosen = [series for series in every if series.steps or not only_steps]
    if as_json:
        print_json(to_json(chosen))
        return
    if not every:
        empty = "There are no records in ./results yet. `benchbook run` makes some."
        notify(f"None of the {len(entries)} records both matches and has a time." if entries else empty)
        return
    single = sum(len(series.points) == 1 for series in chosen)
    hides = single > _MOST_ONE_POINT_SERIES and not whole
    for series in chosen:
        if len(series.points) > 1 or not hides:
            print_series(series, whole)
    if hides:
        print(f"{single} series have only one point; --all shows them.")
    steps = sum(len(series.steps) for series in every)
    suspects = sum(len(series.suspects) for series in every)
    more = f", and {counted(suspects, 'suspect')}" * bool(suspects)
    print(f"{steps or 'No'} step{'s' * (steps != 1)} in {len(every)} series{more}.")
    if not steps and not any(len(series.points) >= analysis.LEAST_POINTS for series in every):
        print(
            f"A step needs {analysis.LEAST_POINTS} points. `benchbook run --again` adds one to each series."
        )
