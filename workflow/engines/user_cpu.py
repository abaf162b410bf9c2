"""A user's Python file, or an installed package, as an engine."""

import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType

from ...kernels.problems import Problem
from .interface import Program, Setup
from .tensors import ModuleProgram, TensorProgram, users_model


def prepare(problem: Problem, setup: Setup) -> Program:
    engine = import_user_module(setup)
    if problem.op == "module":
        return ModuleProgram(users_model(engine, setup), setup)
    return TensorProgram(engine, setup, takes_tensors=getattr(engine, "BENCHBOOK_ARRAYS", None) == "torch")


def import_user_module(setup: Setup) -> ModuleType:
    root, name = Path(setup.options["folder"], setup.options["root"]), setup.options["module"]
    sys.path.insert(0, str(root))
    kernels = Path(setup.options["snapshot"], "engine", "kernels")
    if (kernels / "cpu").is_dir():  # The engine calls benchbook's kernels, so it gets those of its snapshot.
        sys.modules["benchbook.kernels"].__path__.insert(0, str(kernels))
    if name not in sys.modules:
        return importlib.import_module(name)
    # The file is named like a module that the worker has loaded, such as random.py.
    spec = importlib.util.spec_from_file_location(f"user_{name}", root / f"{name}.py")
    assert spec is not None and spec.loader is not None
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
