"""Writes workload files, and checks engines against them in this process."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from textwrap import dedent
from types import SimpleNamespace

from benchbook.workflow.engines import user_cpu
from benchbook.workflow.engines.functions import FunctionProgram
from benchbook.workflow.engines.interface import Setup
from benchbook.workflow.engines.snapshot import Snapshot
from benchbook.workflow.grid.config import load_grid
from benchbook.workflow.measure.messages import Order
from benchbook.workflow.measure.repetition import Measurement
from benchbook.workflow.measure.sampling import HostClock
from benchbook.workflow.workloads.files.definition import UserDefinition
from benchbook.workflow.workloads.files.source import MAIN
from benchbook.workflow.workloads.files.survey import survey
from making import make_cell, make_settings
from running import write_grid

SOFTMAX = """
def inputs(rng, rows=8, cols=200):
    return (rng.standard_normal((rows, cols)),)

def reference(x):
    e = np.exp(x - x.max(1, keepdims=True))
    return e / e.sum(1, keepdims=True)
"""
_IMPORTS = {False: "import numpy as np", True: "import torch; from torch import nn"}


def write_workload(source, file="work.py", **keys):
    """The imports take the first line, on which a triple-quoted source has nothing."""
    Path(file).write_text(_IMPORTS["get_inputs" in source] + dedent(source))
    return {"file": file, **keys}


def module(forward, init="pass", inputs="[torch.randn(4, 40)]", arguments="x"):
    return f"""
class Model(nn.Module):
    def __init__(self):
        super().__init__(); {init}
    def forward(self, {arguments}):
        {forward}
def get_inputs(): return {inputs}
def get_init_inputs(): return []
"""


def workloads_of(*entries):
    return load_grid([write_grid(operators=None, workloads=entries)]).workloads


class Surveyed:
    """A workload whose reference has run."""

    def __init__(self, source, dtype="float32", **keys):
        (workload,) = workloads_of(write_workload(source, **keys))
        self._path, self.dtype = Snapshot(workload.code).unpack() / "user" / MAIN, dtype
        definition = UserDefinition(workload.problem, self._path, dtype)
        self.reference = survey(definition, lambda needed: None, lambda share: nullcontext())
        self.problem = replace(workload.problem, outline=self.reference.outline)

    def check(self, prepare, whole=False):
        """Makes the checks before the timing, or a `whole` repetition. `prepare` is an adapter's."""
        definition = UserDefinition(self.problem, self._path, self.dtype)
        setup = Setup(1, ("fw",), calls={"fw": definition.calls("fw")}, dtype=self.dtype)
        setup = replace(setup, module=definition.oracle if self.problem.op == "module" else None)
        setup = replace(setup, reference=lambda: definition.oracle.evaluator)
        cell = make_cell(problem=self.problem, dtype=self.dtype, threads=None)
        measurement = Measurement(cell, make_settings(), definition, self.reference, HostClock(), print)
        measurement.begin(lambda: prepare(self.problem, setup))
        if not whole:
            return None
        for step in ("warm_up", *["lead_in", "sample"] * 3, "close"):
            measurement.obey(Order(step=step, name="fw"))
        return measurement.finish()

    def check_function(self, function, prefix="", whole=False):
        engine = SimpleNamespace(**{prefix + self.problem.function: function})
        return self.check(lambda _, setup: FunctionProgram(engine, setup), whole)

    def check_class(self, kind, monkeypatch):
        monkeypatch.setattr(user_cpu, "import_user_module", lambda _: SimpleNamespace(ModelNew=kind))
        self.check(user_cpu.prepare)
