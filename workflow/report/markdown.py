"""summary.md: the table for reading."""

import re
from functools import lru_cache
from math import floor, log10

from ...kernels.problems import Pass
from ..analysis.ranking import ranked_passes, standing_in
from ..analysis.rows import (
    family_and_setting,
    has_other_dtypes,
    is_disqualified,
    is_unchecked,
    statistics_in,
    timed_passes,
)
from ..analysis.tuning import Sweep, sweeps_in
from ..base.errors import counted, printable
from ..records.annotations import Retraction
from ..records.index import Row
from . import ratios, sweeps
from .marks import DISQUALIFIED, Legend
from .text import figure

_LABELS = {
    "ID": "id",
    "Type": "type",
    "Engine": "engine",
    "Version": "engine_version",
    "Workload": "workload",
    "Batch": "batch_size",
    "Sequence": "sequence_length",
    "Dtype": "dtype",
    "Batches": "num_batches",
    "Threads": "threads",
}
_PLACE = {"Platform": "platform", "Machine": "machine", "CPU": "cpu", "GPGPU": "gpgpu", "OS": "os"}
_AUTHOR = {"User": "user", "Source": "source"}


def to_markdown(rows: list[Row]) -> bytes:
    """The table links to a folder records/ beside it, which both a results folder and a bundle have."""
    passes, ranked, legend = timed_passes(rows), ranked_passes(rows), Legend(rows)
    figures = [f"{name.upper()} (s)" for name in passes]
    figures += [*(f"{name.upper()} ratio" for name in ranked), "GFLOP/s", "GB/s"]
    needed = {"Sequence": any(row["sequence_length"] for row in rows), "Dtype": has_other_dtypes(rows)}
    labels, tunings = {head: key for head, key in _LABELS.items() if needed.get(head, True)}, sweeps_in(rows)
    heads = [*labels, *figures, *_PLACE, "Status", *_AUTHOR, "Raw file", "Replay"]
    table = [heads, ["---"] * len(heads)]
    for row in rows:
        before, place, author = (
            [_escape(row[key]) for key in keys.values()] for keys in (labels, _PLACE, _AUTHOR)
        )
        figures = [_times(row, name) for name in passes]
        figures += [ratios.worded(standing_in(row, name)) for name in ranked]
        figures += [figure(row["gflops"]), figure(row["gbytes_per_s"])]
        status = ": ".join(filter(None, [row["status"], _escape(row["reason"])]))
        raw, replay = f"[json](records/{row['id']}.json)", f"`{row['replay']}`" if row["replay"] else ""
        table.append([*before, *figures, *place, f"{status} {legend.of(row)}".strip(), *author, raw, replay])
    lines = ["# Results", "", "Times are seconds per batch, as min (mean ± std) over repetitions.", ""]
    if any(map(is_unchecked, rows)):
        lines += ["An unchecked time is another tool's, or its outputs could not be checked.", ""]
    if ranked:
        lines += ["A ratio is the time over the fastest engine's, with its 95% interval.", ""]
    for basis, text in ratios.doubts(rows, ranked, (each.lead for each in tunings)).items():
        lines += [f"*{ratios.WORDS[basis].capitalize()}:* {text}", ""]
    if any(map(is_disqualified, rows)):
        lines += [DISQUALIFIED, ""]
    lines += map(_line, table)
    if tunings:
        lines += ["", "## Best settings", "", sweeps.LEAD, "", *map(_line, _best_settings(tunings))]
    if legend.marks:
        entries = (f"- ({mark}) {_escape(text)}" for text, mark in legend.marks.items())
        lines += ["", "## Warnings", "", *entries, "", "`benchbook show ID` gives a row's own figures."]
    return "\n".join([*lines, ""]).encode()


def retracted_section(retractions: list[Retraction]) -> bytes:
    """Lists the records that a bundle holds, but that its table leaves out."""
    items = [f"- {_escape(str(each))} ([json](records/{each.record}.json))" for each in retractions]
    return "\n".join(["", "## Retracted", "", *items, ""]).encode() if items else b""


def _line(cells: list[str]) -> str:
    return "| " + " | ".join(cells) + " |"


def _best_settings(tunings: list[Sweep]) -> list[list[str]]:
    heads = ["Workload", "Engine", "Best", "Runner-up", "Lead", "Finding", "Cannot be told from the best"]
    table = [heads, ["---"] * len(heads)]
    for title, sweep in zip(sweeps.titles(tunings), tunings, strict=True):
        names = title, *family_and_setting(sweep.best), sweeps.setting_of(sweep.others[0])
        level = _escape("; ".join(map(sweeps.setting_of, sweep.level)))
        table.append([*map(_escape, names), ratios.worded(sweep.lead), sweeps.finding(sweep), level])
    return table


def _times(row: Row, name: Pass) -> str:
    if not (found := statistics_in(row, name)):
        return ""
    places, count = max(0, 2 - floor(log10(min(found.known.values())))), row["repetitions"]
    if count == 1 and found.mean:
        parts = [f"{found.mean:.{places}f}"]
    elif found.min and found.mean and found.std is not None:
        parts = [f"{found.min:.{places}f} ({found.mean:.{places}f} ± {found.std:.{places}f})"]
    else:  # An import has other statistics, so each is named.
        parts = [f"{kind} {value:.{places}f}" for kind, value in reversed(found.known.items())]
        parts += [f"std {found.std:.{places}f}"] if found.std is not None else []
    parts += [counted(count, "repetition")] if count else []
    return ", ".join(parts + ["unchecked"] * is_unchecked(row) + ["disqualified"] * is_disqualified(row))


@lru_cache(maxsize=1024, typed=True)  # Most cells of a long table repeat.
def _escape(value: object) -> str:
    text = "" if value is None else " ".join(printable(str(value)).split())
    return re.sub(r"([\\`*\[\]<>|&~$]|(?<!\w)_|_(?!\w))", r"\\\1", text)
