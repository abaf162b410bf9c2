"""Puts each cell's times in order, and finds the steps in them."""

import re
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
from .evidence import Point, Step, weigh
from .pairings import Pairings
from .rows import dtype_order
from .statistics import Statistic, statistics_of
from .verdict import Rule

LEAST_POINTS = 2 * SHORTEST  # A shorter series shows a step only through a paired run.
COMMIT_SHOWN = 12

Order = Literal["commit", "date"]


@dataclass(frozen=True)
class Series:
    """The times of one pass of one cell, all from one machine and measured in one way."""

    name: Pass
    statistic: Statistic
    points: tuple[Point, ...]
    steps: tuple[Step, ...]
    unconfirmed: tuple[int, float] | None  # how many last points stand apart, and their ratio
    failures: tuple[Record, ...]
    suspects: tuple[Step, ...] = ()  # changes of code at which the times moved, but not beyond doubt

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

    def bisect_command(self, step: Step) -> str | None:
        """Returns the command that finds the step's commit, if the step lies between two commits."""
        first, last = step.plausible
        before, after = self.points[first - 1].record, self.points[last].record
        good, bad = _commit_of_code(before), _commit_of_code(after)
        if not (good and bad) or good == bad:
            return None
        options = f" --pass {self.name}" * (len(after.cell.passes) > 1) + " --faster" * (step.ratio < 1)
        return f"benchbook bisect {after.id} --good {good} --bad {bad}{options}"


def history(
    records: Iterable[Record], by: Order = "commit", threshold: float = Rule.threshold
) -> list[Series]:
    """Old code that ran again is no point in the project's progress, but its paired ratios are used."""
    records = list(records)
    pairings = Pairings(records)
    cells: dict[tuple[Pass, object], list[Record]] = {}
    for record in _in_order([each for each in records if not each.restored], by):
        for name in record.cell.passes:
            cells.setdefault((name, _cell_of(record)), []).append(record)
    found = [
        series for (name, _), group in cells.items() for series in _series(group, name, threshold, pairings)
    ]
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


def _commit_of_code(record: Record) -> str | None:
    """Returns the commit in the engine's own repository. It goes into a command, so it must be a hash."""
    commit = "" if record.imported else (record.software.commit or "").removesuffix("-dirty")
    return commit[:COMMIT_SHOWN] if re.fullmatch("[0-9a-f]{7,}", commit) else None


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


def _series(records: Sequence[Record], name: Pass, threshold: float, pairings: Pairings) -> list[Series]:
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
        steps, suspects, apart = weigh(group, name, threshold, pairings)
        series.append(Series(name, statistic, tuple(group), steps, apart, failures, suspects))
    return series
