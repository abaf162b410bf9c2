"""Comparisons as text and as JSON."""

from collections.abc import Sequence
from typing import Any

from ...kernels.problems import Pass
from ..analysis.comparison import Comparison, compared_by, differences, other_types, outputs_agree
from ..analysis.statistics import Statistic, statistics_of
from ..analysis.suites import mean_of, overall
from ..analysis.verdict import Judgement, worst
from ..base.errors import wrapped
from ..records.schema import Record
from ..records.work import title_of, work_of
from .terminal import print_lines, print_table
from .text import times

_OUTPUTS = {True: "The outputs agree.", False: "The outputs differ.", None: "The outputs cannot be compared."}
_HOLDS = {
    "same": "so it holds here",
    "slower": "so it is not reached here",
    "faster": "so it is beaten here",
    "inconclusive": "but two separate runs cannot tell here whether it holds",
}


def to_json(comparisons: Sequence[Comparison]) -> dict[str, Any]:
    cells = [
        {
            "id": each.old.id,
            "pass": name,
            **cell_fields(each.new),
            **_fields(judgement),
            "checked": not (each.old.unchecked or each.new.unchecked),
            "new_id": each.new.id or None,
            "outputs_agree": outputs_agree(each.old, each.new),
            "differences": differences_in(each),
            "moved_layers": each.moved(name),
            "turns": each.turns,
            "stored": _fields(each.stored[name]),
            "notes": notes_on(each),
        }
        for each in comparisons
        for name, judgement in each.judgements.items()
    ]
    stored = worst(each.stored[name].verdict for each in comparisons for name in each.judgements)
    mean = mean_of(comparisons)
    return {
        "verdict": overall(comparisons),
        "stored": stored,
        "geometric_mean": mean and mean._asdict(),
        "cells": cells,
    }


def cell_fields(record: Record) -> dict[str, Any]:
    cell = record.cell
    sizes = {"batch_size": cell.batch_size, "sequence_length": cell.sequence_length, "dtype": record.dtype}
    where = {"engine": cell.engine.name, "platform": cell.platform, "threads": cell.threads}
    return {"workload": cell.workload, **sizes, **where}


def _fields(each: Judgement) -> dict[str, Any]:
    return {"verdict": each.verdict, "ratio": each.ratio, "interval": each.interval, "reason": each.reason}


def differences_in(comparison: Comparison) -> list[str]:
    """A pair takes as many samples as suit it, on both sides."""
    return differences(comparison.old, comparison.new, ["num_batches"] if comparison.against_stored else [])


def notes_on(comparison: Comparison) -> list[str]:
    notes = list(comparison.notes)
    types = other_types(comparison.old, comparison.new)
    if types and all(each.reason != types for each in comparison.judgements.values()):
        notes.append(f"Also, {types}.")
    if comparison.turns == "process":
        on_gpu = "cuda" in (comparison.baseline.cell.engine.device, comparison.new.cell.engine.device)
        cause = "a GPU is given to one worker at a time" if on_gpu else "both do not fit in memory at once"
        notes.append(f"The two sides took turns by process, not sample by sample, since {cause}.")
    return notes


def print_comparison(comparison: Comparison) -> None:
    old, new = comparison.old, comparison.new
    title = title_of(old)
    if other_types(old, new):
        first, second = work_of(old).dtype, work_of(new).dtype
        title = f"{title.removesuffix(f', {first}')}, {first} -> {second}"
    print_lines([f"{old.id} -> {new.id or 'not run'}: {title}, {new.cell.engine.name}", ""])
    baseline, rows = comparison.baseline, []
    for name, each in comparison.judgements.items():
        kind = compared_by(baseline, new, name)
        before, after = time_of(baseline, name, kind), time_of(new, name, kind)
        ratio = each.ratio and f"{each.ratio:.3f}"
        rows.append([name, before, after, ratio, interval_text(each.interval), each.verdict])
    heads = ["pass", "old" if baseline is old else "old, here", "new", "ratio", "interval", "verdict"]
    print_table(heads, rows, heads[1:-1])
    reasons = dict.fromkeys(
        f"{each.verdict}: {each.reason}" for each in comparison.judgements.values() if each.reason
    )
    marks = dict.fromkeys(
        f"{each.id} is unchecked: {each.unchecked}" for each in (old, new) if each.unchecked
    )
    lines = [
        "",
        *marks,
        *reasons,
        *notes_on(comparison),
        *_on_stored(comparison),
        _OUTPUTS[outputs_agree(old, new)],
    ]
    for name in comparison.judgements:
        if moved := comparison.moved(name):
            layers = ", ".join(f"{layer} ×{ratio:.2f}" for layer, ratio in moved.items())
            lines.append(f"Layers that moved in {name}: {layers}")
    if found := differences_in(comparison):
        lines += ["Differences:", *(f"  {each}" for each in found)]
    elif old.imported:
        lines.append("Nothing that is known differs.")
    else:
        lines.append("Code, libraries and machine match.")
    print_lines([*lines, ""])


def interval_text(interval: tuple[float, float] | None) -> str:
    return " to ".join(f"{end:.3f}" if end < 10 else f"{end:.3g}" for end in interval or ())


def _on_stored(comparison: Comparison) -> list[str]:
    """Says whether the recorded time holds here, if the verdict is on something else."""
    lines = []
    for name, each in (comparison.against_stored or {}).items():
        if each.ratio and each.verdict != "other-machine" and not other_types(comparison.old, comparison.new):
            stored = time_of(comparison.old, name, compared_by(comparison.old, comparison.new, name))
            finding = f"today's is {each.ratio:.2f} times that, {_HOLDS[each.verdict]}"
            lines.append(wrapped(f"The stored time of {name} is {stored}; {finding}."))
    return lines


def time_of(record: Record, name: Pass, kind: Statistic | None) -> str | None:
    found = statistics_of(record, name)
    return times(found, kind) + " (unchecked)" * bool(record.unchecked) if found else None
