"""Uses `torch.compile` so that compiling is over before the timing, and nothing runs eagerly unnoticed."""

import os
import shlex
import shutil
import sys
import sysconfig
import time
import traceback
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from ...kernels.cache import cache_root
from ...kernels.problems import Pass
from .interface import Arrays, Setup, Unsupported
from .torch_peer import PeerModuleProgram, skipping_what_is_lacking

Function = Callable[..., Any]
# With any of these variables, a compiled function may run eagerly and say nothing.
_SILENCERS = ("TORCH_COMPILE_DISABLE", "TORCHDYNAMO_DISABLE", "TORCHDYNAMO_SUPPRESS_ERRORS")


def set_up_inductor(setup: Setup) -> None:
    """Call this before the process first compiles. PyTorch reads the variables when it loads its compiler."""
    _require_tools(setup)
    for name in _SILENCERS:
        os.environ.pop(name, None)
    os.environ["TORCHINDUCTOR_FREEZING"] = "1"  # The tracer ignores the option of this name.
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # A pool of workers would live on into the timing.
    folder = str(cache_root() / f"inductor-{torch.__version__}")
    if shlex.quote(folder) == folder:  # Inductor does not quote its paths. It has a folder of its own too.
        os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", folder)


def _require_tools(setup: Setup) -> None:
    if setup.device == "cpu":
        language, variable, usual = "C++", "CXX", ["clang++" if sys.platform == "darwin" else "g++"]
    else:
        language, variable, usual = "C", "CC", ["gcc", "clang"]  # Triton builds its launchers with it.
        if not find_spec("triton"):
            raise Unsupported("torch.compile needs Triton on a GPU; install the package triton")
        if torch.cuda.get_device_capability() < (7, 0):
            raise Unsupported("torch.compile needs a GPU of compute capability 7.0 or more")
    names = [os.environ[variable]] if variable in os.environ else usual
    if not any(map(shutil.which, names)):
        remedy = f"install one, or set {variable} to its path"
        raise Unsupported(f"torch.compile needs a {language} compiler, and {names[0]} is not found; {remedy}")
    folders = (sysconfig.get_path("include"), sysconfig.get_config_var("INCLUDEPY"))
    if not any(each and Path(each, "Python.h").is_file() for each in folders):
        raise Unsupported("torch.compile needs Python's C headers; install them, as with python3-dev")


class Compiler:
    """Compiles a program's functions. With `freezes`, a module's parameters become constants of its code."""

    def __init__(self, freezes: bool) -> None:
        self.freezes, self.spent_s = freezes, 0.0
        self._breaks = "none"

    def compiled(self, function: Function, exercise: Callable[[Function], object]) -> Function:
        """Returns the function compiled for static shapes. `exercise` calls it as the timed calls will."""
        start = time.perf_counter()
        try:
            result = self._attempt(function, exercise, is_whole=True)
        except Exception as error:  # Any other cause than a graph break is raised again below.
            traceback.print_exc()
            graphs = _count_graphs(function, exercise)
            cause = str(error).strip().partition("\n")[0]
            if not graphs:
                raise Unsupported(f"torch.compile would run all of this eagerly: {cause}") from None
            result = self._attempt(function, exercise, is_whole=False)
            self._breaks = f"{graphs} graph{'s' * (graphs > 1)}, and the rest runs eagerly: {cause:.100}"
        self.spent_s += time.perf_counter() - start
        return result

    def algorithms(self) -> dict[str, str]:
        is_tuned = os.environ.get("TORCHINDUCTOR_MAX_AUTOTUNE") == "1"
        notes = {"mode": "compiled" + ", max-autotune" * is_tuned, "graph breaks": self._breaks}
        return notes | ({"weights": "frozen"} if self.freezes else {})

    def _attempt(
        self, function: Function, exercise: Callable[[Function], object], is_whole: bool
    ) -> Function:
        options: dict[str, Any] = {"freezing": self.freezes}
        result = torch.compile(function, fullgraph=is_whole, dynamic=False, options=options)
        for _ in range(2):  # A module may change its own state in its first call, and so be compiled again.
            exercise(result)
        return result


def _count_graphs(function: Function, exercise: Callable[[Function], object]) -> int:
    """Traces the function without compiling it, and counts the pieces into which it falls."""
    graphs = []

    def note(graph: torch.fx.GraphModule, _inputs: object) -> Function:
        graphs.append(graph)
        return graph.forward

    torch.compiler.reset()
    exercise(torch.compile(function, backend=note, dynamic=False))
    torch.compiler.reset()
    return len(graphs)


def never_compiling(run: Callable[[], object]) -> Callable[[], None]:
    """Makes a run skip the cell where it would otherwise compile."""

    def guarded() -> None:
        try:
            with torch.compiler.set_stance("fail_on_recompile"):
                run()
        except RuntimeError as error:
            if "fail_on_recompile" not in str(error):
                raise
            traceback.print_exc()
            raise Unsupported(
                "torch.compile would compile again in a timed call, "
                "since a shape or a branch depends on the inputs' values or on earlier calls"
            ) from None

    return guarded


class CompiledModuleProgram(PeerModuleProgram):
    """Runs a workload's own module, compiled with frozen weights."""

    def __init__(self, module: Any, setup: Setup) -> None:
        self._compiler = Compiler(freezes=True)
        self._forward: Function = self._compile
        super().__init__(module, setup)

    @property
    def compile_s(self) -> float:
        return self._compiler.spent_s

    def load(self, inputs: Arrays) -> None:
        super().load(inputs)
        if self._forward == self._compile:
            with skipping_what_is_lacking(self._peers_setup), torch.no_grad():
                for call in self._calls.values():
                    call()
            super().load({})  # This binds the inputs to the compiled function.

    def runner(self, name: Pass, calls: int) -> Callable[[], object]:
        return never_compiling(super().runner(name, calls))

    def algorithms(self) -> dict[str, str]:
        return super().algorithms() | self._compiler.algorithms()

    def _compile(self, *arguments: Any) -> None:
        self._forward = self._compiler.compiled(self._model, lambda forward: forward(*arguments))

    def _function(self, name: str) -> tuple[Function, bool]:
        return self._forward, False
