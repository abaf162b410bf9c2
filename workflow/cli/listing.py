"""benchbook list"""

from typing import Annotated, Literal

import typer

from ..base.errors import counted, notify
from .options import AsJson, Tags, print_json

Name = Annotated[str | None, typer.Option(help="A name, or a pattern such as 'numba*'.")]


def list_records(
    workload: Name = None,
    engine: Name = None,
    platform: Name = None,
    user: Name = None,
    batch_size: Annotated[int | None, typer.Option(min=1)] = None,
    status: Literal["ok", "failed", "skipped"] | None = None,
    last: Annotated[int | None, typer.Option(min=1, help="Only this many of the newest.")] = None,
    as_json: AsJson = False,
    source: Name = None,
    machine: Name = None,
    dtype: Annotated[str | None, typer.Option(help="A number type, such as bfloat16.")] = None,
    sequence_length: Annotated[int | None, typer.Option(min=1)] = None,
    tag: Tags = None,
    retracted: Annotated[
        bool, typer.Option("--retracted", help="Only the retracted records, and why.")
    ] = False,
) -> None:
    """List the records in the store, oldest first."""
    from ..analysis.filters import matching
    from ..analysis.rows import index_of
    from ..records.selection import tagged_ids
    from ..records.store import Store
    from ..report.terminal import print_lines, print_rows

    store = Store()
    entries, retractions = index_of(store).entries(notify, with_retracted=True), store.retractions(notify)
    tagged = tagged_ids(store, tag or ())
    names = {"workload": workload, "engine": engine, "platform": platform, "user": user, "source": source}
    others = {"machine": machine, "status": status, "dtype": dtype}
    sizes = {"batch_size": batch_size, "sequence_length": sequence_length}
    found = matching(
        (each.row for each in entries if not tag or each.id in tagged), {**names, **others, **sizes}
    )
    rows = [each for each in found if (each["id"] in retractions) == retracted][-(last or 0) :]
    if not retracted and (hidden := sum(each["id"] in retractions for each in found)):
        notify(f"Leaving out {counted(hidden, 'retracted record')}; --retracted lists them.")
    if as_json:
        print_json([each | {"why": retractions[each["id"]].why} for each in rows] if retracted else rows)
    elif rows:
        print_rows(rows, dated=True)
        print_lines(str(retractions[each["id"]]) for each in rows if retracted)
    elif entries:
        notify(f"None of the {len(entries)} records matches.")
    else:
        notify("There are no records in ./results yet. `benchbook run` makes some.")
