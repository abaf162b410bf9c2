"""Names the cells of Collective Knowledge's points by the choices that set them apart."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence, Set
from dataclasses import dataclass, replace
from typing import TypeVar

from ..reading import Result
from ..text import hash_mark, label
from .cells import dtype_in, workload
from .point import BATCH_SIZES, Point

_THREADS = re.compile(r"(?i)(?:^|#|num_?|cpu_|(?<![a-z])n_?)threads$|thread_count$")
_DTYPE = re.compile(r"(?i)(?:precision|dtype|data_?type)$")
_OF_WORKLOAD = re.compile(r"(?i)model|dataset|resolution|multiplier|image_(?:size|width|height)")
# These say how often a pass is timed. A script may derive them from the batch size, or calibrate them.
_COUNTS = re.compile(r"(?i)(?:iterations|batch_count|num_batches|repeat|repeat_main)$")
_STAMP = re.compile(r"\d{4}-\d\d-\d\dt[\d:.]+|\d{14}")  # A tag like this says only when a run began.
_ON, _OFF = ("1", "yes", "true", "on"), ("0", "no", "false", "off")
_LONGEST_MARKS = 120
_HASH_DIGITS = 8

Item = TypeVar("Item", bound=Hashable)


@dataclass(frozen=True)
class Differences:
    """The choices and tags by which points are told apart."""

    choices: Set[str] = frozenset()
    tags: Set[str] = frozenset()


def swept(points: Sequence[Point]) -> Differences:
    """Returns the choices that one experiment's points declare as swept, or differ in."""
    declared = {key for point in points for key in point.declared}
    return Differences(declared | _differing(points, declared))


def between(experiments: Sequence[Sequence[Point]]) -> list[Differences]:
    """Returns each experiment's differences, with those from any other that would have the same cells."""
    own = list(map(swept, experiments))
    owners: dict[Hashable, set[int]] = defaultdict(set)
    for index, points in enumerate(experiments):
        for point in points:
            if point.result.status == "ok":  # A failed point may not say which passes it was to run.
                owners[_cell(named(point, own[index]))].add(index)
    found = list(own)
    for rivals in {frozenset(each) for each in owners.values() if len(each) > 1}:
        points = [point for index in rivals for point in experiments[index]]
        choices = _differing(points, {key for index in rivals for key in own[index].choices})
        tags = _uneven([point.tags for point in points])
        for index in rivals:
            found[index] = Differences(found[index].choices | choices, found[index].tags | tags)
    return found


def named(point: Point, differences: Differences) -> Result:
    """Returns the point's result, with its threads and dtype, and its other choices in its names."""
    threads, for_threads = _threads(point, differences.choices)
    dtype, for_dtype = _dtype(point)
    model, engine = point.model, point.result.engine
    shown = {key for key in BATCH_SIZES if point.choices.get(key) == str(point.batch)}
    shown |= {"data_uoa", *for_threads, *for_dtype}
    shown |= {"dataset_uoa"} if point.choices.get("dataset_uoa") == model else set()
    keys = sorted(key for key in point.choices if key in differences.choices and key not in shown)
    marks = {key: _mark(key, point.choices[key]) for key in keys}
    tags = [tag for tag in point.tags if tag in differences.tags and not _STAMP.fullmatch(tag)]
    of_model = [mark for key, mark in marks.items() if _OF_WORKLOAD.search(key)]
    of_engine = [mark for key, mark in marks.items() if not _OF_WORKLOAD.search(key)] + tags
    if not engine:
        of_model, of_engine = of_model + of_engine, []
    is_named = dtype_in([model, engine or ""]) == dtype and not any(
        k in differences.choices for k in for_dtype
    )
    title, problem = workload(model + _bracketed(of_model), point.batch, dtype, is_dtype_named=is_named)
    engine = engine and engine + _bracketed(of_engine)
    return replace(point.result, problem=problem, workload=title, engine=engine, threads=threads, dtype=dtype)


def _cell(result: Result) -> Hashable:
    """Identifies a cell, whatever its batch size."""
    work = result.workload, tuple(result.times), result.engine, result.threads
    return work, result.machine.fingerprint, result.gpu


def _differing(points: Sequence[Point], declared: Set[str]) -> set[str]:
    """Returns the choices in which the points differ. A count of calls is one only if nothing else does."""
    uneven = {key for key, _ in _uneven([point.choices.items() for point in points])}
    plain = {key for key in uneven if key in declared or not _COUNTS.search(key)}

    def settings(keys: Set[str]) -> int:
        return len({frozenset(pair for pair in each.choices.items() if pair[0] in keys) for each in points})

    return uneven if settings(uneven) > settings(plain) else plain


def _uneven(groups: Sequence[Iterable[Item]]) -> set[Item]:
    """Returns what some of the groups have, but not all."""
    counts = Counter(item for group in groups for item in set(group))
    return {item for item, count in counts.items() if count < len(groups)}


def _threads(point: Point, differing: Set[str]) -> tuple[int | None, list[str]]:
    """Returns the count of threads, and the choices that give it. Those that are swept go first."""
    keys = [key for key in point.choices if _THREADS.search(key)]
    keys = [key for key in keys if key in differing] or keys
    counts = {point.choices[key].removesuffix(".0") for key in keys}
    is_complete = len(keys) == 1 or not any(key in differing for key in keys)
    if len(counts) == 1 and re.fullmatch(r"[1-9]\d{0,8}", count := counts.pop()):
        return int(count), keys if is_complete else []
    return None, []


def _dtype(point: Point) -> tuple[str | None, list[str]]:
    """Returns the dtype, and the choices that give it. A choice overrules a tag, which every point shares."""
    found: dict[str, str] = {}
    for key, value in point.choices.items():
        switched, value = dtype_in([key]), value.lower()
        if switched and value in _ON + _OFF:
            found[key] = switched if value in _ON else "float32"
        elif _DTYPE.search(key):
            is_single = re.fullmatch(r"(?:fp?|float)?32|float|single", value)
            other = label(value) if re.search(r"\d", value) else None  # Such as 8, which is not float32.
            if dtype := "float32" if is_single else dtype_in([value, f"fp{value}"]) or other:
                found[key] = dtype
    others = [key for key, dtype in found.items() if dtype != "float32"]
    named_so = dtype_in([*point.tags, point.model, point.choices.get("cmd_key", "")])
    if others:
        return found[others[0]], [key for key in found if key not in others[1:]]
    # A switch that is off rules out its own dtype, and no other.
    if any(dtype_in([key]) in (None, named_so) for key in found):
        return "float32", list(found)
    return named_so, list(found)


def _mark(key: str, value: str) -> str:
    """Spells a choice. A path is cut to its last part and a hash, which keeps users' folders private."""
    if re.search(r"[/\\]", value):
        *folders, last = re.split(r"[/\\]", value.rstrip("/\\"))
        value = ("" if folders[-1:] in (["home"], ["Users"]) else last) + hash_mark(value, _HASH_DIGITS)
    return f"{key.removeprefix('env#')}={value}"


def _bracketed(marks: list[str]) -> str:
    if not marks:
        return ""
    text = ",".join(marks)
    short = (label(text) or "")[:_LONGEST_MARKS]
    return f"[{short}]" if short == text else f"[{short}{hash_mark(text, _HASH_DIGITS)}]"
