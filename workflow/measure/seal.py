"""Notices an engine that replaces the clock, the checks or another part of the harness in its worker."""

import sys
from collections.abc import Iterator, Mapping
from types import FunctionType
from typing import Any

from .checks import FalseTime

_WORKFLOW = (__package__ or "").rpartition(".")[0]
# All names of these packages are sealed. The last has the adapter, which makes the timed calls.
_PACKAGES = (
    *(f"{_WORKFLOW}.{name}." for name in ("measure", "workloads", "engines")),
    "benchbook_snapshot.workflow.engines.",
)
# Honest libraries do patch others, so of those only what the times and the checks rest on is sealed.
_BORROWED = {
    "time": ("perf_counter", "process_time"),
    "numpy": ("abs", "array_equal", "asarray", "einsum", "isfinite", "log", "square"),
}

Part = tuple[str, Mapping[str, Any], str]  # a label, a namespace and a name in it


class Seal:
    """Remembers the harness as it is now. Make it before any of a user's code has run."""

    def __init__(self) -> None:
        self._parts = [(label, space, name, _identity(space[name])) for label, space, name in _parts()]

    def check(self) -> None:
        for label, space, name, (value, code) in self._parts:
            now, its_code = _identity(space.get(name))
            if now is not value or its_code is not code:
                raise FalseTime(
                    f"the engine altered {label}.{name}, which the harness measures or checks with"
                )


def _identity(value: object) -> tuple[object, object]:
    return value, value.__code__ if isinstance(value, FunctionType) else None


def _parts() -> Iterator[Part]:
    for label, names in _BORROWED.items():
        yield from ((label, vars(sys.modules[label]), name) for name in names)
    for full_name in [each for each in sys.modules if each.startswith(_PACKAGES)]:
        label, space = full_name.rpartition(".")[2], vars(sys.modules[full_name])
        for name, value in space.items():
            if not name.startswith("__"):
                yield label, space, name
            if isinstance(value, type) and value.__module__ == full_name:
                members = vars(value)
                yield from ((name, members, key) for key in members if isinstance(members[key], FunctionType))
