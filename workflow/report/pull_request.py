"""Verdicts as GitHub's Markdown: what moved comes first, and the rest is folded away.

All text from users and their engines goes into code spans. Escaping would not do, since GitHub still turns
@names, #numbers, :emoji: and addresses in plain text into links and notifications.
"""

import re
from collections.abc import Mapping, Sequence
from math import log

from ..analysis.suites import SuiteComparison
from ..analysis.verdict import EXIT_STATUS
from ..base.errors import counted, printable
from . import suites
from .suites import Line


def to_markdown(
    suite: SuiteComparison, labels: tuple[str, str] | None = None, notes: Mapping[str, str] | None = None
) -> str:
    """`labels` names the two sides, and `notes` has what their tags say."""
    lines = suites.lines_of(suite.comparisons)
    sides = (
        f"{_text(labels[1])} against {_text(labels[0])}" if labels else "Today's code against the recorded"
    )
    mean = f" {suites.about_mean(suite.mean, len(suite.comparisons))}" if suite.mean else ""
    parts = [f"### Benchmarks: {suite.verdict}", f"{sides}: {suites.tally(lines, suite.matching)}.{mean}"]
    parts += [_list([f"{_text(label)}: {_text(note)}" for label, note in notes.items()])] if notes else []
    moved = sorted((each for each in lines if each.judgement.verdict != "same"), key=_worst_first)
    if moved:
        parts += [_table(moved), "A change is the new time over the old, so a positive one is slower."]
    if reasons := suites.remarks(moved):
        parts.append(_list([f"{_text(cells)}: {_text(text)}" for text, cells in reasons.items()]))
    if same := [each for each in lines if each.judgement.verdict == "same"]:
        about = [f"{_text(cells)}: {_text(text)}" for text, cells in suites.remarks(same).items()]
        parts.append(_folded(f"{len(same)} same", _table(same), _list(about)))
    if lone := suites.one_sided(suite.matching, labels or ("", "")):
        items = [f"Only in {_text(label)}: {_text(each)}" for label, cells in lone.items() for each in cells]
        parts.append(_folded(f"{counted(len(items), 'cell')} that only one side has", _list(items)))
    if differences := suites.differences(suite.comparisons):
        parts.append(_folded("What differs between the sides", _list(list(map(_text, differences)))))
    return "\n\n".join(parts)


def _worst_first(line: Line) -> tuple[int, float]:
    return -list(EXIT_STATUS).index(line.judgement.verdict), -abs(log(line.judgement.ratio or 1))


def _table(lines: Sequence[Line]) -> str:
    rows = [["Cell", "Pass", "Old", "New", "Change", "Interval", "Verdict", "From"]]
    rows.append(["---", "---", *["--:"] * 4, "---", "---"])
    for line in lines:
        each = line.judgement
        change = f"{each.ratio - 1:+.1%}" if each.ratio else ""
        interval = " to ".join(f"{end - 1:+.1%}" for end in line.interval or ())
        verdict = f"**{each.verdict}**" if each.verdict in ("slower", "faster", "failed") else each.verdict
        cell = _text(line.cell).replace("|", r"\|")  # A table is split into cells before code spans are read.
        rows.append([cell, line.name, line.old or "", line.new or "", change, interval, verdict, line.basis])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in rows)


def _list(items: Sequence[str]) -> str:
    return "\n".join(f"- {each}" for each in items)


def _folded(summary: str, *parts: str) -> str:
    return "\n\n".join([f"<details><summary>{summary}</summary>", *filter(None, parts), "</details>"])


def _text(text: str) -> str:
    """Makes a code span of one line, fenced by more backticks than the text has in a row."""
    text = " ".join(printable(text).split())
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if len(fence) > 1 or not text else f"`{text}`"
