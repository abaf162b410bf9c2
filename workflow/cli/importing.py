"""benchbook import"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ..base.errors import InputError, notify
from .options import AsJson, print_json

if TYPE_CHECKING:
    from ..exchange.importing import Reading
    from ..exchange.misreadings import Misreading
    from ..records.schema import Record

_ROWS_SHOWN = 50
_LINES_SHOWN = 100


def _hint(what: str, metavar: str | None = None) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(
        metavar=metavar, help=what, rich_help_panel="For what another tool's file does not say"
    )
    return option


def import_files(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Bundles, raw records, or other tools' results.")
    ],
    machine: Annotated[str | None, _hint("The machine that it ran on.", "NAME")] = None,
    engine: Annotated[str | None, _hint("The code that ran.", "NAME")] = None,
    device: Annotated[Literal["cpu", "cuda"] | None, _hint("What it ran on.")] = None,
    batch_size: Annotated[int | None, _hint("The batch size of a layer or network.", "N")] = None,
    date: Annotated[str | None, _hint("When it ran, such as 2024-03-01T14:30+01:00.", "DATE")] = None,
    commit: Annotated[str | None, _hint("Your project's commit.", "COMMIT")] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Refuse a file that has a result that cannot be read.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Add other people's records, or other tools' results, to the store. No code is run."""
    from ..analysis.rows import row
    from ..exchange.bundle import Bundle
    from ..exchange.importing import Importer, read_file
    from ..exchange.readers.reading import Hints
    from ..records.store import Store
    from ..report.terminal import print_lines, print_rows

    hints, assumed = Hints.parse(machine, engine, device, batch_size, date, commit)
    for text in assumed:
        notify(f"--date: assuming that {text}")
    store, reports, refused = Store(), [], False
    importer = Importer(store)
    for path in files:
        report: dict[str, object] = {"file": str(path)}
        news: list[str] = []
        try:
            found = read_file(path, hints)
            if isinstance(found, Bundle):
                records = sorted(found.records.values(), key=lambda record: record.order)
                news = list(map(str, found.news_for(store)))
                added = importer.merge(found)
                if hints != Hints():
                    notify(f"{path}: a record is never changed, so the flags do not apply to it")
            else:
                report |= _report_reading(path, found, strict)
                records, added = importer.add(found.records, found.hashes)
                report |= _report_misreadings(path, importer.retract_misreadings(found, records))
        except InputError as error:
            notify(f"error: {error}")
            reports.append(report | {"error": str(error)})
            refused = True
            continue
        if as_json:
            reports.append(report | {"new": added, "annotations": news, "records": list(map(row, records))})
            continue
        print_lines([f"{path}: {added} new, {len(records) - added} already here", *news[:_LINES_SHOWN]])
        retracted = store.retractions(lambda _: None)
        records = [each for each in records if each.id not in retracted]
        if added and 0 < len(records) <= _ROWS_SHOWN:
            print_rows(list(map(row, records)))
        if added:
            print_lines(_problems(records))
    if as_json:
        print_json(reports)
    if refused:
        raise typer.Exit(InputError.exit_status)


def _report_reading(path: Path, reading: "Reading", strict: bool) -> dict[str, object]:
    """Prints what could not be read and what was assumed, and returns the same for --json."""
    faults = [f"{each.place}: {each.cause}" for each in reading.unreadable]
    for text in faults[:_LINES_SHOWN]:
        notify(f"{path}, {text}")
    if len(faults) > _LINES_SHOWN:
        notify(f"{path}: {len(faults) - _LINES_SHOWN} more cannot be read")
    if not reading.records:
        raise InputError(f"{path}: " + "; ".join(["it has no result that can be read", *reading.notes]))
    if faults and strict:
        raise InputError(f"{path}: {len(faults)} of its results cannot be read, so --strict refuses it")
    for text in (*reading.notes, *(f"assuming that {each}" for each in reading.assumptions)):
        notify(f"{path}: {text}")
    return {"unreadable": faults, "notes": reading.notes, "assumptions": reading.assumptions}


def _report_misreadings(path: Path, found: "list[Misreading]") -> dict[str, object]:
    """Prints the earlier records that were retracted, and those in doubt. Returns the same for --json."""
    # Those in doubt need the user, so they come first.
    found = sorted(found, key=lambda each: not each.doubt)
    for each in found[:_LINES_SHOWN]:
        old = f"{each.record.id} ({each.record.cell.title})"
        if each.doubt:
            notify(f"{path}: {old} may be the same run as {each.right[0].id}, and is left: {each.doubt}")
        else:
            notify(f"{path}: retracted {old}: {each.why}")
    if len(found) > _LINES_SHOWN:
        notify(f"{path}: {len(found) - _LINES_SHOWN} more are retracted or in doubt; --json lists them")
    if found and found[0].doubt:
        notify(f"{path}: `benchbook retract ID --why TEXT` hides a record that is wrong")
    return {
        "retracted": [each.record.id for each in found if not each.doubt],
        "doubtful": [{"id": each.record.id, "why": each.doubt} for each in found if each.doubt],
    }


def _problems(records: "list[Record]") -> list[str]:
    """Lists each kind of failure and warning once, with the figures of the first record that has it."""
    kinds: dict[str, list[str]] = {}
    for record in (each for each in records if each.imported):
        failure = f"{record.status}: {record.reason}"
        for kind, text in (
            [(failure, failure)] if record.reason else [(w.kind, str(w)) for w in record.warnings]
        ):
            kinds.setdefault(kind, []).append(f"{record.id} {record.cell.title}: {text}")
    return [first + (f" ({len(more)} more like it)" if more else "") for first, *more in kinds.values()]
