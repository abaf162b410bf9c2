"""Histories as text and as JSON."""

from collections.abc import Iterator, Sequence
from datetime import UTC
from typing import Any

from ...kernels.problems import UserProblem
from ..analysis.evidence import Point, Step
from ..analysis.history import COMMIT_SHOWN, Series
from ..base.errors import counted
from .terminal import ID_SHOWN, print_lines, print_table
from .text import duration

_MOST_SHOWN_WHOLE = 20  # A series with more points is shown only around its steps and at its ends.
_POINTS_AROUND = 3
_CHANGES_SHOWN = 8


def to_json(every: Sequence[Series]) -> list[dict[str, Any]]:
    return [
        {
            "workload": series.latest.cell.workload,
            "workload_id": series.latest.cell.workload_id,
            "batch_size": series.latest.cell.batch_size,
            "sequence_length": series.latest.cell.sequence_length,
            "dtype": series.latest.dtype,
            "pass": series.name,
            "engine": series.latest.cell.engine.name,
            "platform": series.latest.cell.platform,
            "threads": series.latest.cell.threads,
            "fingerprint": series.latest.fingerprint,
            "origin": series.latest.origin,
            "statistic": series.statistic,
            "points": list(map(_point_json, series.points)),
            "steps": [_step_json(series, step) for step in series.steps],
            "unconfirmed": series.unconfirmed
            and dict(zip(("points", "ratio"), series.unconfirmed, strict=True)),
            "suspects": [_step_json(series, step) for step in series.suspects],
            "failed": [record.id for record in series.failures],
        }
        for series in every
    ]


def _point_json(point: Point) -> dict[str, Any]:
    record = point.record
    return {
        "id": record.id,
        "date": record.date and record.date.isoformat(timespec="seconds"),
        "commit": point.commit,
        "dirty": point.dirty,
        "time_s": point.seconds,
        "canary_s": point.pace,
        "checked": record.checked,
    }


def _step_json(series: Series, step: Step) -> dict[str, Any]:
    first, last = step.plausible
    return {
        "index": step.index,
        "id": series.points[step.index].record.id,
        "commit": step.commit,
        "dirty": series.points[step.index].dirty,
        "kind": step.kind,
        "ratio": step.ratio,
        "before_s": step.before_s,
        "after_s": step.after_s,
        "canary_ratio": step.pace,
        "plausible": [point.record.id for point in series.points[first : last + 1]],
        "differences": series.changes(step),
        "paired_ratio": step.paired_ratio,
        "bisect": series.bisect_command(step),
    }


def print_series(series: Series, whole: bool) -> None:
    points, count = series.points, len(series.points)
    marks = {step.index: f"<- suspect {step.ratio - 1:+.1%}" for step in series.suspects}
    marks |= {step.index: f"<- step {step.ratio - 1:+.1%}, {step.kind}" for step in series.steps}
    near = {
        at for centre in (0, *marks, count) for at in range(centre - _POINTS_AROUND, centre + _POINTS_AROUND)
    }
    shown = [at for at in range(count) if whole or count <= _MOST_SHOWN_WHOLE or at in near]
    rows: list[list[str | None]] = []
    for previous, at in zip([-1, *shown], shown, strict=False):
        if at > previous + 1:
            rows.append([f"({at - previous - 1} more)", *[None] * 6])
        point, record = points[at], points[at].record
        rows.append(
            [
                record.id[:ID_SHOWN],
                f"{record.date.astimezone(UTC):%Y-%m-%d %H:%M}" if record.date else None,
                _commit(point),
                duration(point.seconds),
                f"{point.pace / points[0].pace:.2f}" if point.pace and points[0].pace else None,
                "unchecked" if record.unchecked else None,
                marks.get(at),
            ]
        )
    heads = ["id", "date (UTC)", "commit", series.statistic, "canary", "", ""]
    filled = [column for column in range(len(heads)) if any(each[column] for each in rows)]
    problem = series.latest.cell.problem  # Each version of a workload file has a series, under the same name.
    code = f", {problem.file} at code {problem.code[:ID_SHOWN]}" if isinstance(problem, UserProblem) else ""
    print_lines([f"{series.title}{code}: {counted(count, 'point')}"])
    print_table([heads[at] for at in filled], ([each[at] for at in filled] for each in rows), heads[3:5])
    print_lines([*_findings(series), ""])


def _commit(point: Point) -> str | None:
    return point.commit and point.commit[:COMMIT_SHOWN] + "-dirty" * bool(point.dirty)


def _place(point: Point) -> str:
    return f"commit {_commit(point)}" if point.commit else f"record {point.record.id}"


def _findings(series: Series) -> Iterator[str]:
    for step in series.steps:
        yield from _about_step(series, step)
    if series.unconfirmed:
        count, ratio = series.unconfirmed
        yield (
            f"The last {'point is' if count == 1 else f'{count} points are'} {ratio - 1:+.0%} from the level "
            "before: too few to tell a step from a spike."
        )
    for step in series.suspects:
        size = f"{step.ratio - 1:+.1%}" + " by paired ratios" * step.paired
        yield f"Suspect: {size} at {_place(series.points[step.index])}, which noise may explain."
        yield from _next_steps(series, step)
    if series.failures:
        last = series.failures[-1]
        yield f"{len(series.failures)} more failed and have no time; the last is {last.id}: {last.reason}"
    if len(series.points) > 1 and not series.latest.cell.platform:
        yield "These imports name no machine, so they may come from several."


def _about_step(series: Series, step: Step) -> Iterator[str]:
    points = series.points
    before, after = points[step.index - 1], points[step.index]
    times = f"{duration(step.before_s)} -> {duration(step.after_s)}"
    times = f"by paired ratios; the times went {times}" if step.paired and step.kind != "machine" else times
    yield f"Step of {step.ratio - 1:+.1%} ({times}), first at {_place(after)}"
    if after.commit and after.commit == before.commit:
        yield "  That commit was also measured at the old level, so the cause lies outside it."
    first, last = (_place(points[at]) for at in step.plausible)
    if first != last:
        yield f"  Given the noise, it may begin anywhere from {first} to {last}."
    if step.kind == "machine" and step.paired_ratio:
        yield f"  Paired ratios moved by only {step.paired_ratio - 1:+.1%}, so this is the machine."
    elif step.kind == "machine" and step.pace:
        yield f"  The canary moved by {step.pace - 1:+.0%} too: this may be the machine, and is no verdict."
    elif step.kind == "unchecked":
        yield "  The times are unchecked, so this is no verdict."
    changes = series.changes(step)
    if changes:
        more = f", and {len(changes) - _CHANGES_SHOWN} more" if len(changes) > _CHANGES_SHOWN else ""
        yield f"  Differences: {'; '.join(changes[:_CHANGES_SHOWN])}{more}"
    elif after.record.cell.engine.code_hash:
        yield "  The engine's code, its libraries and the settings are the same on both sides."
    yield from _next_steps(series, step)


def _next_steps(series: Series, step: Step) -> Iterator[str]:
    before, after = (series.points[at].record for at in (step.plausible[0] - 1, step.plausible[1]))
    if not after.imported:
        yield f"  To confirm: benchbook compare {before.id} {after.id} --paired"
    if command := series.bisect_command(step):
        yield f"  To find the commit: {command}"
