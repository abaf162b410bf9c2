"""Notes which snapshots this user made, and from which files. The notes are private: they hold paths."""

from pathlib import Path

from platformdirs import user_config_path
from pydantic import ValidationError

from ..base.files import write_whole
from ..records.schema import Model
from ..records.store import Store
from .registry import EngineSource
from .snapshot import Snapshot


class Note(Model):
    file: Path | None = None
    depends: tuple[Path, ...] = ()


def keep(source: EngineSource, store: Store) -> None:
    """Stores the snapshot of code that this user chose to run, and notes it as theirs."""
    note = Note(file=source.code.file, depends=source.code.depends) if source.code else Note()
    keep_snapshot(source.snapshot, store, note)


def keep_snapshot(snapshot: Snapshot, store: Store, note: Note | None = None) -> None:
    snapshot.save(store.source_path(snapshot.hash))
    if note_of(snapshot.hash) != (note := note or Note()):
        write_whole(_path(snapshot.hash), note.model_dump_json().encode())


def note_of(code_hash: str | None) -> Note | None:
    """Returns None for code that this user never snapshotted."""
    try:
        return Note.model_validate_json(_path(code_hash).read_bytes()) if code_hash else None
    except (OSError, ValidationError):
        return None


def _path(code_hash: str) -> Path:
    return user_config_path("benchbook") / "snapshots" / f"{code_hash}.json"
