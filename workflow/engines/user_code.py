"""Finds, without running anything, the files and libraries that a user's engine is made of."""

import ast
import glob
import os
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from importlib import metadata
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

from ...kernels.cache import cache_root
from ..base.files import PACKAGE

ENTRY_POINT_GROUP = "benchbook.engines"
MAX_BYTES = 64 << 20


_INSTALLED = ("site-packages", "dist-packages")


@dataclass(frozen=True)
class UserCode:
    root: Path  # the folder that goes on sys.path
    module: str
    modules: dict[str, Path]  # the files by their paths under their root, with the engine's own first
    distributions: frozenset[str]
    depends: tuple[Path, ...]
    file: Path | None  # None for an installed package

    @property
    def folder(self) -> Path:
        """The deepest folder that holds both the root and the `depends` near it."""
        return Path(os.path.commonpath([self.root, *filter(self._is_near, self.depends)]))

    @property
    def files(self) -> dict[str, Path]:
        """The files by their names in a snapshot. Modules from other roots are placed under this root."""
        folder = self.folder
        named = {
            (self.root / name).relative_to(folder).as_posix(): path for name, path in self.modules.items()
        }
        for index, path in enumerate(self.depends):
            near = self._is_near(path)
            named[path.relative_to(folder).as_posix() if near else f"elsewhere/{index}/{path.name}"] = path
        return named

    def _is_near(self, path: Path) -> bool:
        """Says whether a path and the root share a folder that is not above the user's home."""
        shared = Path(os.path.commonpath([self.root, path]))
        return shared == self.root or shared not in Path.home().resolve().parents


def is_local(path: Path) -> bool:
    """Says whether a module is the user's own: not part of Python, benchbook or an installed package."""
    ours = [PACKAGE / name for name in ("kernels", "platforms", "workflow")]
    versioned = (Path(sysconfig.get_path("stdlib")).resolve(), cache_root().resolve(), *ours)
    path = path.resolve()
    return not (set(path.parts) & set(_INSTALLED) or any(map(path.is_relative_to, versioned)))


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
    if entry.attr or not (root := _root_of(package)):
        raise ValueError(f"the entry point {entry.name} = {entry.value} must name an installed module")
    code = _collect(root, entry.module, depends, package)
    own = {entry.dist.name} if entry.dist else set()
    return replace(code, distributions=code.distributions | own)


def under(root: Path, code: UserCode, depends: list[Path]) -> UserCode:
    """Finds the same engine in another copy of its folder. Raises ValueError if it is missing there."""
    if code.file:
        return from_file(root / code.file.name, depends)
    found = _collect(root, code.module, depends, code.module.split(".")[0])
    return replace(found, distributions=found.distributions | code.distributions)


def matching(folder: Path, pattern: str) -> list[Path]:
    """Lists the files that a `depends` pattern names. A folder stands for all that is in it."""
    found = glob.glob(os.path.expanduser(pattern), root_dir=folder, recursive=True)  # noqa: PTH111, PTH207
    paths = [(folder / name).resolve() for name in found]
    files = [each for path in paths for each in (path.rglob("*") if path.is_dir() else [path])]
    if not (files := [path for path in files if path.is_file() and "__pycache__" not in path.parts]):
        raise ValueError(f"no file matches {pattern!r}")
    return files


def _collect(root: Path, module: str, depends: list[Path], package: str | None) -> UserCode:
    """Follows imports through `root` (only through `package`, if given) and through other local folders."""

    @cache
    def home_of(top: str) -> Path | None:
        if package in (None, top) and PathFinder.find_spec(top, [str(root)]):
            return root
        other = None if top in sys.stdlib_module_names or top == "benchbook" else _root_of(top)
        return other if other and is_local(other) else None

    modules: dict[str, Path] = {}
    seen: set[str] = set()
    pending = [module]
    while pending:
        if (name := pending.pop()) in seen or not name:
            continue
        seen.add(name)
        pending.append(name.rpartition(".")[0])
        if (home := home_of(name.split(".")[0])) and (path := _locate(home, name)):
            modules[path.relative_to(home).as_posix()] = path
            pending += _imports(path, name) if path.suffix == ".py" else ()
        elif name == module:
            raise ValueError(f"there is no module {module} in {root}")
    if sum(path.stat().st_size for path in {*modules.values(), *depends}) > MAX_BYTES:
        raise ValueError(f"its files are larger than the limit of {MAX_BYTES >> 20} MiB")
    outside = {name for name in seen if "." not in name and not home_of(name)} - sys.stdlib_module_names
    owners = metadata.packages_distributions() if outside - {"numpy"} else {}
    distributions = frozenset(name for top in outside for name in owners.get(top, [])) | (
        outside & {"benchbook"}
    )
    file = None if package else next(iter(modules.values()))
    return UserCode(root, module, modules, distributions, tuple(dict.fromkeys(depends)), file)


def _root_of(top: str) -> Path | None:
    """Finds the folder from which a top-level module would be imported, without importing it."""
    try:
        spec = find_spec(top)
    except (ImportError, ValueError):
        return None
    place = spec and next(
        iter(spec.submodule_search_locations or []), spec.origin if spec.has_location else None
    )
    return Path(place).parent.resolve() if place else None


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
