"""Lets recorded code find its own data files, even where it opens them relative to the working folder."""

from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from ..engines.registry import EngineSource


def workdir_for(source: EngineSource, folder: Path) -> Path | None:
    """Fills `folder` with links to the working folder, but with each edited `depends` as recorded.

    Returns None if the engine has no such file, and can run in the working folder itself.
    """
    if not (edited := _edited(source)):
        return None
    _mirror(Path.cwd(), folder, edited)
    return folder


def _edited(source: EngineSource) -> dict[tuple[str, ...], bytes]:
    files, edited = source.snapshot.files, {}
    for path in map(PurePosixPath, source.engine.depends):
        if not path.parts or path.is_absolute() or ".." in path.parts:  # Anyone can write a record.
            continue
        # A snapshot names a file from the engine's folder, which may lie above or below the working folder.
        names = (name for name in files if name.startswith("user/") and _end_alike(name, path))
        name = max(names, key=lambda each: (each == f"user/{path}", len(each)), default=None)
        if name and not (Path(path).is_file() and Path(path).read_bytes() == files[name]):
            edited[path.parts] = files[name]
    return edited


def _end_alike(name: str, path: PurePosixPath) -> bool:
    parts = PurePosixPath(name).parts[1:]
    return all(one == other for one, other in zip(reversed(parts), reversed(path.parts), strict=False))


def _mirror(real: Path, folder: Path, files: Mapping[tuple[str, ...], bytes]) -> None:
    folder.mkdir(parents=True)
    own = {parts[0] for parts in files}
    for name in {each.name for each in real.glob("*")} - own:
        (folder / name).symlink_to(real / name)
    for name in own:
        if (name,) in files:
            (folder / name).write_bytes(files[name,])
        else:
            _mirror(
                real / name, folder / name, {key[1:]: each for key, each in files.items() if key[0] == name}
            )
