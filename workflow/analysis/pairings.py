"""Finds the paired runs in a store, so that a later question about the same code needs no new measurement.

A paired replay, comparison or step of a bisection stores a record for each side. The machine's lock keeps all
other timing apart, so two replays from one machine whose repetitions overlap in time are such a pair.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

from ...kernels.problems import Pass
from ..records.caveats import DISQUALIFYING, Kind
from ..records.schema import Record, Turn
from ..records.work import work_of
from .pairs import Pair, ratio_of, turns_of
from .stopping import PAIRED_LOOKS
from .verdict import Judgement, Rule, judge_pairs

_SPOILING = {*DISQUALIFYING, Kind.UNHASHED_CODE}


@dataclass(frozen=True)
class Pairing:
    """The two records of one paired run."""

    old: Record
    new: Record

    @property
    def turns(self) -> Turn:
        return turns_of(self._pairs)

    def judge(self, name: Pass, rule: Rule) -> Judgement:
        """The run stopped when its data looked clear, so the error rate is shared as it was then."""
        return judge_pairs([ratio_of(pair, name) for pair in self._pairs], rule.shared_by(len(PAIRED_LOOKS)))

    @property
    def _pairs(self) -> list[Pair]:
        return [
            (old, new, "sample" if old.started < new.finished and new.started < old.finished else "process")
            for old, new in zip(self.old.repetitions, self.new.repetitions, strict=True)
        ]


class Pairings:
    def __init__(self, records: Iterable[Record]) -> None:
        replays = defaultdict(list)
        for record in records:
            if record.replay_of and record.repetitions:
                replays[record.origin, record.fingerprint, work_of(record)].append(record)
        self._found: dict[object, dict[object, Pairing]] = defaultdict(dict)
        for group in replays.values():  # A later run of the same two sides replaces an earlier one.
            for one, other in pairwise(sorted(group, key=lambda each: each.repetitions[0].started)):
                if _took_turns(one, other) and _are_sound(one, other):
                    self._found[_side(one)][_side(other)] = Pairing(one, other)
                    self._found[_side(other)][_side(one)] = Pairing(other, one)

    def __bool__(self) -> bool:
        return bool(self._found)

    def has(self, record: Record) -> bool:
        """Says whether the record's code has run in any pair."""
        return _side(record) in self._found

    def of(self, old: Record, new: Record) -> Pairing | None:
        """Returns the newest paired run that differs from these two records only in when it ran."""
        before, after = _side(old), _side(new)
        return self._found.get(before, {}).get(after) if before != after else None


def _took_turns(first: Record, second: Record) -> bool:
    is_interleaved = second.repetitions[0].started < first.repetitions[-1].finished
    return is_interleaved and len(first.repetitions) == len(second.repetitions)


def _are_sound(one: Record, other: Record) -> bool:
    is_spoilt = any(each.kind in _SPOILING for each in (*one.warnings, *other.warnings))
    return not is_spoilt and one.fallback == other.fallback


def _side(record: Record) -> object:
    """Identifies all that bears on a record's speed, leaving out how many samples were taken."""
    cell, settings = record.cell, record.settings
    if not settings:
        return record.id
    how = settings.cpus, settings.cold_cache, tuple(sorted(settings.environment.items()))
    code = cell.engine.code_hash, tuple(sorted(cell.engine.libraries.items())), record.software.python
    return record.origin, record.fingerprint, cell.gpu, cell.point, code, how
