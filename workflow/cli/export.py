"""benchbook export"""

import zipfile
from pathlib import Path
from typing import Annotated

import typer

from ..errors import BenchbookError, InputError, notify


def export(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The zip to write.")],
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID...]", help="The default is all.")] = None,
    no_sources: Annotated[
        bool, typer.Option("--no-sources", help="Leave your own engines' code out.")
    ] = False,
) -> None:
    """Write records, their code and a table into one file, for sending."""
    from ..engines.snapshot import Snapshot
    from ..records.bundle import pack_bundle
    from ..records.store import Store, write_whole
    from ..report.columns import row
    from ..report.markdown import to_markdown
    from ..report.terminal import print_lines

    store = Store()
    if output.resolve().parent in (store.records.resolve(), store.sources.resolve()):
        raise InputError(f"{output} is inside the store; write the bundle elsewhere")
    if output.exists() and not zipfile.is_zipfile(output) and (output.is_dir() or output.stat().st_size):
        raise InputError(f"{output} exists and is not a zip, so it is left alone; give another name")
    records = (
        list({record.id: record for record in map(store.find, ids)}.values()) if ids else store.read(notify)
    )
    if not records:
        raise InputError("there are no records in ./results yet; `benchbook run` makes some")

    snapshots, lines = {}, []
    engines = {
        each.cell.engine.code_hash: each.cell.engine.name for each in records if each.status != "skipped"
    }
    for code_hash, name in engines.items():
        try:
            snapshot = Snapshot.read(store.source_path(code_hash or ""))
        except BenchbookError as error:
            notify(f"leaving out the code of {name}: {error}")
            continue
        files = ", ".join(snapshot.user_files())
        if files:
            lines.append(f"{'left out' if no_sources else 'packed'} the code of the engine {name}: {files}")
        if not (files and no_sources):
            snapshots[snapshot.hash] = snapshot
    write_whole(output, pack_bundle(store, records, snapshots, to_markdown(list(map(row, records)))))
    print_lines(
        [*dict.fromkeys(lines), f"wrote {output}, with {len(records)} record{'s' * (len(records) != 1)}"]
    )
