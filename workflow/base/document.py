"""Reads the YAML files that users write, and reports their mistakes by file, line and key.

Scalars stay text until a model says what they should be. So `1e3` is a number where one is wanted, and a
layer named `no` keeps its name.
"""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from .errors import InputError, unknown

MAX_BYTES = 1 << 20
MAX_ALIASES = 1000
MAX_VALUES = 500_000  # This limit counts the values once aliases are expanded.
MAX_DEPTH = 20

Place = tuple[str | int, ...]
T = TypeVar("T")


class Section(BaseModel):
    """A mapping in a user's file."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True)


S = TypeVar("S", bound=Section)


def _whole_number(value: object) -> int:
    try:
        number = Decimal(str(value))
    except InvalidOperation:
        hint = "; a list needs brackets, as in [1, 5]" if "," in str(value) else ""
        raise ValueError(f"expected a whole number, not {value!r}{hint}") from None
    if not number.is_finite() or number != number.to_integral_value():
        raise ValueError(f"expected a whole number, not {value!r}")
    if number.copy_abs() >= 2**53:
        raise ValueError(f"{value} is too large")
    return int(number)


def _label(value: object) -> object:
    if isinstance(value, str) and not (0 < len(value.strip()) <= 200 and value.isprintable()):
        raise ValueError(f"a name is 1 to 200 printable characters, not {value[:40]!r}")
    return value.strip() if isinstance(value, str) else value


def listed(value: object) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def choice(kind: str, literal: Any) -> BeforeValidator:
    """Accepts the values of a Literal type in any case."""

    def validate(value: object) -> str:
        if str(value).lower() not in get_args(literal):
            raise ValueError(unknown(kind, str(value), get_args(literal)))
        return str(value).lower()

    return BeforeValidator(validate)


Integer = Annotated[int, BeforeValidator(_whole_number)]
Count = Annotated[Integer, Field(ge=1)]
Natural = Annotated[Integer, Field(ge=0)]
Label = Annotated[str, BeforeValidator(_label)]
Several = Annotated[list[T], BeforeValidator(listed)]  # A lone value needs no brackets.


@dataclass(frozen=True)
class Document:
    source: str  # the name that messages give it
    folder: Path  # the folder that its paths are relative to
    data: Mapping[str, Any]
    lines: Mapping[Place, int] = field(default_factory=dict)

    def error(self, place: Place, cause: str) -> InputError:
        known = (place[:end] for end in range(len(place), 0, -1) if place[:end] in self.lines)
        line = next((f", line {self.lines[each]}" for each in known), "")
        keys = ".".join(part for part in place if isinstance(part, str))
        return InputError(f"{self.source}{line}: {keys + ': ' if keys else ''}{cause}")

    def parse(self, model: type[S], value: object, place: Place = (), allow_blank: bool = False) -> S:
        """With `allow_blank`, a key without a value counts as absent, as when its items are commented out."""
        if not isinstance(value, Mapping):
            raise self.error(place, f"expected keys and values, not {value!r}")
        keys = [info.alias or name for name, info in model.model_fields.items()]
        for key, item in value.items():
            if key not in keys:
                raise self.error((*place, key), unknown("key", str(key), keys))
            if item is None and not allow_blank:
                raise self.error((*place, key), "no value is given; give one, or remove the key")
        try:
            return model.model_validate({key: item for key, item in value.items() if item is not None})
        except ValidationError as error:
            first = error.errors()[0]
            cause = first["msg"].removeprefix("Value error, ").replace("Input should", "must")
            if first["type"] == "missing":
                cause = "this key is required"
            elif first["type"] == "too_short":
                cause = "must not be empty"
            elif first["type"] != "value_error":
                cause += f", not {first['input']!r:.60}"
            raise self.error((*place, *first["loc"]), cause) from None

    def attempt(self, place: Place, action: Callable[[], T]) -> T:
        """Runs `action`, and reports its ValueError as a mistake at `place`."""
        try:
            return action()
        except ValueError as error:
            raise self.error(place, str(error)) from None

    def path(self, text: str) -> Path:
        return self.folder / os.path.expanduser(text)  # noqa: PTH111 (Path's raises for an unknown user)


def read_document(path: Path) -> Document:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"{path}: the file is larger than the limit of {MAX_BYTES >> 20} MiB")
    try:
        _check_nesting(path, content)
        root = yaml.compose(content, _Loader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        line = min(mark.line, len(content.splitlines()) - 1) if mark else 0
        is_tab = b"\t" in b"".join(content.splitlines()[line : line + 1])
        cause = ", ".join(filter(None, (error.context, error.problem)))
        hint = "; YAML is indented with spaces, not tabs" if is_tab else ""
        raise InputError(f"{path}, line {line + 1}: not valid YAML: {cause}{hint}") from None
    except yaml.reader.ReaderError as error:
        raise InputError(
            f"{path}: byte {error.position} is not text ({error.reason}); save the file as UTF-8"
        ) from None
    builder = _Builder(path)
    data = None if root is None else builder.build(root, ())
    if not isinstance(data, dict):
        raise InputError(
            f"{path}: " + ("the file is empty" if data is None else "expected `key: value` lines")
        )
    return Document(str(path), path.parent, data, builder.lines)


_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def _check_nesting(path: Path, content: bytes) -> None:
    aliases = depth = 0
    for event in yaml.parse(content, _Loader):
        aliases += isinstance(event, yaml.AliasEvent)
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if aliases > MAX_ALIASES:
            raise InputError(f"{path}: more than the limit of {MAX_ALIASES} YAML aliases")
        if depth > MAX_DEPTH:
            raise InputError(f"{path}: nested deeper than the limit of {MAX_DEPTH} levels")


class _Builder:
    """Turns YAML nodes into text, lists and dictionaries, and notes the line of each."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.lines: dict[Place, int] = {}
        self.values = 0

    def build(self, node: yaml.Node, place: Place, depth: int = 0) -> Any:
        self.values += 1
        if self.values > MAX_VALUES or depth > MAX_DEPTH:
            raise InputError(
                f"{self.path}: its aliases expand past the limit of {MAX_VALUES} values or {MAX_DEPTH} levels"
            )
        self.lines.setdefault(place, node.start_mark.line + 1)
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, (*place, index), depth + 1) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, place, depth + 1)
        return None if node.tag.endswith(":null") else node.value

    def _mapping(self, node: yaml.MappingNode, place: Place, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key, value in node.value:
            where = f"{self.path}, line {key.start_mark.line + 1}"
            if not isinstance(key, yaml.ScalarNode):
                raise InputError(f"{where}: a key must be a plain word")
            if key.tag.endswith(":merge"):
                for base in listed(self.build(value, (*place, key.value), depth)):
                    if not isinstance(base, dict):
                        raise InputError(f"{where}: only keys and values can be merged with <<")
                    merged = base | merged
                continue
            inner = (*place, key.value)
            if key.value in own:
                raise InputError(
                    f"{where}: the key {key.value!r} is already given on line {self.lines[inner]}"
                )
            self.lines[inner] = key.start_mark.line + 1
            own[key.value] = self.build(value, inner, depth)
        return merged | own
