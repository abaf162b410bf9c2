"""Finds the engine that a user names: a built-in one, a file, or an installed package."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from ..base.document import Document, Label, Section, Several, choice, listed
from ..base.errors import unknown
from ..base.values import points
from ..records.schema import Device
from ..workloads.dtypes import NamedType
from . import registry, user_code
from .catalogue import AUTOMATIC, BUILT_IN
from .cuda_support import resolve_automatic
from .registry import EngineSource


class EngineEntry(Section):
    name: Label | None = None
    file: str | None = None
    device: Annotated[Device, choice("device", Device)] = "cpu"
    depends: Several[str] = Field([])
    dtypes: Several[NamedType] = Field([])
    params: dict[str, Any] = Field({})


def settings_of(source: EngineSource, entry: EngineEntry) -> list[EngineSource]:
    """Returns an engine for each combination of the entry's params. Raises ValueError for bad ones."""
    for key, value in entry.params.items():
        if not key.isidentifier():
            raise ValueError(f"{key!r} cannot be the name of a keyword argument")
        if value is None:
            raise ValueError(f"{key} has no value; give one, or write None for Python's None")
    source = replace(source, dtypes=tuple(entry.dtypes))
    return [source.with_params(each) for each in points({key: listed(v) for key, v in entry.params.items()})]


def find_engine(document: Document, entry: EngineEntry, notify: Callable[[str], None]) -> EngineSource:
    """Raises ValueError for an entry that names nothing."""
    file = entry.file or (entry.name if entry.name and entry.name.endswith(".py") else None)
    name = Path(file).stem if file and entry.name in (None, file) else entry.name
    if name is None:
        raise ValueError("an engine needs a name or a file")
    if (ours := name.lower().replace("_", "-")) in (AUTOMATIC, *BUILT_IN):
        if file or entry.model_fields_set != {"name"}:
            raise ValueError(f"{ours} is a built-in engine and takes no options; give yours another name")
        return registry.built_in(resolve_automatic(notify) if ours == AUTOMATIC else ours)
    depends = [path for pattern in entry.depends for path in user_code.matching(document.folder, pattern)]
    if file:
        return registry.users(name, entry.device, user_code.from_file(document.path(file), depends))
    installed = user_code.installed_engines()
    if name not in installed:
        raise ValueError(unknown("engine", name, [AUTOMATIC, *BUILT_IN, *installed]))
    return registry.users(name, entry.device, user_code.from_entry_point(installed[name], depends))
