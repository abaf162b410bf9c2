"""Groups the records by machine, engine and thread count, so that two machines can be compared."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median

from ...kernels.problems import Pass
from ..base.errors import InputError, unknown
from ..records.caveats import DISQUALIFYING
from ..records.schema import UNKNOWN_ENGINE, Record
from ..records.work import Work, title_of, work_of
from .statistics import statistics_of

Timed = tuple[Work, Pass]


@dataclass(frozen=True)
class Measurement:
    record: Record  # the newest record of this work
    name: Pass
    seconds: float

    @property
    def title(self) -> str:
        return f"{title_of(self.record)}, {self.name}"


@dataclass(frozen=True)
class Setup:
    label: str  # unique among the setups
    machine_name: str
    engine: str
    names: frozenset[str]  # every name by which a user may refer to it, in lower case
    times: Mapping[Timed, Measurement]

    @property
    def is_unchecked(self) -> bool:
        return any(each.record.unchecked for each in self.times.values())


def setups(records: Iterable[Record]) -> list[Setup]:
    """Leaves out disqualified times, and an import that names no machine, since it could be from any."""
    groups: dict[tuple[object, ...], list[Record]] = {}
    for record in sorted(records, key=lambda record: record.order):
        cell = record.cell
        is_sound = record.status == "ok" and not any(each.kind in DISQUALIFYING for each in record.warnings)
        if is_sound and cell.platform and not record.restored:
            where = record.origin, record.fingerprint, cell.platform, cell.gpu
            groups.setdefault((where, cell.engine.name, cell.threads), []).append(record)
    found = [(_setup(group), group[-1]) for group in groups.values()]
    labels = Counter(setup.label for setup, _ in found)
    distinct = []
    for setup, newest in found:
        suffix = f" / {newest.origin} {newest.fingerprint[:8]}" if labels[setup.label] > 1 else ""
        distinct.append(replace(setup, label=setup.label + suffix))
    return sorted(distinct, key=lambda setup: setup.label)


def shared(proxy: Setup, target: Setup) -> list[tuple[Measurement, Measurement]]:
    return [(each, target.times[work]) for work, each in proxy.times.items() if work in target.times]


def called(text: str, every: Sequence[Setup]) -> list[Setup]:
    """Finds setups by label, name, part of a name or a record's ID, ignoring case, spaces and punctuation."""
    wanted = _simplified(text)
    tests = (
        lambda setup: setup.label == text,  # Two settings may differ only in punctuation, as 1.5 and 15 do.
        lambda setup: _simplified(setup.label) == wanted,
        lambda setup: wanted in map(_simplified, setup.names),
        lambda setup: any(wanted in _simplified(name) for name in (*setup.names, setup.label)),
        lambda setup: len(wanted) >= 6 and any(m.record.id.startswith(wanted) for m in setup.times.values()),
    )
    for test in tests if wanted else ():
        if matches := list(filter(test, every)):
            return matches
    hint = "; an import needs --machine NAME if its file names none"
    raise InputError(unknown("machine", text, dict.fromkeys(each.machine_name for each in every)) + hint)


def _simplified(text: str) -> str:
    return "".join(filter(str.isalnum, text.lower()))


def _setup(records: list[Record]) -> Setup:
    newest = records[-1]
    cell, machine = newest.cell, newest.machine
    hardware = cell.gpu or machine.cpu or machine.name
    name = f"{cell.platform}" + (f" ({hardware})" if hardware and hardware != cell.platform else "")
    engine = cell.engine.name != UNKNOWN_ENGINE and cell.engine.name
    names = {name, cell.platform, hardware, machine.name, newest.user, newest.origin, newest.fingerprint}
    runs: dict[Timed, list[Measurement]] = {}
    for record in records:
        for each in record.cell.passes:
            if found := statistics_of(record, each):
                work = work_of(record), each
                runs.setdefault(work, []).append(Measurement(record, each, found.median or found.typical))
    return Setup(
        " / ".join(part for part in (name, engine, cell.threads_text) if part),
        name,
        cell.engine.name,
        frozenset(each.lower() for each in names if each),
        {work: _of_newest_code(group) for work, group in runs.items()},
    )


def _of_newest_code(runs: list[Measurement]) -> Measurement:
    """Returns the newest run, with the median time of all the runs of its code."""

    def code(record: Record) -> object:
        return record.cell.engine, record.cell.trains, record.software.project if record.imported else None

    newest = code(runs[-1].record)
    return replace(runs[-1], seconds=median(each.seconds for each in runs if code(each.record) == newest))
