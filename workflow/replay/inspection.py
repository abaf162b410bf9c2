"""Sets a record's code beside what is installed here, so that a user can read it before trusting it."""

import difflib
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

from ...kernels.problems import UserProblem
from ..base.errors import BenchbookError, InputError, counted
from ..base.files import PACKAGE
from ..engines import registry
from ..engines.catalogue import BUILT_IN
from ..engines.snapshot import MANIFEST, Snapshot
from ..records.schema import Record
from ..records.store import Store
from ..workloads.files.source import MAIN

_NAMES_SHOWN = 6


def describe_engine(snapshot: Snapshot, record: Record) -> list[str]:
    """Says which of an engine's files are the same as those here."""
    lines = []
    if users := _under("user", snapshot):
        folder = PurePosixPath(record.cell.engine.file or "").parent
        lines.append(f"the engine {record.cell.engine.family}: {_beside_this_folder(users, folder)}")
    ours = _under("engine", snapshot)
    if changed := [name for name, content in ours.items() if content != _file_in(PACKAGE, name)]:
        finding = (
            f"of which {len(changed)} differ{'s' * (len(changed) == 1)} from the benchbook installed here"
        )
        lines.append(f"{counted(len(ours), 'file')} of benchbook's, {finding}: {_some(changed)}")
    else:
        lines.append(f"{counted(len(ours), 'file')} of benchbook's, all the same as those installed here")
    if others := [
        name for name in snapshot.files if not name.startswith(("user/", "engine/")) and name != MANIFEST
    ]:
        lines.append(f"further files: {_some(others)}")
    return lines


def describe_workload(snapshot: Snapshot, problem: UserProblem) -> list[str]:
    name = PurePosixPath(problem.file).name
    files = {
        path.removeprefix("user/").replace(MAIN, name): content for path, content in snapshot.files.items()
    }
    return [
        f"the workload file {problem.file}: {_beside_this_folder(files, PurePosixPath(problem.file).parent)}"
    ]


def listing(record: Record, store: Store) -> Iterator[str]:
    """Yields all the code that a replay may run: users' files whole, and benchbook's as a diff to ours."""
    engine, problem = record.cell.engine, record.cell.problem
    if not engine.code_hash:
        raise InputError(f"record {record.id} is imported from {record.source}, so it has no code")
    hashes = {f"the engine {engine.family}": engine.code_hash}
    hashes |= {f"the workload file {problem.file}": problem.code} if isinstance(problem, UserProblem) else {}
    for owner, code_hash in hashes.items():
        path = store.source_path(code_hash)
        is_ours = not path.exists() and engine.name in BUILT_IN
        if is_ours and registry.built_in(engine.name).snapshot.hash == code_hash:
            yield f"# The code of {owner} is the same as that installed here."
            continue
        snapshot = stored_snapshot(path, f"the code of {owner}")
        yield f"# The code of {owner}, from {path}"
        yield from _files_of(snapshot)


def stored_snapshot(path: Path, what: str, remedy: str = "") -> Snapshot:
    """Reads a snapshot from the store, or says how to get it."""
    if not path.exists():
        raise InputError(f"{what} is not here ({path}); import a bundle that has its sources{remedy}")
    try:
        return Snapshot.read(path)
    except BenchbookError as error:
        raise InputError(f"{error}; import it again") from None


def _files_of(snapshot: Snapshot) -> Iterator[str]:
    same = 0
    for name, content in sorted(snapshot.files.items(), reverse=True):  # Users' files come first.
        installed = _file_in(PACKAGE, name.removeprefix("engine/")) if name.startswith("engine/") else None
        if content == installed:
            same += 1
            continue
        yield from ("", f"# ==== {name}")
        if b"\0" in content:
            yield f"# {len(content):,} bytes that are not text. Compiled code cannot be read here."
        elif installed is None:
            yield from _lines(content)
        else:
            yield from difflib.unified_diff(
                _lines(installed), _lines(content), "installed", "recorded", lineterm=""
            )
    if same:
        yield from (
            "",
            f"# The rest, {counted(same, 'file')}, is the same as in the benchbook installed here.",
        )


def _lines(content: bytes) -> list[str]:
    """Splits where Python does, so that no line of code can hide at the end of a comment."""
    return [line.decode(errors="backslashreplace").expandtabs() for line in content.splitlines()]


def _under(folder: str, snapshot: Snapshot) -> dict[str, bytes]:
    prefix = f"{folder}/"
    return {
        name.removeprefix(prefix): each for name, each in snapshot.files.items() if name.startswith(prefix)
    }


def _beside_this_folder(files: Mapping[str, bytes], folder: PurePosixPath) -> str:
    groups: dict[str, list[str]] = {}
    for name, content in files.items():
        found = [each for path in (name, str(folder / name)) if (each := _file_in(Path(), path)) is not None]
        state = "the same as" if content in found else "different from that" if found else "not"
        groups.setdefault(state, []).append(name)
    return "; ".join(f"{_some(names)} ({state} in this folder)" for state, names in groups.items())


def _file_in(folder: Path, name: str) -> bytes | None:
    """A record chooses the name, so a path that leads out of the folder is not read."""
    path = folder / name
    is_inside = not Path(name).is_absolute() and ".." not in path.relative_to(folder).parts
    return path.read_bytes() if is_inside and path.is_file() else None


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN} more" * (len(names) > _NAMES_SHOWN)
    return ", ".join(names[:_NAMES_SHOWN]) + more
