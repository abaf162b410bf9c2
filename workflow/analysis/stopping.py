"""Decides when to stop measuring. Data are judged only at a few fixed sizes, which share the error rate."""

from collections.abc import Callable, Mapping, Sequence

from ...kernels.problems import Pass
from .verdict import Judgement, Observation, Rule, judge_apart, judge_pairs

APART_LOOKS = (3, 6, 10)
PAIRED_LOOKS = (5, 7, 10, 14, 20, 30, 45, 75, 150, 400)
LEAST_PAIRS = 5  # This many are measured even if the budget has run out.

Judgements = dict[Pass, Judgement]
IsClear = Callable[[Mapping[Pass, Judgement]], bool]


def are_final(judgements: Mapping[Pass, Judgement]) -> bool:
    return all(each.is_final for each in judgements.values())


def replay_apart(
    old: Mapping[Pass, Sequence[Observation]],
    repeat: Callable[[], Mapping[Pass, Observation]],
    has_time: Callable[[], bool],
    rule: Rule,
) -> Judgements:
    """Calls `repeat` for as long as another repetition can help."""
    new: list[Mapping[Pass, Observation]] = []
    rule = rule.shared_by(len(APART_LOOKS))

    def judge() -> Judgements:
        return {name: judge_apart(old[name], [each[name] for each in new], rule) for name in old}

    return _until_clear(APART_LOOKS, APART_LOOKS[0], lambda: new.append(repeat()), has_time, judge)


def replay_pairs(
    pair: Callable[[], Mapping[Pass, float]],
    has_time: Callable[[], bool],
    rule: Rule,
    is_clear: IsClear = are_final,
) -> Judgements:
    """Calls `pair`, which gives each pass's new time over its old one, until the verdicts are clear."""
    pairs: list[Mapping[Pass, float]] = []
    rule = rule.shared_by(len(PAIRED_LOOKS))

    def judge() -> Judgements:
        return {name: judge_pairs([each[name] for each in pairs], rule) for name in pairs[0]}

    return _until_clear(PAIRED_LOOKS, LEAST_PAIRS, lambda: pairs.append(pair()), has_time, judge, is_clear)


def _until_clear(
    looks: Sequence[int],
    least: int,
    measure: Callable[[], None],
    has_time: Callable[[], bool],
    judge: Callable[[], Judgements],
    is_clear: IsClear = are_final,
) -> Judgements:
    """Measures until the verdicts are clear. If time runs out, that last look replaces the next one due."""
    for count in range(1, looks[-1] + 1):
        measure()
        if count >= least and not has_time():
            break
        if count in looks and is_clear(judge()):
            break
    return judge()
