"""An engine's code, frozen: a zip named by the hash of what is in it.

    engine.json   the interface version, the adapter module and its options
    engine/       the adapter and the kernels that it runs, laid out as in this package
    user/         a user's file, the local modules that it imports, and its `depends`

Workers import the adapter from the unpacked zip, so the code that runs is the code that is recorded.
"""

import hashlib
import importlib
import importlib.machinery
import importlib.util
import json
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from ...kernels.cache import cache_root
from ...kernels.problems import Problem
from ..errors import BenchbookError
from ..records import archives
from ..records.identity import canonical, content_id
from ..records.store import write_whole

if TYPE_CHECKING:  # it imports NumPy, which planning does without
    from .interface import Program, Setup

# Of interface.py; raise it when that changes in a way that older snapshots cannot follow.
INTERFACE = 2  # 2 added networks for inference
MANIFEST = "engine.json"
_MAX_BYTES = 128 << 20
_PACKAGE = "benchbook_snapshot"


@dataclass(frozen=True)
class Snapshot:
    files: Mapping[str, bytes]

    @classmethod
    def of(cls, adapter: str, options: Mapping[str, str], files: Mapping[str, bytes]) -> "Snapshot":
        manifest = {"interface": INTERFACE, "adapter": adapter, "options": dict(options)}
        return cls({MANIFEST: canonical(manifest), **files})

    @classmethod
    def parse(cls, source: Path | bytes, code_hash: str) -> "Snapshot":
        snapshot = cls(archives.unpack(source, _MAX_BYTES))
        if snapshot.hash != code_hash:
            raise ValueError("it does not match its hash, so it was edited or damaged")
        return snapshot

    @classmethod
    def read(cls, path: Path) -> "Snapshot":
        try:
            return cls.parse(path, path.stem)
        except ValueError as error:
            raise BenchbookError(f"{path}: {error}") from None

    @cached_property
    def hash(self) -> str:
        return content_id({name: hashlib.sha256(content).hexdigest() for name, content in self.files.items()})

    def save(self, path: Path) -> None:
        """Writes the zip, unless a sound one is there."""
        try:
            Snapshot.read(path)
        except BenchbookError:
            write_whole(path, archives.pack(self.files))

    def unpack(self) -> Path:
        """The folder of these files. Sound files are left alone, since numba's cache goes by their dates."""
        folder = cache_root() / f"code-{self.hash}"
        for name, content in self.files.items():
            path = folder / name
            if not (path.is_file() and path.read_bytes() == content):
                write_whole(path, content)
        return folder

    def user_files(self) -> list[str]:
        return sorted(name.removeprefix("user/") for name in self.files if name.startswith("user/"))

    def changed(self, user_files: Mapping[str, Path]) -> list[str]:
        """A user's code runs where it lies, so that it finds its neighbours. These files differ by now."""
        return [
            name
            for name, path in user_files.items()
            if not (path.is_file() and path.read_bytes() == self.files[f"user/{name}"])
        ]


class Adapter(Protocol):
    def prepare(self, problem: Problem, setup: "Setup") -> "Program": ...


@dataclass(frozen=True)
class _BeforeInference:
    """Such code would pass over the fields that it does not know, and compute something else."""

    adapter: Adapter
    unsupported: type[Exception]

    def prepare(self, problem: Problem, setup: "Setup") -> "Program":
        if problem.op == "network" and problem.inference:
            raise self.unsupported("this recorded code is older than networks for inference")
        return self.adapter.prepare(problem, setup)


@dataclass(frozen=True)
class Imported:
    adapter: Adapter
    options: dict[str, str]
    unsupported: type[Exception]  # the snapshot's own `interface.Unsupported`

    def fallbacks(self, problem: Problem, device: str) -> list[str]:
        """The engine's slower ways to run, for when its fastest misses the error limits. Most have none.

        An adapter names them, in order, with a function `fallbacks` of these arguments. It is then told
        which to use in the option `fallback`, and repeats that in its `algorithms`.
        """
        return list(getattr(self.adapter, "fallbacks", lambda *_: ())(problem, device))

    def compile_ahead(self, problem: Problem, setup: "Setup", cores: int) -> None:
        """Has the engine fill its cache of compiled code, if its adapter has a function of this name.

        Other processes are at work meanwhile, so that function must time nothing.
        """
        getattr(self.adapter, "compile_ahead", lambda *_: None)(problem, setup, cores)


def import_snapshot(folder: Path) -> Imported:
    manifest = json.loads((folder / MANIFEST).read_bytes())
    if manifest["interface"] > INTERFACE:
        raise BenchbookError("this snapshot needs a newer benchbook")
    spec = importlib.machinery.ModuleSpec(_PACKAGE, None, is_package=True)
    spec.submodule_search_locations = [str(folder / "engine")]
    sys.modules[_PACKAGE] = importlib.util.module_from_spec(spec)
    engines = f"{_PACKAGE}.workflow.engines"
    adapter: Adapter = importlib.import_module(f"{engines}.{manifest['adapter']}")
    unsupported = importlib.import_module(f"{engines}.interface").Unsupported
    if manifest["interface"] < 2:
        adapter = _BeforeInference(adapter, unsupported)
    return Imported(adapter, manifest["options"], unsupported)
