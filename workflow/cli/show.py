"""benchbook show"""

from typing import Annotated

import typer

from .options import AsJson, print_json


def show(
    record_id: Annotated[str, typer.Argument(metavar="ID", help="A record's ID, or the start of it.")],
    pins: Annotated[bool, typer.Option("--requirements", help="Print the pins of its environment.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show one record: its times, checks, layers, machine and log."""
    from ..analysis.rows import index_of
    from ..records.store import Store
    from ..report.details import print_record
    from ..report.requirements import requirements
    from ..report.terminal import ID_SHOWN, print_lines

    index = index_of(Store())
    record = index.find(record_id)
    if pins:
        print_lines(requirements(record))
    elif as_json:
        print_json(record.model_dump(mode="json"))
    elif record.contest:  # It knows its rivals only by their keys.
        rivals = (each for each in index.entries(lambda _: None) if each.contest_id == record.contest.id)
        print_record(record, {each.key: f"{each.row['engine']} ({each.id[:ID_SHOWN]})" for each in rivals})
    else:
        print_record(record)
