"""Puts the page together, and leaves out what would make it too large."""

import hashlib
import json
from base64 import b64encode
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ...analysis.rows import PASSES, is_disqualified
from ...analysis.statistics import statistics_of
from ...base.errors import counted, printable
from ...base.files import write_whole
from ...records.annotations import Tag
from ...records.schema import Record
from ...records.store import Store
from ...records.work import title_of
from ..text import span, times
from . import findings, libraries, tags
from .packing import pack, pack_records
from .reading import read_store
from .rows import Shown, current, in_reading_order, place, place_names, with_ratios

TITLE = "Benchmark results"
MOST_BYTES = 18_000_000  # As an attachment the page grows by a third, and mail commonly takes 25 MB.
MOST_ROWS = 20_000
_PREVIEW_ROWS = 200
_SPAN_BYTES = 32  # the room reserved for the position of one raw record
_WHAT_STAYS = "Each cell's newest record was kept first, then those with a tag, and then the most recent."
_HERE = Path(__file__).parent
_count = partial(counted, grouped=True)
# The scripts share one scope. While one loads, it may use only those before it.
_SCRIPTS = (
    *("text", "parts", "rows", "address", "search", "filters", "keyboard", "table", "labels", "charts"),
    *("engines", "settings", "scaling", "layers", "roofline", "history", "compare", "proxy", "record"),
    *("highlights", "main"),
)


def write_page(store: Store, output: Path, warn: Callable[[str], None], title: str = TITLE) -> str:
    """Writes the page, and returns a message that says what was written and what was left out."""
    damaged: list[str] = []
    retracted = store.retractions(damaged.append).keys() & store.names()
    records, every_tag = read_store(store, damaged.append, retracted), store.tags(damaged.append)
    page, left_out = _page(store, records, every_tag, printable(title), len(damaged), len(retracted))
    count = _count(len(records), "record")
    for line in damaged:
        warn(line)
    write_whole(output, page, durable=False)
    return "\n".join([f"wrote {output}: {count}, {len(page) / 1e6:.3g} MB", *left_out])


def _page(
    store: Store, records: list[Shown], every_tag: list[Tag], title: str, damaged: int, retracted: int
) -> tuple[bytes, list[str]]:
    left_out = []
    if retracted:
        left_out.append(f"{_count(retracted, 'retracted record')}. `benchbook show ID` still shows each.")
    if damaged:
        left_out.append(
            f"{_count(damaged, 'file')} in the store could not be read. `benchbook list` says why."
        )
    environment = Environment(
        loader=FileSystemLoader(_HERE), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    render = environment.get_template("page.html").render
    fields = {"title": title, "damaged": damaged, "retracted": retracted, "left_out": left_out}
    fields["style"] = _read("page.css")
    if not records:
        nothing: dict[str, object] = dict.fromkeys(["preview", "libraries", "script", "chunks"], ())
        return render(fields | nothing, about=["No records"], hashes=["'none'"], parts={}).encode(), left_out

    cells = current(each.record for each in records)
    by_id = {each.record.id: each.record for each in records}
    labels = tags.shown_tags(every_tag, by_id, left_out)
    tagged = {record_id for tag in labels.values() for record_id in tag.records}
    by_priority = sorted(records, key=lambda each: (each.record.id in cells, each.record.id in tagged))
    by_priority = by_priority[: -MOST_ROWS - 1 : -1]
    if len(by_priority) < len(records):
        left_out.append(
            f"{_count(len(records) - len(by_priority), 'record')} of {len(records):,}, rows and all. "
            f"{_WHAT_STAYS} `benchbook list` has the rest."
        )
    kept = sorted((each.record for each in by_priority), key=lambda record: record.order)
    names, rows = place_names(kept), in_reading_order(with_ratios(by_priority, cells))
    places = {key: index for index, key in enumerate(names)}
    data = {
        "rows": [
            own | {"place": places[place(record)], "current": record.id in cells} for record, _, own in rows
        ],
        "places": list(names.values()),
        "aliases": list({record.alias.lower(): record.id for record in kept if record.alias}.items()),
        "retracted": retracted,
        "tags": tags.described(labels, {each.record.id: index for index, each in enumerate(rows)}),
        "comparisons": tags.comparisons(labels, by_id, left_out),
        "rule": vars(tags.RULE),
        "histories": findings.histories(kept),
        "proxies": findings.proxies(kept, left_out),
    }
    charts, tables = libraries.charts(), libraries.tables()
    script = '"use strict";\n' + "\n".join(_read(f"scripts/{name}.js") for name in _SCRIPTS)
    parts = {
        "data": _pack_json(data),
        "tables": pack(tables.script.encode()),
        "charts": pack(charts.script.encode()),
    }
    newest = [each for each in rows if each.record.id in cells]
    fields |= {
        "about": _about(kept, len(names)),
        "cells": len(newest),
        "preview": [_preview(each, names[place(each.record)]) for each in newest[:_PREVIEW_ROWS]],
        "style": tables.style + _read("page.css"),
        "libraries": [charts, tables],
        "script": script,
        "hashes": [_hash(each) for each in (script, tables.script, charts.script)],
        "parts": parts,
    }

    room = MOST_BYTES - len(render(fields, chunks=()).encode()) - _SPAN_BYTES * len(kept)
    raw = pack_records(store, [each.record for each in by_priority], room)
    parts["spans"] = _pack_json(raw.spans)
    if missing := len(kept) - len(raw.spans):
        left_out.append(
            f"The samples, checks, layer times, log and file of {_count(missing, 'record')} of "
            f"{len(kept):,}, to keep the page under {MOST_BYTES / 1e6:g} MB. Their rows and statistics are "
            f"here. {_WHAT_STAYS} `benchbook show ID` has the rest."
        )
    return render(fields, chunks=raw.chunks).encode(), left_out


def _about(records: Sequence[Record], places: int) -> list[str]:
    days = sorted({f"{record.date:%Y-%m-%d}" for record in records if record.date})
    return [
        _count(len({record.cell.workload_id for record in records}), "workload"),
        _count(len({record.cell.engine.name for record in records}), "engine"),
        _count(places, "machine"),
        _count(len(records), "record"),
        *([span(days)] if days else []),
    ]


def _preview(shown: Shown, machine: str) -> dict[str, object]:
    """Returns a table row for a viewer that runs no scripts, such as a mail program's."""
    record = shown.record
    status = "unchecked" if record.unchecked else "checked" if record.checked else record.status
    mark = "†" * bool(record.unchecked)
    found = {name.upper(): statistics_of(record, name) for name in PASSES}
    return {
        "Workload": title_of(record)[:120],
        "Engine": record.cell.engine.name[:120],
        **{name: times(each) + mark if each else "" for name, each in found.items()},
        "Status": "disqualified" if is_disqualified(shown.row) else status,
        "Threads": record.cell.threads or "",
        "Machine": machine,
        "ID": record.id,
    }


def _read(name: str) -> str:
    return (_HERE / name).read_text(encoding="utf-8")


def _pack_json(value: object) -> str:
    return pack(json.dumps(value, separators=(",", ":"), allow_nan=False).encode())


def _hash(script: str) -> str:
    """Hashes a script for the page's security policy, which lets the browser run no other scripts."""
    return f"'sha256-{b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"
