"""Compares two sets of records, such as two tags, cell by cell."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import geometric_mean
from typing import NamedTuple

from ...kernels.problems import Pass
from ..records.caveats import DISQUALIFYING, Kind
from ..records.schema import Record
from ..records.work import work_of
from .comparison import Comparison, compare_stored, disqualify, is_same_machine, shared_passes
from .pairings import Pairings
from .rows import PASSES
from .verdict import Judgement, Rule, Verdict, worst

_BEYOND_NOISE = 2.0  # Even one repetition a side seldom differs by this factor on a noisy machine.
SAME_RECORD = "both sides are one record, since nothing that it depends on has changed"
_UNSEEN_EDIT = (
    "both sides are one record, whose hash misses some code; list that under `depends`, or use --again"
)


class Mean(NamedTuple):
    """The geometric mean of the cells' ratios."""

    ratio: float
    interval: tuple[float, float] | None
    cells: int


@dataclass(frozen=True)
class Matching:
    pairs: tuple[tuple[Record, Record], ...]
    only_old: tuple[Record, ...] = ()
    only_new: tuple[Record, ...] = ()

    def rule_for_each(self, rule: Rule) -> Rule:
        """Shares the error rate among all the passes that need a test."""
        tests = sum(len(shared_passes(old, new)) for old, new in self.pairs if not is_one_time(old, new))
        return rule.shared_by(max(tests, 1))


@dataclass(frozen=True)
class SuiteComparison:
    matching: Matching
    comparisons: tuple[Comparison, ...]

    @property
    def verdict(self) -> Verdict:
        """A new cell has nothing to be compared with, but a wrong answer in it must not pass."""
        if any(each.status == "failed" for each in self.matching.only_new):
            return "failed"
        return overall(self.comparisons) if self.comparisons else "inconclusive"

    @property
    def mean(self) -> Mean | None:
        return mean_of(self.comparisons)


def overall(comparisons: Iterable[Comparison]) -> Verdict:
    return worst(judgement.verdict for each in comparisons for judgement in each.judgements.values())


def mean_of(comparisons: Iterable[Comparison]) -> Mean | None:
    """Counts each cell once, by `fwbw` if it has that. A disqualified time counts in no mean.

    The cells share one error rate, so all their intervals hold together, and so does the mean of their ends.
    """
    judged = [
        next(each.judgements[name] for name in PASSES if name in each.judgements)
        for each in comparisons
        if not any(caveat.kind in DISQUALIFYING for caveat in (*each.baseline.warnings, *each.new.warnings))
    ]
    if not (ratios := [each.ratio for each in judged if each.ratio]):
        return None
    intervals = [each.interval for each in judged if each.interval]
    if len(intervals) < len(ratios):
        return Mean(geometric_mean(ratios), None, len(ratios))
    low, high = (geometric_mean(ends) for ends in zip(*intervals, strict=True))
    return Mean(geometric_mean(ratios), (low, high), len(ratios))


def match(old: Sequence[Record], new: Sequence[Record]) -> Matching:
    """Finds each cell's two records, whatever their code. A cell that the old side skipped is not its cell.

    Cells that are left over may still differ in their passes, and on two machines in platform and threads.
    """
    before, after = dict(enumerate(each for each in old if each.status != "skipped")), dict(enumerate(new))
    pairs: dict[int, tuple[Record, Record]] = {}
    for key in (_with_gpu, _point, _without_passes, _anywhere):
        olds, news = _unique(before, key), _unique(after, key)
        for one, other in ((olds[each], news[each]) for each in olds.keys() & news.keys()):
            pair = before[one], after[other]
            if shared_passes(*pair) and not (key is _anywhere and is_same_machine(*pair)):
                pairs[other] = before.pop(one), after.pop(other)
    only_new = (each for each in after.values() if each.status != "skipped")
    return Matching(tuple(pairs[at] for at in sorted(pairs)), tuple(before.values()), tuple(only_new))


def _with_gpu(record: Record) -> object:
    return record.cell.point, record.cell.gpu


def _point(record: Record) -> object:
    return record.cell.point


def _without_passes(record: Record) -> object:
    return _anywhere(record), record.cell.platform, record.cell.threads


def _anywhere(record: Record) -> object:
    return work_of(record), record.cell.engine.name


def _unique(records: dict[int, Record], key: Callable[[Record], object]) -> dict[object, int]:
    groups = defaultdict(list)
    for at, record in records.items():
        groups[key(record)].append(at)
    return {each: group[0] for each, group in groups.items() if len(group) == 1}


def is_one_time(old: Record, new: Record) -> bool:
    """Says whether both sides are the same record, with a time. There is then nothing to test."""
    return old.id == new.id and old.status == "ok"


def with_itself(record: Record) -> Comparison:
    found = Judgement("same", 1.0, (1.0, 1.0), SAME_RECORD)
    if any(each.kind == Kind.UNHASHED_CODE for each in record.warnings):
        found = Judgement("inconclusive", reason=_UNSEEN_EDIT)
    judgements = dict.fromkeys(record.cell.passes, found)
    return Comparison(record, record, disqualify(judgements, record, record), record)


def doubting_same(paired: Comparison, stored: Comparison) -> Comparison:
    """Pairing sees only the code. So `same` is withdrawn where the records' own times clearly changed."""

    def checked(name: Pass, found: Judgement) -> Judgement:
        own = stored.judgements.get(name)
        if not (own and own.ratio and found.verdict == "same"):
            return found
        if own.verdict not in ("slower", "faster") and 1 / _BEYOND_NOISE < own.ratio < _BEYOND_NOISE:
            return found
        reason = (
            f"the code is as fast as before, but the stored time went to {own.ratio:.2f} times; a setting, "
            "a file that `depends` lacks or the machine changed, and --stored judges that"
        )
        return replace(found, verdict="inconclusive", reason=reason)

    return replace(paired, judgements={name: checked(name, each) for name, each in paired.judgements.items()})


def judge_stored(matching: Matching, rule: Rule, pairings: Pairings) -> SuiteComparison:
    """Judges without measuring: by a paired run of the sides' code if there was one, or by their times."""
    rule = matching.rule_for_each(rule)

    def judge(old: Record, new: Record) -> Comparison:
        if is_one_time(old, new):
            return with_itself(old)
        stored = compare_stored(old, new, rule)
        if not (old.status == new.status == "ok" and (pairing := pairings.of(old, new))):
            return stored
        judgements = disqualify({name: pairing.judge(name, rule) for name in stored.judgements}, old, new)
        paired = Comparison(old, pairing.new, judgements, pairing.old, pairing.turns, stored.judgements)
        return doubting_same(paired, stored)

    return SuiteComparison(matching, tuple(judge(*pair) for pair in matching.pairs))
