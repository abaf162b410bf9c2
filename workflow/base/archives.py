"""Reads and writes zip files in memory. Nothing from one reaches the disk under a name that it chose."""

import io
import stat
import zipfile
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

MAX_ENTRIES = 200_000


def pack(files: Mapping[str, bytes]) -> bytes:
    """Zips the files, so that the same files always give the same bytes."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in sorted(files):
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (stat.S_IFREG | 0o644) << 16
            archive.writestr(entry, files[name], zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def unpack(source: Path | bytes, max_bytes: int) -> dict[str, bytes]:
    """Raises ValueError for a zip that is damaged, too large, or has links or paths that lead out of it."""
    try:
        with zipfile.ZipFile(io.BytesIO(source) if isinstance(source, bytes) else source) as archive:
            entries = archive.infolist()
            if len(entries) > MAX_ENTRIES or sum(entry.file_size for entry in entries) > max_bytes:
                raise ValueError(f"it unpacks past the limit of {max_bytes >> 20} MiB or {MAX_ENTRIES} files")
            named = {_safe_name(entry): entry for entry in entries}
            return {name: _read(archive, entry) for name, entry in named.items() if not name.endswith("/")}
    except ValueError:
        raise
    except Exception as error:  # zipfile reports damage through many unrelated types.
        raise ValueError(
            f"it is not a whole zip file ({getattr(error, 'strerror', None) or error})"
        ) from None


def _read(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    with archive.open(entry) as file:
        return file.read(entry.file_size + 1)  # The read is bounded, in case the stated size is false.


def _safe_name(entry: zipfile.ZipInfo) -> str:
    name = entry.filename.replace("\\", "/")  # Some Windows tools write backslashes.
    if name.startswith("/") or name[1:2] == ":" or ".." in PurePosixPath(name).parts:
        raise ValueError(f"the path {name!r} leads out of it")
    if stat.S_ISLNK(entry.external_attr >> 16):
        raise ValueError(f"{name!r} is a link")
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name!r} is not compressed with deflate; zip it again with the usual settings")
    return name
