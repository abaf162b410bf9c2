"""benchbook show"""

from typing import Annotated

import typer

from .options import AsJson, print_json


def show(
    record_id: Annotated[str, typer.Argument(metavar="ID", help="A record's ID, or the start of it.")],
    as_json: AsJson = False,
) -> None:
    """Show one record: its times, checks, layers, machine and log."""
    from ..records.store import Store
    from ..report.details import print_record

    record = Store().find(record_id)
    if as_json:
        print_json(record.model_dump(mode="json"))
    else:
        print_record(record)
