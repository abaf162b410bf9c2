"""benchbook list"""

from typing import Annotated, Literal

import typer

from ..base.errors import notify
from .options import AsJson, print_json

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
) -> None:
    """List the records in the store, oldest first."""
    from ..analysis.filters import matching
    from ..analysis.rows import index_of
    from ..records.store import Store
    from ..report.terminal import print_rows

    entries = index_of(Store()).entries(notify)
    names = {"workload": workload, "engine": engine, "platform": platform, "user": user, "source": source}
    others = {"machine": machine, "status": status, "dtype": dtype}
    sizes = {"batch_size": batch_size, "sequence_length": sequence_length}
    rows = matching((entry.row for entry in entries), {**names, **others, **sizes})[-(last or 0) :]
    if as_json:
        print_json(rows)
    elif rows:
        print_rows(rows, dated=True)
    elif entries:
        notify(f"None of the {len(entries)} records matches.")
    else:
        notify("There are no records in ./results yet. `benchbook run` makes some.")
