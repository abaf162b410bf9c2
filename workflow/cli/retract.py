"""benchbook retract"""

from typing import Annotated

import typer

from ..base.errors import InputError, notify, printable
from .options import AsJson, Tags, print_json


def retract(
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID...]", help="IDs, or their starts.")] = None,
    why: Annotated[str | None, typer.Option(metavar="TEXT", help="What is wrong with them.")] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Let them count again.")] = False,
    tag: Tags = None,
    as_json: AsJson = False,
) -> None:
    """Hide records that are known to be bad from tables, history and verdicts."""
    from ..analysis.rows import index_of
    from ..records.annotations import LONGEST_TEXT, Retraction
    from ..records.provenance import origin
    from ..records.selection import tagged_ids
    from ..records.store import Store
    from ..records.work import title_of
    from ..report.terminal import print_lines

    if not (ids or tag):
        raise InputError("give an ID, or --tag NAME")
    if len(why or "") > LONGEST_TEXT:
        raise InputError(f"--why takes at most {LONGEST_TEXT:,} characters")
    if not (why := printable(why or "").strip() or None) and not undo:
        raise InputError("say what is wrong with --why TEXT; it is kept for whoever meets the record later")
    store, token = Store(), origin()
    named = [*map(index_of(store).find, ids or ()), *store.scan(notify, tagged_ids(store, tag or ()))]
    records, before = {each.id: each for each in named}, store.retractions(notify)
    changed = [each for each in records.values() if each.id in before or not undo]
    user = next((each.user for each in changed if each.origin == token), None)
    store.annotate(
        *(Retraction(record=each.id, origin=token, user=user, why=why, undone=undo) for each in changed)
    )
    if as_json:
        print_json([{"id": each, "retracted": not undo, "why": why} for each in records])
        return
    for each in records.values():
        done = "retracted" if not undo else "restored" if each.id in before else "was not retracted"
        print_lines([f"{each.id} {done}: {title_of(each)}, {each.cell.engine.name}"])
    if changed:
        again = "" if undo else ", and measures any cell that is left without a record"
        print(f"The next run rewrites the tables{again}.")
