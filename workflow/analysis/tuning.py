"""Finds the best setting of an engine with `params`, and says whether its lead is beyond noise.

The best of many settings is picked after the fact, so it leads by something even if all are alike. Its lead
counts only if the 95% interval of every other setting's ratio to it lies above 1. That needs no correction
for their number: the more alike settings there are, the closer the second follows the first.

Saying that one particular setting is behind does need a correction, since the best has had many chances to
beat it. So without a clear lead, each interval is widened for the number of other settings (Bonferroni).
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...kernels.problems import Pass
from ..records.index import Row
from .rivals import Rival, Standing, is_behind, standings_of
from .rows import PASSES, TUNING_COLUMNS, family_and_setting

_RATIO_COLUMNS = [name for name in TUNING_COLUMNS if name.startswith("setting_ratio")]


@dataclass(frozen=True)
class Sweep:
    """The settings of one engine that have checked times for one piece of work, as ranked rows."""

    best: Row
    others: tuple[Row, ...]  # The runner-up comes first.

    @property
    def name(self) -> Pass:
        name: Pass = self.best["setting_pass"]
        return name

    @property
    def lead(self) -> Standing:
        """The runner-up's time over the best setting's."""
        return Standing(*(self.others[0][key] for key in _RATIO_COLUMNS))

    @property
    def is_beyond_noise(self) -> bool:
        return bool(self.best["lead_beyond_noise"])

    @property
    def level(self) -> list[Row]:
        """The settings that cannot be told from the best."""
        return [each for each in self.others if each["setting_standing"] == "level"]


def sweeps_in(rows: Sequence[Row]) -> list[Sweep]:
    """Reads the sweeps back from the rows' columns, in the order of their best rows."""
    others = defaultdict(list)
    for each in rows:
        if each.get("setting_standing") in ("level", "behind"):
            others[each["setting_ratio_to"]].append(each)
    return [
        Sweep(each, tuple(sorted(others[each["id"]], key=lambda row: (row["setting_ratio"], row["engine"]))))
        for each in rows
        if each["id"] in others
    ]


def tuned(rivals: Sequence[Rival]) -> Iterator[tuple[str, Row]]:
    """Takes comparable rows. Yields the ID and the tuning columns of each that has other settings to face."""
    families = defaultdict(list)
    for rival in rivals:
        if (row := rival.entry.row)["params"]:
            families[family_and_setting(row)[0], row["gpgpu"]].append(rival)
    for family in families.values():
        # A setting that only older code ran says nothing about the settings of today's.
        code = max((each.entry for each in family), key=lambda entry: entry.order).row["code_hash"]
        settings = [each for each in family if each.entry.row["code_hash"] == code]
        shared = (name for name in PASSES if all(each.mean(name) for each in settings))
        if len(settings) > 1 and (name := next(shared, None)):
            yield from _judged(settings, name)


def _judged(settings: list[Rival], name: Pass) -> Iterator[tuple[str, Row]]:
    standings = standings_of(settings, name)
    best = next(each for each in settings if standings[each.entry.id].to == each.entry.id)
    others = [each for each in settings if each is not best]

    def is_beaten(rival: Rival, tests: int) -> bool:
        # Where the ratios form a circle, a rival has beaten the best, whatever their means say.
        return is_behind(rival, best, standings[rival.entry.id], tests) and not best.is_beaten_by(rival, name)

    def columns(rival: Rival, word: str) -> Row:
        ratio = zip(_RATIO_COLUMNS, standings[rival.entry.id], strict=True)
        return {"setting_standing": word, "setting_pass": name, **dict(ratio)}

    is_clear = all(is_beaten(each, 1) for each in others)
    for each in others:
        yield each.entry.id, columns(each, "behind" if is_clear or is_beaten(each, len(others)) else "level")
    second = min((each.entry for each in others), key=lambda e: (standings[e.id].value, e.row["engine"]))
    lead = standings[second.id]
    found = {
        "runner_up": second.row["engine"],
        "lead": lead.value,
        "lead_low": lead.low,
        "lead_high": lead.high,
    }
    yield best.entry.id, columns(best, "best") | found | {"lead_beyond_noise": is_clear}
