"""The values that a grid hands to a user's code: the keys of a workload, and the params of an engine.

Records keep each as JSON text. As a JSON number, 2.0 would come back as 2.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import product
from math import prod
from typing import Any

MAX_SWEEP = 100_000
_WORDS = {"true": True, "false": False, "none": None, "null": None}
_UNCLEAR = ("yes", "no", "on", "off")
_CODE = re.compile(r"\(.*|[\d.]+( *(\*\*|<<|[*/+]) *[\d.]+)+")  # a tuple or a sum, as Python has them
_WHOLE_WITH_EXPONENT = re.compile(r"[+-]?\d+[eE]\+?\d{1,2}")


def encoded(value: object) -> str:
    """Takes a value as a grid has it, where a scalar may still be text. Raises ValueError for a mapping."""
    return json.dumps(_typed(value), separators=(",", ":"), ensure_ascii=False)


def decoded(pairs: Iterable[tuple[str, str]]) -> dict[str, Any]:
    """Returns the values for the user's code. A list becomes a tuple, which also serves as a shape."""
    return {key: _frozen(json.loads(text)) for key, text in pairs}


def spelt(pairs: Iterable[tuple[str, str]], equals: str = "=", between: str = ",") -> str:
    """Words the values for a label, such as `block=64,tile=8x8`."""
    return between.join(key + equals + re.sub(r'["\[\]]', "", text).replace(",", "x") for key, text in pairs)


def points(axes: Mapping[str, Sequence[object]]) -> Iterator[dict[str, str]]:
    """Yields each combination of the values, encoded. Raises ValueError for no values, or too many."""
    texts = {key: list(dict.fromkeys(map(encoded, values))) for key, values in axes.items()}
    if empty := [key for key, values in texts.items() if not values]:
        raise ValueError(f"{empty[0]} must not be empty")
    if (size := prod(map(len, texts.values()))) > MAX_SWEEP:
        raise ValueError(f"this sweep has {size} points, more than the limit of {MAX_SWEEP}")
    return (dict(zip(texts, point, strict=True)) for point in product(*texts.values()))


def _typed(value: object) -> object:
    if isinstance(value, Mapping):
        raise ValueError(f"a value is a number, a word or a list, not {dict(value)!r:.60}")
    if isinstance(value, list | tuple):
        return [_typed(each) for each in value]
    if not isinstance(value, str):
        return value
    if _WHOLE_WITH_EXPONENT.fullmatch(value):  # People write a size as 1e6.
        return int(float(value))
    for kind in (int, float):
        with suppress(ValueError):
            return kind(value)
    if len(value) > 1 and value[0] == value[-1] == "'":
        return value[1:-1]
    if value.lower() in _UNCLEAR or _CODE.fullmatch(value):
        meant = "true or false" if value.lower() in _UNCLEAR else "a plain number, or a list such as [4, 5]"
        raise ValueError(f"{value} would be passed as text; write {meant}, or \"'{value}'\" for the text")
    return _WORDS.get(value.lower(), value)


def _frozen(value: object) -> object:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
