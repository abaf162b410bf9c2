"""Finds the code for a record, either today's engine or its snapshot, and checks that the user trusts it."""

import re
import shlex
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from ...kernels.problems import UserProblem
from ..base.document import Document
from ..base.errors import InputError, notify
from ..engines import authorship, registry, user_code
from ..engines.catalogue import AUTOMATIC, BUILT_IN
from ..engines.lookup import EngineEntry, find_engine
from ..engines.registry import EngineSource
from ..engines.snapshot import Snapshot
from ..records.provenance import software, versions
from ..records.schema import Engine, Record
from ..records.store import Store
from ..workloads.files.source import MAIN
from .inspection import describe_engine, describe_workload, stored_snapshot
from .repository import GitError, Repository

T = TypeVar("T")


class Untrusted(InputError):
    """`codes` maps the hashes of some code that needs --trust to what the user must know of it."""

    def __init__(self, codes: Mapping[object, str]) -> None:
        super().__init__(
            "\n".join([*codes.values(), "It would run with your rights. Read it, and then pass --trust."])
        )
        self.codes = codes


def all_trusted(lookups: Iterable[Callable[[], T]]) -> list[T]:
    """One --trust allows all of a command's code, so a refusal names all of it, and not only the first."""
    found: list[T] = []
    codes: dict[object, str] = {}
    for lookup in lookups:
        try:
            found.append(lookup())
        except Untrusted as error:
            codes |= {key: text for key, text in error.codes.items() if key not in codes}
    if codes:
        raise Untrusted(codes)
    return found


@dataclass(frozen=True)
class CodeFinder:
    """`received` has the snapshots of the `bundle` that is not yet in the store."""

    store: Store
    trust: bool
    received: Mapping[str, Snapshot]
    bundle: Path | None = None

    def today(self, record: Record, is_gate: bool) -> EngineSource:
        """Finds today's code. A user's engine that is gone runs from its snapshot, unless `is_gate`."""
        if record.imported:  # Another tool measured it, so our kernels run instead.
            return self.named("numba-cpu" if record.cell.engine.device == "cpu" else AUTOMATIC, record)
        engine = _engine_of(record)
        if engine.name in BUILT_IN:
            return registry.built_in(engine.name)
        try:
            code = _users_code(record)
        except ValueError as error:
            raise InputError(f"today's code of the engine {engine.name}: {error}") from None
        if code is None:
            if is_gate:
                raise InputError(
                    f"today's code of the engine {engine.name} is not to be found, so there is nothing "
                    "to judge; name its file with --engine"
                )
            source = self.recorded(record)
            notify(
                f"the engine {engine.name} is not to be found here, so its recorded code stands for today's"
            )
            return source
        source = registry.users(engine.family, engine.device, code).with_params(engine.params)
        note = authorship.note_of(engine.code_hash)
        # The record's own word for its hash and files proves nothing: anyone can write a record.
        is_own = note and note.file == code.file and set(code.depends) <= set(note.depends)
        if code.file and not (is_own or authorship.note_of(source.snapshot.hash)):
            files = ", ".join(code.files)
            self._require_trust(record, [f"the files in this folder that the record names: {files}"], False)
        if twin := _twin_in_this_checkout(code):
            return registry.users(engine.family, engine.device, twin).with_params(engine.params)
        return source

    def named(self, name: str, record: Record) -> EngineSource:
        """Finds what --engine names: a built-in or installed engine, or a file for the record's device."""
        document, fields = Document("--engine", Path(), {}), {"name": name}
        if name.endswith(".py"):
            fields["device"] = record.cell.engine.device or "cpu"
        entry = document.parse(EngineEntry, fields)
        source = document.attempt((), lambda: find_engine(document, entry, notify))
        # Another engine of the user's gets those of the record's params that its code has a name for.
        code = b"".join(path.read_bytes() for path in source.user_files.values() if path.suffix == ".py")
        words = set(re.findall(r"\w+", code.decode(errors="replace")))
        return source.with_params(
            {key: text for key, text in record.cell.engine.params.items() if key in words}
        )

    def workload(self, record: Record) -> Snapshot | None:
        """Returns the code of a user's workload. It always runs as recorded, since an edit makes another."""
        if not isinstance(problem := record.cell.problem, UserProblem):
            return None
        snapshot = self._read(problem.code, f"the workload file {problem.file} of record {record.id}", "")
        if not any(Path(name).name == MAIN for name in snapshot.files):
            raise InputError(f"record {record.id} names a snapshot that holds no workload file")
        if not authorship.note_of(snapshot.hash):
            self._require_trust(record, [])
        notify(f"{problem.file} runs as it was recorded; an edit to it since then is not measured")
        return snapshot

    def recorded(self, record: Record) -> EngineSource:
        engine = _engine_of(record)
        ours = registry.built_in(engine.name) if engine.name in BUILT_IN else None
        if ours and ours.snapshot.hash == engine.code_hash:
            return ours
        snapshot = self._snapshot(record)
        if not authorship.note_of(snapshot.hash):
            self._require_trust(record, describe_engine(snapshot, record))
        version = (ours.engine if ours else engine).version
        here = engine.changed(libraries=versions(engine.libraries), version=version)
        restored = software([]).changed(
            commit=record.software.commit, project=record.software.project, restored=True
        )
        return EngineSource(here, snapshot, restored, registry.obstacle(engine), is_recorded=True)

    def is_at_hand(self, record: Record) -> bool:
        """Says whether the record's code is here and sound, and one that this user snapshotted."""
        try:
            return bool(authorship.note_of(self._snapshot(record).hash))
        except InputError:
            return False

    def _snapshot(self, record: Record) -> Snapshot:
        remedy = ", or replay without --paired, on an engine that you have (--engine)"
        return self._read(record.cell.engine.code_hash or "", f"the code of record {record.id}", remedy)

    def _read(self, code_hash: str, what: str, remedy: str) -> Snapshot:
        if code_hash in self.received:
            return self.received[code_hash]
        return stored_snapshot(self.store.source_path(code_hash), what, remedy)

    def _require_trust(self, record: Record, engine: list[str], is_snapshot: bool = True) -> None:
        """One flag trusts all of a record's code, so the message names its workload file too."""
        parts = list(engine)
        if isinstance(problem := record.cell.problem, UserProblem) and not authorship.note_of(problem.code):
            is_snapshot = True
            parts += describe_workload(
                self._read(problem.code, f"the workload file {problem.file}", ""), problem
            )
        about = f"record {record.id}, by {record.user}, runs code that you did not snapshot:"
        lines = [about, *(f"  {each}" for each in parts)]
        if self.trust:
            notify("\n".join(lines))
            return
        is_away = self.bundle and not self.store.path(record.id).exists()
        first = f"benchbook import {shlex.quote(str(self.bundle))} && " * bool(is_away)
        lines += [f"  To read it without running it: {first}benchbook show {record.id} --code"] * is_snapshot
        raise Untrusted(
            {(record.cell.engine.code_hash, *parts, getattr(problem, "code", None)): "\n".join(lines)}
        )


def _engine_of(record: Record) -> Engine:
    if record.imported or not isinstance(record.cell.engine, Engine):
        raise InputError(
            f"record {record.id} is imported from {record.source}, so there is no code of its own to run; "
            "leave out --paired"
        )
    return record.cell.engine


def _users_code(record: Record) -> user_code.UserCode | None:
    """Looks at the record's path within this folder, then where this user had the files, then in packages."""
    engine = record.cell.engine
    places = [(note.file, note.depends)] if (note := authorship.note_of(engine.code_hash)) else []
    if engine.file:  # This comes first, so that a second checkout measures its own code.
        inside = [path for name in engine.depends if (path := _inside_this_folder(name))]
        places.insert(0, (_inside_this_folder(engine.file), tuple(inside)))
    for file, depends in places:
        if file and file.is_file():
            return user_code.from_file(file, [path for path in depends if path.is_file()])
    if entry := user_code.installed_engines().get(engine.family):
        noted = note.depends if note else ()
        return user_code.from_entry_point(entry, [path for path in noted if path.is_file()])
    return None


def _twin_in_this_checkout(code: user_code.UserCode) -> user_code.UserCode | None:
    """Finds the engine in the working folder's checkout, if it was last measured in another one."""
    if not code.file or code.file.is_relative_to(Path.cwd()):
        return None
    with suppress(GitError, OSError):
        here, there = Repository.around(Path.cwd()), Repository.around(code.root)
        if here and there and here != there and here.shares_history_with(there):

            def moved(path: Path) -> Path:
                return here.top / path.relative_to(there.top) if path.is_relative_to(there.top) else path

            if moved(code.file).is_file():
                depends = [each for each in map(moved, code.depends) if each.is_file()]
                try:
                    return user_code.from_file(moved(code.file), depends)
                except ValueError as error:
                    raise InputError(str(error)) from None
    return None


def _inside_this_folder(name: str) -> Path | None:
    path = Path(name)
    return None if path.is_absolute() or ".." in path.parts else path.absolute()
