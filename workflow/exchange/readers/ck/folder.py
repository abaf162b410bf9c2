"""Collective Knowledge's experiment folders: `.cm/meta.json`, and a few JSON files for each point."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ..reading import Found, Hints, Note, Unreadable, cause_of
from .choices import between, named
from .point import Point, load, model_and_library, read_point, tags_of

POINTS = "ckp-*.flat.json"
_CROWD_RESULT = "ck-stat-flat-characteristics.json"


@dataclass
class _Experiment:
    points: list[Point] = field(default_factory=list)
    unreadable: list[Unreadable] = field(default_factory=list)


def read(folder: Path, hints: Hints) -> Iterator[Found]:
    """Reads an experiment's folder, or any folder above experiments.

    A point gets the same record from either, since its experiment is always held against those beside it.
    """
    root = folder.resolve()
    families: dict[Path, list[Path]] = defaultdict(list)
    for path in sorted({path.parent for path in root.rglob(POINTS)}):
        families[path.parent].append(path)
    for parent, paths in families.items():
        experiments = {path: _experiment(path, path.relative_to(root), hints) for path in paths}
        beside = _look_alikes(parent, experiments, hints)
        differences = between([each.points for each in (*experiments.values(), *beside)])
        for experiment, own in zip(experiments.values(), differences, strict=False):
            for point in experiment.points:
                yield named(point, own)
                yield from map(Note, point.notes)
            yield from experiment.unreadable
    yield from _left_over(root)


def _experiment(path: Path, place: Path, hints: Hints) -> _Experiment:
    experiment, files = _Experiment(), sorted(path.glob(POINTS))
    try:
        meta = load(path / ".cm" / "meta.json")
    except ValueError as error:
        return _Experiment([], [Unreadable(str(place / file.name), str(error)) for file in files])
    for file in files:
        try:
            experiment.points.append(read_point(str(place / file.name), file, meta, hints))
        except ValueError as error:
            experiment.unreadable.append(Unreadable(str(place / file.name), cause_of(error)))
    return experiment


def _look_alikes(parent: Path, known: dict[Path, _Experiment], hints: Hints) -> list[_Experiment]:
    """Reads the other experiments in `parent` whose tags name the same model and library as a known one."""
    wanted = {model_and_library(point.tags) for each in known.values() for point in each.points}
    found = []
    for meta in sorted(parent.glob("*/.cm/meta.json")) if wanted else ():
        with suppress(ValueError):  # Its faults are reported when it is imported itself.
            if meta.parents[1] not in known and model_and_library(tags_of(load(meta))) in wanted:
                found.append(_experiment(meta.parents[1], Path(), hints))
    return found


def _left_over(root: Path) -> Iterator[Unreadable]:
    """Reports the results that have no flat file to read them from."""
    points = {path.with_name(path.name.partition(".")[0]) for path in root.rglob("ckp-*.json")}
    for point in sorted(points):
        if not point.with_suffix(".flat.json").exists():
            cause = f"the point lacks {point.name}.flat.json, from which its times are read"
            yield Unreadable(str(point.relative_to(root)), cause)
    for path in sorted(root.rglob(_CROWD_RESULT)):
        cause = (
            "it is a result of crowd-benchmarking; paste the table that shows it into a file, and import that"
        )
        yield Unreadable(str(path.relative_to(root)), cause)
