"""Expands an entry under a grid's `operators` into workloads. A list in place of a value is a sweep."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import product
from math import prod
from typing import Any

from ..base.document import Document, Place, listed
from ..base.errors import unknown
from .interface import OperatorKeys, crossed
from .operators import NAMES, operator
from .workload import Workload

MAX_SWEEP = 100_000


def expand_operator(document: Document, place: Place, entry: Mapping[str, Any]) -> Iterator[Workload]:
    if "op" not in entry:
        raise document.error(place, f"an operator needs the key op: one of {', '.join(NAMES)}")
    axes = {key: _sweep(key, value) for key, value in entry.items()}
    for key, values in axes.items():
        if not values:
            raise document.error((*place, key), "must not be empty")
    if (size := prod(map(len, axes.values()))) > MAX_SWEEP:
        raise document.error(place, f"this sweep has {size} points, more than the limit of {MAX_SWEEP}")
    for point in product(*axes.values()):
        fields = dict(zip(axes, point, strict=True))
        if (op := str(fields["op"]).lower().replace("-", "_")) not in NAMES:
            raise document.error(place, unknown("op", str(fields["op"]), NAMES))
        keys = document.parse(operator(op).keys, fields, place)
        swept = [key + crossed(tuple(listed(getattr(keys, key)))) for key in axes if len(axes[key]) > 1]
        yield document.attempt(place, partial(_workload, keys, swept))


def _workload(keys: OperatorKeys, swept: list[str]) -> Workload:
    problem = keys.problem()
    definition = operator(problem.op)(problem)
    if not set(keys.passes) <= set(definition.passes):
        raise ValueError(f"{problem.op} has only the pass {' and '.join(definition.passes)}")
    name = "-".join([keys.name, *swept]) if keys.name else definition.label()
    return Workload(name, problem, tuple(each for each in definition.passes if each in keys.passes))


def _sweep(key: str, value: object) -> list[Any]:
    if key in ("name", "passes"):
        return [value]
    if key == "shape" and not all(isinstance(item, list) for item in listed(value)):
        return [value]
    return listed(value)
