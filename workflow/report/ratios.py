"""Words the rows' ratios to the fastest, for the terminal and for Markdown."""

from collections.abc import Iterable, Sequence

from ...kernels.problems import Pass
from ..analysis.ranking import standing_in
from ..analysis.rivals import Basis, Standing
from ..records.index import Row
from .text import figure

MARKS: dict[Basis | None, str] = {"process": "*", "apart": "~"}
WORDS: dict[Basis | None, str] = {"process": "by process", "apart": "apart"}
_MEANINGS: dict[Basis, str] = {
    "process": "The two took turns by process, as one is on a GPU or they did not fit in memory together.",
    "apart": "The means of separate runs are compared, so drift may be in it; --again pairs them.",
}


def head_of(name: Pass) -> str:
    """Returns the terminal's heading for the ratios of a pass."""
    return f"{name} ×"


def marked(standing: Standing | None, with_interval: bool) -> str:
    """Formats a ratio for the terminal, such as `1.23~ (1.10-1.38)`. The fastest row has a bare 1."""
    if not standing:
        return ""
    if not standing.by:
        return "1"
    interval = f" ({figure(standing.low)}-{figure(standing.high)})" if with_interval and standing.low else ""
    return figure(standing.value) + MARKS.get(standing.by, "") + interval


def worded(standing: Standing | None) -> str:
    """Formats a ratio for Markdown, such as `1.23 (1.10 to 1.38), apart`."""
    if not standing:
        return ""
    if not standing.by:
        return "**fastest**"
    interval = f" ({figure(standing.low)} to {figure(standing.high)})" if standing.low else ""
    return ", ".join(filter(None, [figure(standing.value) + interval, WORDS.get(standing.by)]))


def doubts(rows: Sequence[Row], passes: Sequence[Pass], leads: Iterable[Standing] = ()) -> dict[Basis, str]:
    """Explains each way, other than by sample, in which a lead or a ratio of these passes was found."""
    used = {standing.by for each in rows for name in passes if (standing := standing_in(each, name))}
    used |= {each.by for each in leads}
    return {basis: text for basis, text in _MEANINGS.items() if basis in used}
