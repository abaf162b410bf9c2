"""Runs a workload file from its unpacked snapshot, and traces each of its faults to a file and a line."""

import faulthandler
import inspect
import random
import re
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import chdir, contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from ...base.errors import BadWorkload, Unfit
from .source import MAIN, with_values

_NAME = "benchbook_workload"
_OUT_OF_MEMORY = "can't allocate memory"  # PyTorch's RuntimeError says this.


class NoMemory(Unfit):
    pass


class Script:
    """`path` is the file within its snapshot, and `file` the name that its user knows it by.

    With `timeout_s`, a call that takes longer ends the process, with a traceback on standard error.
    """

    def __init__(self, path: Path, file: str, timeout_s: float | None = None) -> None:
        self._path, self.file, self._timeout_s = path.absolute(), file, timeout_s
        self._module = ModuleType(_NAME)
        self._module.__file__ = str(path)
        self._own = {_NAME: self._module}  # the file, and the modules beside it that it has imported

    def twin(self) -> "Script":
        """Returns the same file, not yet run."""
        return Script(self._path, self.file, self._timeout_s)

    def run(self, values: Mapping[str, Any], seed: int) -> None:
        """Runs the file's top level, where `values` replace those of its assignments."""
        with self.calling(None), seeded(seed):
            tree = with_values(self._path.read_bytes(), str(self._path), values)
            exec(compile(tree, str(self._path), "exec", dont_inherit=True), vars(self._module))

    def get(self, name: str) -> Any:
        return getattr(self._module, name, None)

    def function(self, name: str) -> Callable[..., Any]:
        if not callable(found := self.get(name)):
            raise self.fault(None, f"it defines no function `{name}`")
        return found  # type: ignore[no-any-return]

    def fault(self, function: object, cause: str) -> BadWorkload:
        return BadWorkload(f"{self.place_of(function)}: {cause}")

    def place_of(self, function: object) -> str:
        code = getattr(inspect.unwrap(function), "__code__", None) if callable(function) else None
        return self.place_among([(code.co_filename, code.co_firstlineno)] if code else [])

    def place_among(self, frames: Iterable[tuple[str, int | None]]) -> str:
        """Returns the first of these files and lines that is the workload's, or else its first line."""
        for name, line in frames:
            if (path := Path(name)).is_relative_to(self._path.parent):
                shown = self.file if path.name == MAIN else path.relative_to(self._path.parent)
                return f"{shown}, line {line}"
        return f"{self.file}, line 1"

    def place_in_log(self, log: str) -> str | None:
        """Reads the traceback that Python's fault handler prints when a process hangs or crashes."""
        frames = re.findall(r'^  File "(.*)", line (\d+) in ', log, re.MULTILINE)
        own = [(name, int(line)) for name, line in frames if Path(name).is_relative_to(self._path.parent)]
        return self.place_among(own) if own else None

    def stay(self) -> None:
        """Makes the workload's modules importable for good, for an engine that times its own code."""
        sys.modules.update(self._own)
        sys.path.insert(0, str(self._path.parent))

    @contextmanager
    def calling(self, function: object) -> Iterator[None]:
        """Blames the workload for what goes wrong in the block, at `function` if no line of its is active."""
        if self._timeout_s:
            faulthandler.dump_traceback_later(self._timeout_s, exit=True)
        try:
            with self._own_modules(), chdir(self._path.parent):  # Its relative paths find its `depends`.
                yield
        except (BadWorkload, Unfit):
            raise
        except (Exception, SystemExit) as error:
            frames = [(each.filename, each.lineno) for each in traceback.extract_tb(error.__traceback__)]
            own = [each for each in reversed(frames) if Path(each[0]).is_relative_to(self._path.parent)]
            place = self.place_among(own) if own else self.place_of(function)
            message = " ".join(str(error).split())[:300]
            if isinstance(error, MemoryError) or _OUT_OF_MEMORY in message:
                raise NoMemory(f"{place}: {message.rpartition('Allocator: ')[2]}") from None
            cause = f"{type(error).__name__}: {message}".removesuffix(": ")
            if "read-only" in message:
                cause += "; the inputs are used again, so copy one before you change it"
            elif isinstance(error, FileNotFoundError):
                cause += "; a copy of the file runs, so list its data files under the entry's `depends`"
            raise BadWorkload(f"{place}: {cause}") from None
        finally:
            if self._timeout_s:
                faulthandler.cancel_dump_traceback_later()

    @contextmanager
    def _own_modules(self) -> Iterator[None]:
        """An engine may have another version of a helper of the same name, so each must see only its own."""
        root = self._path.parent
        tops = {_NAME, *(each.relative_to(root).parts[0].removesuffix(".py") for each in root.rglob("*.py"))}

        def take_out() -> dict[str, ModuleType]:
            names = [name for name in sys.modules if name.partition(".")[0] in tops]
            return {name: sys.modules.pop(name) for name in names}

        others = take_out()
        sys.modules.update(self._own)
        sys.path.insert(0, str(root))
        try:
            yield
        finally:
            sys.path.remove(str(root))
            self._own = take_out()
            sys.modules.update(others)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds the global generators for the block. Afterwards they are unseeded, so that any use shows."""

    def seed_all(value: int) -> None:
        random.seed(value)
        np.random.seed(value % 2**32)
        if torch := sys.modules.get("torch"):
            torch.manual_seed(value)

    seed_all(seed)
    try:
        yield
    finally:
        seed_all(random.SystemRandom().getrandbits(63))


def argument_names(function: Callable[..., Any], count: int) -> list[str]:
    """Names a call's arguments after the function's parameters, or else by their places."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):  # A compiled function may have no signature.
        parameters = []
    named = [
        each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)
    ]
    names = named[:count] + [f"input{index}" for index in range(len(named), count)]
    return [f"the_{name}" if re.fullmatch(r"output\d*", name) else name for name in names]
