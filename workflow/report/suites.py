"""A comparison of many cells, as text and as JSON: one line for each pass, and the rest said once."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ...kernels.problems import Pass, UserProblem
from ..analysis.comparison import Comparison, compared_by, outputs_agree
from ..analysis.suites import Matching, Mean, SuiteComparison, is_one_time
from ..analysis.verdict import EXIT_STATUS, Judgement
from ..base.errors import counted, wrapped
from ..records.schema import Record
from ..records.work import title_of
from . import verdicts
from .terminal import ID_SHOWN, print_lines, print_table

_DIFFERENCES_SHOWN = 12


class Line(NamedTuple):
    """One pass of one cell, worded."""

    cell: str
    name: Pass
    old: str | None
    new: str | None
    judgement: Judgement
    basis: str
    comparison: Comparison

    @property
    def interval(self) -> tuple[float, float] | None:
        return None if self.basis == "unchanged" else self.judgement.interval


def lines_of(comparisons: Sequence[Comparison]) -> list[Line]:
    lines = []
    for title, each in zip(titles([each.new for each in comparisons]), comparisons, strict=True):
        basis = "paired" if each.turns else "unchanged" if is_one_time(each.old, each.new) else "stored"
        for name, judgement in each.judgements.items():
            kind = compared_by(each.baseline, each.new, name)
            old, new = (verdicts.time_of(side, name, kind) for side in (each.baseline, each.new))
            lines.append(Line(title, name, old, new, judgement, basis, each))
    return lines


def titles(records: Sequence[Record], whole: bool = False) -> list[str]:
    """Names each record's cell. Threads and platform are left out if all share them, unless `whole`."""
    by_threads = whole or len({each.cell.threads for each in records}) > 1
    by_platform = whole or len({each.cell.platform for each in records}) > 1

    def title(record: Record) -> str:
        cell = record.cell
        where = [cell.threads_text] * by_threads + [cell.platform] * by_platform
        return ", ".join(filter(None, [title_of(record), cell.engine.name, *where]))

    return list(map(title, records))


def tally(lines: Sequence[Line], matching: Matching) -> str:
    """Counts the verdicts, worst first, as in "2 slower, 10 same", and then the cells that got none."""
    counts = Counter(each.judgement.verdict for each in lines)
    text = ", ".join(f"{counts[verdict]} {verdict}" for verdict in reversed(EXIT_STATUS) if counts[verdict])
    if lone := len(matching.only_old) + len(matching.only_new):
        text += f"; not compared, since only one side has them: {counted(lone, 'cell')}"
    failed = sum(each.status == "failed" for each in matching.only_new)
    return text + f", of which {failed} failed on the new side" * bool(failed)


def about_mean(mean: Mean, cells: int) -> str:
    over = counted(cells, "cell") if mean.cells == cells else f"{mean.cells} of {cells} cells"
    interval = f" ({verdicts.interval_text(mean.interval)})" if mean.interval else ""
    return f"The geometric mean of the ratios over {over} is {mean.ratio:.3f}{interval}."


def remarks(lines: Sequence[Line]) -> dict[str, str]:
    """Maps each reason, note and doubt to the cells that it is about."""
    cells: dict[str, dict[str, None]] = {}
    for line in lines:
        each, judgement = line.comparison, line.judgement
        moved = ", ".join(f"{layer} ×{ratio:.2f}" for layer, ratio in each.moved(line.name).items())
        texts = [
            judgement.reason and f"{judgement.verdict}: {judgement.reason}",
            *(f"unchecked: {side.unchecked}" for side in (each.old, each.new) if side.unchecked),
            *verdicts.notes_on(each),
            "The outputs differ." if outputs_agree(each.old, each.new) is False else None,
            moved and f"Layers that moved in {line.name}: {moved}",
        ]
        for text in filter(None, texts):
            cells.setdefault(text, {})[line.cell] = None
    return {text: _some(list(names)) for text, names in cells.items()}


def differences(comparisons: Iterable[Comparison]) -> list[str]:
    """Lists what differs between the sides, the most widespread first."""
    counts = Counter(text for each in comparisons for text in verdicts.differences_in(each))
    listed = [f"{text} ({counted(count, 'cell')})" for text, count in counts.most_common(_DIFFERENCES_SHOWN)]
    return listed + [f"and {len(counts) - len(listed)} more, which --json lists"] * (
        len(counts) > len(listed)
    )


def one_sided(matching: Matching, labels: tuple[str, str]) -> dict[str, list[str]]:
    """Maps a heading to the cells that only one side has. An edited workload file is another workload."""
    sides = matching.only_old, matching.only_new
    versions = [_versions(side) for side in sides]
    found: dict[str, list[str]] = {}
    for label, side, others in zip(labels, sides, reversed(versions), strict=True):
        for title, each in zip(titles(side, whole=True), side, strict=True):
            problem = each.cell.problem
            is_edited = (
                isinstance(problem, UserProblem) and others.get(problem.file, problem.code) != problem.code
            )
            remark = (
                f", failed: {each.reason}" * (each.status == "failed")
                + ", whose workload file was edited" * is_edited
            )
            found.setdefault(label, []).append(f"{title} ({each.id[:ID_SHOWN]}){remark}")
    return found


def _versions(records: Iterable[Record]) -> dict[str, str]:
    problems = (each.cell.problem for each in records)
    return {each.file: each.code for each in problems if isinstance(each, UserProblem)}


def _some(cells: list[str]) -> str:
    return "; ".join(cells) if len(cells) <= 2 else f"{cells[0]}, and {len(cells) - 1} more cells"


def to_json(suite: SuiteComparison) -> dict[str, Any]:
    sides = {"only_old": suite.matching.only_old, "only_new": suite.matching.only_new}
    listed = {
        key: [{"id": each.id, "status": each.status, **verdicts.cell_fields(each)} for each in side]
        for key, side in sides.items()
    }
    return verdicts.to_json(suite.comparisons) | listed | {"verdict": suite.verdict}


def print_suite(suite: SuiteComparison, labels: tuple[str, str]) -> None:
    lines = lines_of(suite.comparisons)
    heads = ["cell", "pass", "old", "new", "ratio", "interval", "verdict", "from"]
    rows = (
        [
            *line[:4],
            each.ratio and f"{each.ratio:.3f}",
            verdicts.interval_text(line.interval),
            each.verdict,
            line.basis,
        ]
        for line, each in ((line, line.judgement) for line in lines)
    )
    print_table(heads, rows, heads[2:6])
    texts = ["", *(wrapped(f"{cells}: {text}") for text, cells in remarks(lines).items())]
    for label, cells in one_sided(suite.matching, labels).items():
        texts += [f"Only in {label}:", *(f"  {each}" for each in cells)]
    if found := differences(suite.comparisons):
        texts += ["Differences:", *(f"  {each}" for each in found)]
    texts += [about_mean(suite.mean, len(suite.comparisons))] if suite.mean else []
    print_lines([*texts, f"{tally(lines, suite.matching)}."])
