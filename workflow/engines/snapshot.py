"""An engine's code, frozen: a zip named by the hash of what is in it.

    engine.json   the interface version, the adapter module, its options, and the layers that it runs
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
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

from ...kernels import problems
from ...kernels.cache import cache_root
from ...kernels.problems import Problem, UserProblem
from ..base import archives
from ..base.errors import BenchbookError
from ..base.files import write_whole
from ..records.identity import canonical, content_id
from .catalogue import FIRST_LAYERS
from .interface import Program, Setup
from .older_functions import OlderFunctions

# Raise this when interface.py changes so that snapshots and harnesses of different ages would not fit.
# Version 2 added networks for inference. Version 3 added `Setup.calls`, and left `problems` to the harness.
# Version 4 added `rewrite`. Version 5 added dtypes, params, workload files and modules.
# Version 6 added sequences, and networks with several inputs or outputs.
INTERFACE = 6
MANIFEST = "engine.json"
_MAX_BYTES = 128 << 20
_PACKAGE = "benchbook_snapshot"
_ADAPTERS_BEFORE_3 = "workflow.engines"  # Later manifests say for themselves where their adapter lies.


@dataclass(frozen=True)
class Snapshot:
    files: Mapping[str, bytes]

    @classmethod
    def of(
        cls, adapter: str, options: Mapping[str, str], files: Mapping[str, bytes], layers: Sequence[str] = ()
    ) -> "Snapshot":
        module = f"{__package__}.{adapter}".partition(".")[2]
        manifest = {"interface": INTERFACE, "adapter": module, "options": dict(options), "layers": layers}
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
        """Returns a folder of these files. Sound ones are left alone, as numba's cache goes by dates."""
        folder = cache_root() / f"code-{self.hash}"
        for name, content in self.files.items():
            path = folder / name
            if not (path.is_file() and path.read_bytes() == content):
                write_whole(path, content)
        return folder

    def user_files(self) -> list[str]:
        return sorted(name.removeprefix("user/") for name in self.files if name.startswith("user/"))

    def changed(self, user_files: Mapping[str, Path]) -> list[str]:
        """Names the user's files that differ by now. They run where they lie, to find their neighbours."""
        return [
            name
            for name, path in user_files.items()
            if not (path.is_file() and path.read_bytes() == self.files[f"user/{name}"])
        ]


class Adapter(Protocol):
    def prepare(self, problem: Problem, setup: Setup) -> Program: ...


@dataclass(frozen=True)
class Imported:
    adapter: Adapter
    manifest: dict[str, Any]
    unsupported: type[Exception]  # the snapshot's own `interface.Unsupported`

    def prepare(self, problem: Problem, setup: Setup, runs_model_files: bool = False) -> Program:
        """Refuses a problem that the code is too old for, since it might compute something else."""
        if self.manifest["interface"] < 5 and (setup.dtype != "float32" or isinstance(problem, UserProblem)):
            raise self.unsupported("this recorded code is older than dtypes and workload files")
        if problem.op == "network" and problem.inference and self.manifest["interface"] < 2:
            raise self.unsupported("this recorded code is older than networks for inference")
        if self.manifest["interface"] < 6 and _has_sequences(problem):
            raise self.unsupported("this recorded code is older than transformers")
        layers = () if problem.op != "network" or (problem.model and runs_model_files) else problem.layers
        if newer := {layer.op for layer in layers} - set(self.manifest.get("layers", FIRST_LAYERS)):
            raise self.unsupported(f"this code has no layer {', '.join(sorted(newer))}")
        program = self.adapter.prepare(problem, setup)
        if (
            self.manifest["interface"] < 4
            and setup.device == "cpu"
            and hasattr(self.adapter, "FunctionProgram")
        ):
            return OlderFunctions(program, setup)
        return program

    def fallbacks(self, problem: Problem, setup: Setup) -> list[str]:
        """Lists the engine's slower ways to run, for when its fastest misses the error limits.

        An adapter names them, in order, with a function `fallbacks` of these arguments. It is then told
        which to use in the option `fallback`, and repeats that in its `algorithms`.
        """
        second = setup.device if self.manifest["interface"] < 5 else setup
        return list(getattr(self.adapter, "fallbacks", lambda *_: ())(problem, second))

    def compile_ahead(self, problem: Problem, setup: Setup, cores: int) -> None:
        """Has the engine fill its cache of compiled code, if its adapter has a function of this name.

        Other processes are at work meanwhile, so that function must time nothing.
        """
        getattr(self.adapter, "compile_ahead", lambda *_: None)(problem, setup, cores)


def _has_sequences(problem: Problem) -> bool:
    if problem.op != "network":
        return problem.op in ("layer_norm", "attention")
    shapes = (shape for layer in problem.layers for shape in (layer.in_shape, layer.out_shape))
    return bool(problem.tokens or problem.outputs) or 2 in map(len, shapes)


def import_snapshot(folder: Path) -> Imported:
    manifest = json.loads((folder / MANIFEST).read_bytes())
    if manifest["interface"] > INTERFACE:
        raise BenchbookError("this snapshot needs a newer benchbook")
    spec = importlib.machinery.ModuleSpec(_PACKAGE, None, is_package=True)
    spec.submodule_search_locations = [str(folder / "engine")]
    sys.modules[_PACKAGE] = importlib.util.module_from_spec(spec)
    module = f"{_PACKAGE}.{manifest['adapter']}"
    if manifest["interface"] < 3:
        module = f"{_PACKAGE}.{_ADAPTERS_BEFORE_3}.{manifest['adapter']}"
    else:
        sys.modules[f"{_PACKAGE}.kernels.problems"] = problems
    interface = importlib.import_module(f"{module.rpartition('.')[0]}.interface")
    return Imported(importlib.import_module(module), manifest, interface.Unsupported)
