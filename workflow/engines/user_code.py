"""Finds, without running anything, the files and libraries that a user's engine is made of."""

import ast
import glob
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib import metadata
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

ENTRY_POINT_GROUP = "benchbook.engines"
MAX_BYTES = 64 << 20


@dataclass(frozen=True)
class UserCode:
    root: Path  # goes on sys.path
    module: str
    files: tuple[Path, ...]  # the engine's own file first
    distributions: frozenset[str]
    depends: tuple[Path, ...]
    file: Path | None  # None for an installed package

    @property
    def folder(self) -> Path:
        """The deepest folder that holds everything."""
        return Path(os.path.commonpath([self.root, *self.files]))


def installed_engines() -> dict[str, metadata.EntryPoint]:
    return {entry.name: entry for entry in metadata.entry_points(group=ENTRY_POINT_GROUP)}


def from_file(file: Path, depends: list[Path]) -> UserCode:
    """Raises ValueError for a file that is missing or is not Python."""
    if not file.is_file():
        raise ValueError(f"there is no file {file}")
    if file.suffix != ".py" or "." in file.stem:
        raise ValueError(f"{file} must be a Python file, with no dot in its name but that of .py")
    file = file.parent.resolve() / file.name
    return _collect(file.parent, file.stem, depends, package=None)


def from_entry_point(entry: metadata.EntryPoint, depends: list[Path]) -> UserCode:
    package = entry.module.split(".")[0]
    spec = find_spec(package)  # of a top-level name, this imports nothing
    place = spec and next(iter(spec.submodule_search_locations or []), spec.origin)
    if not place or entry.attr:
        raise ValueError(f"the entry point {entry.name} = {entry.value} must name an installed module")
    code = _collect(Path(place).parent.resolve(), entry.module, depends, package)
    own = {entry.dist.name} if entry.dist else set()
    return replace(code, distributions=code.distributions | own)


def matching(folder: Path, pattern: str) -> list[Path]:
    """The files that a `depends` pattern names. A folder stands for all that is in it."""
    found = glob.glob(str(Path(pattern).expanduser()), root_dir=folder, recursive=True)  # noqa: PTH207
    paths = [(folder / name).resolve() for name in found]
    files = [each for path in paths for each in (path.rglob("*") if path.is_dir() else [path])]
    if not (files := [path for path in files if path.is_file() and "__pycache__" not in path.parts]):
        raise ValueError(f"no file matches {pattern!r}")
    return files


def _collect(root: Path, module: str, depends: list[Path], package: str | None) -> UserCode:
    """Follows imports through `root`, or only through `package` where the root holds other libraries too."""
    files: dict[str, Path | None] = {}
    outside: set[str] = set()
    pending = [module]
    while pending:
        name = pending.pop()
        top = name.split(".")[0]
        if name in files:
            continue
        files[name] = path = _locate(root, name) if package in (None, top) else None
        if "." in name:
            pending.append(name.rpartition(".")[0])
        elif path is None:
            outside.add(top)
        if path and path.suffix == ".py":
            pending += _imports(path, name)
    if files[module] is None:
        raise ValueError(f"there is no module {module} in {root}")
    paths = tuple(dict.fromkeys([*filter(None, files.values()), *depends]))
    if sum(path.stat().st_size for path in paths) > MAX_BYTES:
        raise ValueError(f"the engine's files are larger than the limit of {MAX_BYTES >> 20} MiB")
    outside -= sys.stdlib_module_names
    owners = metadata.packages_distributions() if outside - {"numpy"} else {}
    distributions = frozenset(name for top in outside for name in owners.get(top, []))
    return UserCode(root, module, paths, distributions, tuple(depends), None if package else paths[0])


def _locate(root: Path, name: str) -> Path | None:
    *packages, leaf = name.split(".")
    spec = PathFinder.find_spec(leaf, [str(root.joinpath(*packages))])
    return Path(spec.origin) if spec and spec.origin else None


def _imports(path: Path, name: str) -> Iterator[str]:
    try:
        tree = ast.parse(path.read_bytes())
    except SyntaxError as error:
        raise ValueError(f"{path}, line {error.lineno}: {error.msg}") from None
    except OSError as error:
        raise ValueError(f"{path}: {error.strerror}") from None
    package = name.split(".") if path.name == "__init__.py" else name.split(".")[:-1]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else []
            yield from (".".join(filter(None, [*base, node.module, alias.name])) for alias in node.names)
