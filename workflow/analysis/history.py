"""Puts each cell's times in order, and finds the steps in them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from statistics import median
from typing import Literal

from ...kernels.problems import Pass
from ..records.schema import Record
from ..records.work import title_of, work_of
from .changepoints import SHORTEST
from .comparison import differences, observations
from .rows import dtype_order
from .statistics import Statistic, statistics_of
from .steps import Shift, find_shifts, unconfirmed
from .verdict import Observation, Rule

LEAST_POINTS = 2 * SHORTEST  # A shorter series cannot show a step.

Order = Literal["commit", "date"]
# A step is `machine` if the canary moved too, and `unchecked` if its times are. Neither blames the code.
Kind = Literal["slower", "faster", "machine", "unchecked"]


@dataclass(frozen=True)
class Point:
    record: Record
    seconds: float
    pace: float | None  # the canary's time, or a GPU's clock period
    commit: str | None
    dirty: bool | None


@dataclass(frozen=True)
class Step:
    index: int  # the first point at the new level
    before_s: float
    after_s: float
    kind: Kind
    commit: str | None  # the first commit that shows the step
    plausible: tuple[int, int]  # the first and the last point at which, given the noise, it may begin
    pace: float | None  # the canary's time after the step over its time before

    @property
    def ratio(self) -> float:
        return self.after_s / self.before_s


@dataclass(frozen=True)
class Series:
    """The times of one pass of one cell, all from one machine and measured in one way."""

    name: Pass
    statistic: Statistic
    points: tuple[Point, ...]
    steps: tuple[Step, ...]
    unconfirmed: tuple[int, float] | None  # how many last points stand apart, and their ratio
    failures: tuple[Record, ...]

    @property
    def latest(self) -> Record:
        return self.points[-1].record

    @property
    def title(self) -> str:
        cell = self.latest.cell
        parts = [
            title_of(self.latest),
            self.name,
            cell.engine.name,
            cell.threads_text,
            cell.platform,
            cell.gpu,
        ]
        return ", ".join(filter(None, parts))

    def changes(self, step: Step) -> list[str]:
        """Lists all that differs between the records on either side of a step, except their commits."""
        before, after = self.points[step.index - 1], self.points[step.index]
        return differences(before.record, after.record, ignored=("commit", "project commit"))


def history(
    records: Iterable[Record], by: Order = "commit", threshold: float = Rule.threshold
) -> list[Series]:
    """Leaves out the old code that a paired replay ran again, which is no part of the project's progress."""
    cells: dict[tuple[Pass, object], list[Record]] = {}
    for record in _in_order([each for each in records if not each.software.restored], by):
        for name in record.cell.passes:
            cells.setdefault((name, _cell_of(record)), []).append(record)
    found = [series for (name, _), group in cells.items() for series in _series(group, name, threshold)]
    return sorted(found, key=_reading_order)


def _reading_order(series: Series) -> tuple[object, ...]:
    cell, dtype = series.latest.cell, work_of(series.latest).dtype
    return cell.workload, cell.batch_size or 0, cell.sequence_length or 0, dtype_order(dtype), series.title


def _commit_of(record: Record) -> tuple[str | None, bool | None]:
    """Returns the project's commit and whether it was dirty. Format 1 has these only for the engine."""
    if project := record.software.project:
        return project.commit, project.dirty
    if commit := record.software.commit:
        return commit.removesuffix("-dirty"), commit.endswith("-dirty")
    return None, None


def _in_order(records: list[Record], by: Order) -> list[Record]:
    """Sorts by date or by commit. By commit, an old commit that was measured late keeps its early place."""

    def committed(record: Record) -> datetime:
        project = record.software.project
        return (project and project.committed) or record.order[0]

    records.sort(key=lambda record: record.order)
    return sorted(records, key=committed) if by == "commit" else records


def _cell_of(record: Record) -> tuple[object, ...]:
    cell, settings = record.cell, record.settings
    how = settings and (settings.method.timing, settings.cold_cache, settings.cpus, cell.trains)
    where = record.origin, record.fingerprint, cell.platform, cell.gpu, cell.threads
    return work_of(record), cell.engine.name, record.source, where, how


def _series(records: Sequence[Record], name: Pass, threshold: float) -> list[Series]:
    """Makes a series of the records' medians. Imports without a median get a series of their statistic."""
    points: dict[Statistic, list[Point]] = {}
    for record in records:
        if found := statistics_of(record, name):
            statistic: Statistic = "median" if found.median else found.kind
            paces = [each.pace for each in observations(record, name) if each.pace]
            pace = median(paces) if paces else None
            point = Point(record, found.known[statistic], pace, *_commit_of(record))
            points.setdefault(statistic, []).append(point)
    failures = tuple(record for record in records if record.status == "failed")
    series = []
    for statistic, group in points.items():
        seen = [Observation(point.seconds, point.pace) for point in group]
        steps = tuple(_step(shift, group) for shift in find_shifts(seen, threshold))
        level = seen[steps[-1].index if steps else 0 :]
        series.append(Series(name, statistic, tuple(group), steps, unconfirmed(level, threshold), failures))
    return series


def _step(shift: Shift, points: Sequence[Point]) -> Step:
    cut = shift.cut
    kind: Kind = "slower" if shift.after_s > shift.before_s else "faster"
    if shift.is_paced:
        kind = "machine"
    elif any(point.record.unchecked for point in points[cut.index - 1 : cut.index + 1]):
        kind = "unchecked"
    commit = points[cut.index].commit
    return Step(cut.index, shift.before_s, shift.after_s, kind, commit, (cut.first, cut.last), shift.pace)
