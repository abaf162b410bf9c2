"""benchbook import"""

from pathlib import Path
from typing import Annotated

import typer

from ..errors import InputError, notify


def import_files(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Bundles, or raw records.")],
) -> None:
    """Add other people's records to the store. No code is run."""
    from ..records.bundle import read_bundle
    from ..records.store import Store
    from ..report.columns import row
    from ..report.terminal import print_lines, print_rows

    refused = False
    for path in files:
        try:
            bundle = read_bundle(path)
        except InputError as error:
            notify(f"error: {error}")
            refused = True
            continue
        added = bundle.merge_into(Store())
        print_lines([f"{path}: {added} new, {len(bundle.records) - added} already here"])
        if added and len(bundle.records) <= 50:
            print_rows([row(record) for record in sorted(bundle.records.values(), key=lambda r: r.order)])
    if refused:
        raise typer.Exit(InputError.exit_status)
