"""benchbook show"""

from typing import Annotated

import typer

from ..base.errors import notify
from .options import AsJson, print_json


def show(
    record_id: Annotated[str, typer.Argument(metavar="ID", help="A record's ID, or the start of it.")],
    pins: Annotated[bool, typer.Option("--requirements", help="Print the pins of its environment.")] = False,
    as_json: AsJson = False,
    code: Annotated[
        bool, typer.Option("--code", help="Print the code that it runs, as far as benchbook here lacks it.")
    ] = False,
) -> None:
    """Show one record: its times, checks, layers, machine and log."""
    from ..analysis.rows import index_of
    from ..records.annotations import labelled
    from ..records.store import Store
    from ..report.details import print_record
    from ..report.requirements import requirements
    from ..report.terminal import ID_SHOWN, print_lines

    store = Store()
    index = index_of(store)
    record = index.find(record_id)
    retraction = store.retractions(notify).get(record.id)
    if retraction and (pins or code or as_json):
        notify(str(retraction))
    if pins:
        print_lines(requirements(record))
    elif code:
        from ..replay.inspection import listing

        print_lines(listing(record, store))
    elif as_json:
        print_json(record.model_dump(mode="json"))
    else:
        tags = {
            label: each for label, each in labelled(store.tags(notify)).items() if record.id in each.records
        }
        entries = index.entries(lambda _: None, with_retracted=True) if record.contest else []
        # A record knows its rivals only by their keys.
        rivals = (each for each in entries if record.contest and each.contest_id == record.contest.id)
        names = {each.key: f"{each.row['engine']} ({each.id[:ID_SHOWN]})" for each in rivals}
        print_record(record, names, tags, retraction)
