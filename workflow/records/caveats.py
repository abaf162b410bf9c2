"""A record's warnings as typed values. A record's file holds each as the text `kind: detail`."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated

from pydantic import GetPydanticSchema
from pydantic_core import core_schema


class Kind(StrEnum):
    """Every kind of warning that this version gives. Stored records have these words, so they stay."""

    UNCHECKED = "unchecked"
    WEAK_CHECK = "weak check"
    HIGH_SPREAD = "high spread"
    CHANGING_PACE = "changing pace"
    DRIFT = "drift"
    BUSY_MACHINE = "busy machine"
    BUSY_GPU = "busy GPU"
    THROTTLED_GPU = "throttled GPU"
    EXTRA_THREADS = "extra threads"
    UNPROVEN_WORK = "unproven work"
    IMPLAUSIBLE = "implausible"
    FORCED_KERNELS = "forced kernels"
    FALLBACK = "fallback"
    LAUNCH_INCLUDED = "launch included"
    UNHASHED_CODE = "unhashed code"
    OTHER_NODE = "other node"
    SUSPECT_MINIMUM = "suspect minimum"
    THROUGHPUT_DISAGREES = "throughput disagrees"


# A time with one of these may be no measure of the work, so it wins no ranking and passes no gate.
DISQUALIFYING = frozenset({Kind.IMPLAUSIBLE, Kind.UNPROVEN_WORK})


@dataclass(frozen=True)
class Caveat:
    """A reason to doubt a record's times. The detail gives the figure and the remedy."""

    kind: Kind | str  # A record from another version may have a kind that this one does not know.
    detail: str

    @classmethod
    def parse(cls, text: str) -> "Caveat":
        kind, _, detail = text.partition(": ")
        return cls(kind, detail)

    def __str__(self) -> str:
        return f"{self.kind}: {self.detail}" if self.detail else self.kind


_FROM_TEXT = core_schema.no_info_after_validator_function(Caveat.parse, core_schema.str_schema())
_SCHEMA = core_schema.json_or_python_schema(
    _FROM_TEXT,
    core_schema.union_schema([core_schema.is_instance_schema(Caveat), _FROM_TEXT]),
    serialization=core_schema.to_string_ser_schema(),
)
Caveats = tuple[Annotated[Caveat, GetPydanticSchema(lambda *_: _SCHEMA)], ...]  # the type of a model's field
