"""Expands an entry under a grid's `workloads`. It reads and snapshots the file, and runs none of it."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import Field

from ...kernels.problems import UserProblem
from ..base.document import Document, Label, Place, Section, Several
from ..base.values import points, spelt
from ..engines import user_code
from ..engines.snapshot import Snapshot
from ..workloads.files.source import MAIN, Source, read_source
from ..workloads.workload import Workload


class FileEntry(Section):
    """The keys that are benchbook's. Any other is the file's."""

    file: str
    name: Label | None = None
    depends: Several[str] = Field([])


def expand_file(document: Document, place: Place, given: str | Mapping[str, Any]) -> Iterator[Workload]:
    given = {"file": given} if isinstance(given, str) else given
    ours = {key: value for key, value in given.items() if key in FileEntry.model_fields}
    entry = document.parse(FileEntry, ours, place)
    source, snapshot, libraries = document.attempt(place, partial(_read, document, entry))
    axes = {
        key: document.attempt((*place, key), partial(source.sweep, key, value))
        for key, value in given.items()
        if key not in ours
    }
    if blank := next((key for key in axes if given[key] is None), None):
        raise document.error((*place, blank), "no value is given; give one, or write None for Python's None")
    document.attempt(place, partial(source.require, axes))
    function = (
        "ModelNew" if source.op == "module" else re.sub(r"\W", "_", entry.name or Path(source.file).stem)
    )
    for point in document.attempt(place, partial(points, axes)):
        keys = tuple(sorted(point.items()))
        problem = UserProblem(source.op, snapshot.hash, keys, source.file, function, libraries)
        shown = [(key, point[key]) for key in axes if len(axes[key]) > 1 or not entry.name]
        name = "-".join(filter(None, [entry.name or Path(source.file).stem, spelt(shown, "", "-")]))
        yield Workload(name, problem, ("fw",), code=snapshot.files)


def _read(document: Document, entry: FileEntry) -> tuple[Source, Snapshot, tuple[str, ...]]:
    path = document.path(entry.file)
    if path.suffix.lower() in (".onnx", ".yaml", ".yml"):
        raise ValueError(f"{entry.file} is not Python; a model or a network's file goes under `networks`")
    depends = [each for pattern in entry.depends for each in user_code.matching(document.folder, pattern)]
    code = user_code.from_file(path, depends)
    files = {}
    for name, each in code.files.items():
        content = each.read_bytes()
        if each.suffix == ".py":  # The same code has the same hash, whichever system saved it.
            content = content.removeprefix(BOM_UTF8).replace(b"\r\n", b"\n")
        if each == code.file:
            source, name = read_source(path.name, content), Path(name).with_name(MAIN).as_posix()
        files[f"user/{name}"] = content
    libraries = {*code.distributions, *["torch"] * (source.op == "module")}
    return source, Snapshot(files), tuple(sorted(libraries))
