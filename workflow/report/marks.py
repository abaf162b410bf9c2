"""Warnings as short marks in a table, with one legend."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import count, product
from string import ascii_lowercase

from ..analysis.rows import warnings_in
from ..records.caveats import DISQUALIFYING, Kind
from ..records.index import Row

# The legend has one entry for each of these kinds, whose texts differ only by a figure that `benchbook show`
# gives. A warning of any other kind is quoted in full.
_MEANINGS: dict[str, str] = {
    Kind.HIGH_SPREAD: "the repetitions disagree, so the mean is uncertain; raise repetitions",
    Kind.CHANGING_PACE: "the machine's speed changed between repetitions; run with --again when it is quiet",
    Kind.FALLBACK: "its usual way missed the error limits, so it ran in another; see `benchbook show ID`",
    Kind.DRIFT: "the times were still rising or falling; raise num_batches",
    Kind.BUSY_MACHINE: "other processes took CPUs from the timing; stop them and run with --again",
    Kind.THROTTLED_GPU: "power or heat held its clock down; let it cool, or lock its clocks",
    Kind.EXTRA_THREADS: "the engine used more CPUs than the row says; have it obey OMP_NUM_THREADS",
    Kind.SUSPECT_MINIMUM: "it is far below the median, as unsynchronised launches are; go by the median",
    Kind.THROUGHPUT_DISAGREES: "the source states a rate that its shape and time do not give; go by the time",
    Kind.IMPLAUSIBLE: "it is far beyond the machine's peak; check that the work is in the timed call",
}
DISQUALIFIED = f"A time with the warning {' or '.join(sorted(DISQUALIFYING))} is disqualified from ranking."


class Legend:
    """Marks are letters, given in the order in which the warnings first appear."""

    def __init__(self, rows: Iterable[Row]) -> None:
        texts = dict.fromkeys(text for row in rows for text in _texts(row))
        self.marks = dict(zip(texts, _letters(), strict=False))  # maps a warning's text to its mark

    def of(self, row: Row) -> str:
        """Returns the row's marks, such as `(a, c)`, or an empty string."""
        marks = sorted(self.marks[text] for text in _texts(row))
        return f"({', '.join(marks)})" if marks else ""


def _texts(row: Row) -> list[str]:
    return [str(replace(each, detail=_MEANINGS.get(each.kind, each.detail))) for each in warnings_in(row)]


def _letters() -> Iterator[str]:
    return ("".join(letters) for size in count(1) for letters in product(ascii_lowercase, repeat=size))
