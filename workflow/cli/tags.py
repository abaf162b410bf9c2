"""benchbook tags"""

from datetime import UTC
from typing import Annotated

import typer

from ..base.errors import InputError, notify
from .options import AsJson, print_json


def tags(
    remove: Annotated[
        str | None, typer.Option(metavar="NAME", help="Remove a tag. Its records stay.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the tags and their notes, oldest first."""
    from ..records.annotations import Tag, labelled
    from ..records.provenance import origin
    from ..records.selection import find_tag
    from ..records.store import Store
    from ..report.terminal import print_table

    store = Store()
    if remove is not None:
        if (tag := find_tag(store, remove)).origin != origin():
            raise InputError(
                f"the tag {tag.name!r} is {tag.user or tag.origin}'s, and only they can remove it"
            )
        store.annotate(Tag(name=tag.name, origin=tag.origin, user=tag.user, records=()))
        notify(f"removed the tag {tag.name}")
    found = labelled(store.tags(notify))
    if as_json:
        print_json([each.model_dump(mode="json", exclude={"format"}) for each in found.values()])
    elif found:
        rows = (
            [label, f"{each.date.astimezone(UTC):%Y-%m-%d %H:%M}", len(each.records), each.user, each.note]
            for label, each in found.items()
        )
        print_table(["tag", "date (UTC)", "records", "user", "note"], rows, ["records"])
    else:
        notify("There are no tags. `benchbook run --tag NAME` makes one.")
