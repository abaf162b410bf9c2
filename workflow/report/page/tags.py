"""Tags, and the verdicts between pairs of them, in the form that the page's scripts read."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

from ....kernels.problems import Pass
from ...analysis.comparison import Comparison, compared_by
from ...analysis.pairings import Pairings
from ...analysis.statistics import Statistic, statistics_of
from ...analysis.suites import SuiteComparison, judge_stored, match
from ...analysis.verdict import Rule
from ...base.errors import counted
from ...records.annotations import Tag, labelled
from ...records.schema import Record
from .rows import known, rounded

MOST_TAGS = 200
NEWEST_TAGS = 8  # Each of these is compared with each other. An older tag is compared only with the newest.
MOST_JUDGED = 20_000  # This caps the records of all pairs together, which take about 0.15 ms each to judge.
RULE = Rule()


def shown_tags(tags: Sequence[Tag], records: Mapping[str, Record], left_out: list[str]) -> dict[str, Tag]:
    """Maps labels to the tags that the page shows, oldest first."""
    usable = [(label, tag) for label, tag in labelled(tags).items() if any(i in records for i in tag.records)]
    if empty := len(tags) - len(usable):
        left_out.append(f"{counted(empty, 'tag')} whose records are all retracted or missing.")
    if len(usable) > MOST_TAGS:
        left_out.append(
            f"The oldest {len(usable) - MOST_TAGS:,} of {len(usable):,} tags. "
            "`benchbook list --tag NAME` takes any tag."
        )
    return dict(usable[-MOST_TAGS:])


def described(tags: Mapping[str, Tag], positions: Mapping[str, int]) -> list[dict[str, Any]]:
    """Describes each tag. It names its records by their positions among the page's rows."""

    def describe(label: str, tag: Tag) -> dict[str, Any]:
        rows = sorted({positions[each] for each in tag.records if each in positions})
        about = {"user": tag.user, "date": tag.date.isoformat(), "absent": len(set(tag.records)) - len(rows)}
        return known(about) | {"label": label, "quoted": shlex.quote(label), "note": tag.note, "rows": rows}

    return [describe(*each) for each in tags.items()]


def comparisons(
    tags: Mapping[str, Tag], records: Mapping[str, Record], left_out: list[str]
) -> list[dict[str, Any]]:
    """Judges as many ordered pairs of tags as the budget allows, and always the newest pair."""
    if len(tags) < 2:
        return []
    members = {
        label: [records[each] for each in dict.fromkeys(tag.records) if each in records]
        for label, tag in tags.items()
    }
    pairings, room = Pairings(records.values()), MOST_JUDGED
    found: list[dict[str, Any]] = []
    for old, new in _likeliest_first(list(tags)):
        cost = len(members[old]) + len(members[new])
        if cost <= room or not found:
            room -= cost
            suite = judge_stored(match(members[old], members[new]), RULE, pairings)
            found.append({"old": old, "new": new} | _suite_fields(suite))
    if len(found) < (every := len(tags) * (len(tags) - 1)):
        left_out.append(
            f"The verdicts for {every - len(found):,} of the {every:,} ordered pairs of tags. "
            "The newest tags were compared first. `benchbook compare A B` takes any pair."
        )
    return found


def _likeliest_first(labels: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Takes labels oldest first, and yields pairs of an old and a new side."""
    latest = labels[::-1]
    forward = [(old, new) for new, old in combinations(latest[:NEWEST_TAGS], 2)]
    yield from forward
    yield from ((old, latest[0]) for old in latest[NEWEST_TAGS:])
    yield from ((new, old) for old, new in forward)


def _suite_fields(suite: SuiteComparison) -> dict[str, Any]:
    mean, matching = suite.mean, suite.matching
    return {
        "verdict": suite.verdict,
        "mean": mean and known(mean._asdict() | {"interval": _ends(mean.interval)}),
        "verdicts": [
            {"old": old.id, "new": new.id} | _verdict_fields(comparison, name)
            for (old, new), comparison in zip(matching.pairs, suite.comparisons, strict=True)
            for name in comparison.judgements
        ],
        "only_old": [record.id for record in matching.only_old],
        "only_new": [record.id for record in matching.only_new],
    }


def _verdict_fields(comparison: Comparison, name: Pass) -> dict[str, Any]:
    """The times are those that were judged, so after a paired run they are not the tagged records' own."""
    judgement, sides = comparison.judgements[name], (comparison.baseline, comparison.new)
    statistic = compared_by(*sides, name)
    fields = {
        "pass": name,
        "verdict": judgement.verdict,
        "ratio": judgement.ratio,
        "interval": _ends(judgement.interval),
        "turns": comparison.turns,
        "times": [_time(record, name, statistic) for record in sides],
    }
    return known(fields) | {"reason": judgement.reason}


def _time(record: Record, name: Pass, statistic: Statistic | None) -> dict[str, Any]:
    if not (found := statistics_of(record, name)):
        return {"id": record.id}
    statistic = statistic or found.kind
    return {"id": record.id, "statistic": statistic, "seconds": rounded(found.known[statistic])}


def _ends(interval: tuple[float, float] | None) -> list[float] | None:
    return [rounded(end) for end in interval] if interval else None
