"""benchbook export"""

import zipfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ..base.errors import BenchbookError, InputError, counted, notify
from ..base.files import write_whole
from .options import Tags

if TYPE_CHECKING:
    from ..records.schema import Record


def export(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The file to write.")],
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID...]", help="The default is all.")] = None,
    no_sources: Annotated[
        bool, typer.Option("--no-sources", help="Leave your own engines and workload files out.")
    ] = False,
    form: Annotated[
        Literal["bundle", "gbench"],
        typer.Option("--format", help="A zip for benchbook, or Google Benchmark's JSON for a dashboard."),
    ] = "bundle",
    with_models: Annotated[
        bool, typer.Option("--with-models", help="Pack the ONNX files too, with their weights.")
    ] = False,
    tag: Tags = None,
) -> None:
    """Write records, their code and a table into one file, for sending."""
    from ...kernels.problems import UserProblem
    from ..analysis.rows import index_of, row
    from ..engines.snapshot import Snapshot
    from ..exchange import models as model_files
    from ..exchange.bundle import MAX_BUNDLE_BYTES, annotations_of, pack_bundle
    from ..records.annotations import Tag
    from ..records.selection import tagged_ids
    from ..records.store import Store
    from ..report.markdown import retracted_section, to_markdown
    from ..report.terminal import print_lines
    from ..workloads.files.source import MAIN

    store = Store()
    if with_models and form != "bundle":
        raise InputError("only a bundle can hold models; leave out --with-models or --format")
    if output.resolve().parent in (store.records.resolve(), store.sources.resolve()):
        raise InputError(f"{output} is inside the store; write it elsewhere")
    kind, is_one = ("a zip", zipfile.is_zipfile) if form == "bundle" else ("an earlier export", _is_export)
    if output.exists() and (not output.is_file() or (output.stat().st_size and not is_one(output))):
        raise InputError(f"{output} exists and is not {kind}, so it is left alone; give another name")
    named = {record.id: record for record in map(index_of(store).find, ids or ())}
    named |= {record.id: record for record in store.scan(notify, tagged_ids(store, tag or ()))}
    records = list(named.values()) if ids or tag else store.read(notify, with_retracted=True)
    retractions = store.retractions(lambda _: None)
    standing = [each for each in records if each.id not in retractions]
    if not records:
        raise InputError("there are no records in ./results yet; `benchbook run` makes some")
    if form == "gbench":
        for record_id in filter(retractions.__contains__, named):
            notify(f"leaving out {record_id}: {retractions[record_id]}")
        _write_gbench(output, [each for each in standing if named or not each.restored])
        return

    snapshots, lines = {}, []
    owners: dict[str | None, tuple[str, str]] = {}  # for each snapshot, whose it is and its file's name
    for each in (each for each in records if each.status != "skipped" and not each.imported):
        owners[each.cell.engine.code_hash] = f"the engine {each.cell.engine.family}", MAIN
        if isinstance(problem := each.cell.problem, UserProblem):
            owners[problem.code] = "a workload", problem.file
    for code_hash, (owner, main) in owners.items():
        try:
            snapshot = Snapshot.read(store.source_path(code_hash or ""))
        except BenchbookError as error:
            notify(f"leaving out the code of {owner.removeprefix('the engine ')}: {error}")
            continue
        files = ", ".join(snapshot.user_files()).replace(MAIN, main)
        if files:
            lines.append(f"{'left out' if no_sources else 'packed'} the code of {owner}: {files}")
        if not (files and no_sources):
            snapshots[snapshot.hash] = snapshot
    models: dict[str, bytes] = {}
    for model, record in {model: each for each in records if (model := model_files.model_of(each))}.items():
        if with_models:
            models |= model_files.pack(record, store)
        lines.append(
            f"packed the model {model.name}, with its weights"
            if with_models
            else f"left out the model {model.name}, which a replay needs; --with-models packs it"
        )
        if sum(map(len, models.values())) > 0.95 * MAX_BUNDLE_BYTES:  # Records and code need room too.
            raise InputError(
                f"with {model.name} the bundle would pass the limit of {MAX_BUNDLE_BYTES >> 20} MiB; "
                "export fewer records, or send the models apart"
            )
    retracted = [retractions[each.id] for each in records if each.id in retractions]
    table = to_markdown(list(map(row, standing))) + retracted_section(retracted)
    annotations = annotations_of(store, records)
    write_whole(output, pack_bundle(store, records, snapshots, table, models, annotations))
    tags = [each for each in annotations if isinstance(each, Tag) and each.records]
    lines += [f"packed the tag {each.name}" + ", with its note" * bool(each.note) for each in tags]
    lines += [f"packed {counted(len(retracted), 'retracted record')}, marked as such"] * bool(retracted)
    print_lines([*dict.fromkeys(lines), f"wrote {output}, with {counted(len(records), 'record')}"])


def _is_export(path: Path) -> bool:
    """Says whether benchbook wrote the file. One that Google Benchmark wrote must not be overwritten."""
    with path.open("rb") as file:
        return b'"executable": "benchbook"' in file.read(4096)


def _write_gbench(output: Path, records: "list[Record]") -> None:
    from ..report.gbench import newest_of_each_cell, to_gbench
    from ..report.terminal import print_lines

    newest = newest_of_each_cell(records)
    for each in newest:
        if each.status != "ok":
            notify(f"leaving out {each.id}, {each.cell.title} on {each.cell.engine.name}: {each.status}")
    if not (timed := [each for each in newest if each.status == "ok"]):
        raise InputError("no cell's newest record has a time, so there is nothing to write")
    write_whole(output, to_gbench(newest))
    print_lines([f"wrote {output}, with the newest record of {counted(len(timed), 'cell')}"])
