"""Counts the benchmarks in Google Benchmark's JSON without parsing it."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from .groups import AGGREGATES, FITS
from .parsing import LIST

_LIST = re.compile(LIST)
_TOKEN = re.compile(rf'\{{(?:[^{{}}"]++|"(?:[^"\\\n]++|\\.)*+")*+(?:\}}|(?P<is_cut>\Z))|\]|{LIST}')
_NAME = re.compile(r'"name"\s{0,9}:\s{0,9}"((?:[^"\\]++|\\.)*+)"')
_FIRST_REPETITION = re.compile(r'"repetition_index"\s{0,9}:\s{0,9}0\s{0,99}[,}]')
_MAY_BE_POOLED = re.compile(r'"(?:repetition|family_index|error_occurred)')
_LONGEST_ENTRY = 100_000


class _List:
    """The benchmarks of one list. Each has a name, and at most one first repetition."""

    def __init__(self) -> None:
        self._names: set[int] = set()
        self._summarised: set[int] = set()
        self._first_repetitions = 0
        self._unnumbered = Counter[int]()  # the runs of each name that nothing marks as repetitions

    def __len__(self) -> int:
        return max(len(self._names), self._first_repetitions)

    def final(self) -> int:
        """Counts at the list's end, when it is known which unnumbered runs no aggregates follow."""
        alone = sum(runs for name, runs in self._unnumbered.items() if name not in self._summarised)
        return max(len(self), alone + len(self._summarised))

    def add(self, entry: str) -> None:
        if not (match := _NAME.search(entry)):
            return
        name = match[1]
        base, _, last = name.rpartition("_")
        may_be_aggregate = last in AGGREGATES or last in FITS or hash(base) in self._summarised
        if '"aggregate"' in entry or (may_be_aggregate and '"iteration"' not in entry):
            self._unnumbered.pop(hash(base), None)
            if last == "mean":
                self._names.add(hash(base))
                self._summarised.add(hash(base))
        else:
            self._names.add(hash(name))
            self._first_repetitions += bool(_FIRST_REPETITION.search(entry))
            if '"iterations"' in entry and not _MAY_BE_POOLED.search(entry):
                self._unnumbered[hash(name)] += 1


def tally(blocks: Iterable[str]) -> Iterator[int]:
    """Yields, after each block, how many benchmarks the text surely holds so far."""
    earlier, current, is_open, rest = 0, _List(), False, ""
    for block in blocks:
        text, at, rest = f"{rest}\n{block}" if rest else block, 0, ""
        while token := (_TOKEN if is_open else _LIST).search(text, at):
            at = token.end()
            if token.lastgroup == "is_cut":  # The entry goes on in the next block.
                rest = token[0] if len(token[0]) <= _LONGEST_ENTRY else ""
            elif token[0].startswith("{"):
                current.add(token[0])
            else:
                earlier, current, is_open = earlier + current.final(), _List(), token[0] != "]"
        yield earlier + len(current)
