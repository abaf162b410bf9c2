"""Ways to run the product in the current folder."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from textwrap import dedent

import psutil
import pytest
from benchbook.workflow.analysis.rows import index_of
from benchbook.workflow.cli import steps
from benchbook.workflow.grid.cells import newest_by_key
from benchbook.workflow.grid.run import Run
from benchbook.workflow.grid.run_folder import SUMMARY, PlannedRow
from benchbook.workflow.measure.messages import Order
from benchbook.workflow.measure.repetition import Measurement
from benchbook.workflow.measure.sampling import HostClock
from benchbook.workflow.records.store import Store
from benchbook.workflow.report.summary import write_tables
from benchbook.workflow.workloads.definitions import definition_of
from making import make_settings

CHECKOUT = Path(__file__).resolve().parents[2]
BIN = Path(sys.executable).parent
LOG = steps.Log(Path(os.devnull))
TINY = {"op": "gemm", "m": 8, "n": 9, "k": 10}
# The grid has one thread, since spinning thread pools crawl on a loaded CI machine.
BRIEF = {"operators": [TINY], "engines": ["numpy"], "repetitions": 1, "num_batches": 2, "threads": [1]}


def needs(available, reason):
    """Skips a test that lacks something optional. CI has everything, so there the test runs and fails."""
    return pytest.mark.skipif(not available and not os.environ.get("CI"), reason=reason)


def write_grid(path="grid.yaml", **keys):
    Path(path).write_text(json.dumps({k: v for k, v in (BRIEF | keys).items() if v is not None}))
    return Path(path)


def write_engine(name, source, **options):
    Path(f"{name}.py").write_text("import os, sys, time\nimport numpy as np\n" + dedent(source))
    return {"name": name, "file": f"{name}.py", **options}


def write_platform(name, **keys):
    Path("platforms").mkdir(exist_ok=True)
    Path(f"platforms/{name}.yaml").write_text(json.dumps(keys))
    return name


def planned(config=None, cores=None, **keys):
    return Run([write_grid(**keys)], config or {}, cores)


def missing(config=None, **keys):
    """Returns the cells that a run would measure."""
    return [task.cell for job in planned(config, **keys).plan.jobs.values() for task in job.tasks]


def frozen(config=None, cores=None, **keys):
    """Returns a run whose plan is on disk, as it is when Snakemake starts the first job."""
    run = planned(config, cores, **keys)
    run.freeze(run.plan, SUMMARY)
    return run


def measure(config=None, cores=None, **keys):
    """Runs the steps of the rules `measure` and `tables` in this process, and returns each cell's record."""
    run = frozen(config, cores, **keys)
    for name in run.plan.jobs:
        steps.measure(run.folder, LOG, name)
    steps.tables(run.folder, LOG, run.folder.path / "marker")
    run.folder.remove()
    newest = newest_by_key(stored())
    return [newest[row.key] for row in run.plan.rows]


def tabulate(own, others=()):
    """Stores made-up records, and writes the tables of a grid that has the cells of `own`."""
    store = Store()
    for record in (*own, *others):
        store.add(record)
    rows = {each.key: PlannedRow(each.key, each.cell.workload, each.cell.workload_id) for each in own}
    return write_tables(index_of(store).entries(pytest.fail), store, list(rows.values()), "mine")


def stored():
    return Store().read(pytest.fail)


def command(program, *arguments, status=0):
    """Runs a program and checks its exit status. A `status` of None accepts any."""
    path = shutil.which(program, path=f"{BIN}{os.pathsep}{os.environ['PATH']}")
    done = subprocess.run([path, *map(str, arguments)], capture_output=True, text=True, timeout=600)
    assert status in (None, done.returncode), done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def benchbook(*arguments, status=0):
    return command("benchbook", *arguments, status=status)


def snakemake(*arguments, status=0):
    return command("snakemake", "-s", CHECKOUT / "Snakefile", "--cores", 4, *arguments, status=status)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)


def processes_here():
    """Lists the other live processes in the current folder, which a test's run has left behind."""
    here = str(Path.cwd())
    return [
        process
        for process in psutil.process_iter(["cwd", "status"])
        if process.info["cwd"] == here and process.pid != os.getpid() and process.info["status"] != "zombie"
    ]


def repeat_here(cell, prepare, clock=None):
    """Takes the steps of one repetition in this process, as a worker would on its supervisor's orders."""
    settings, definition = make_settings(), definition_of(cell.problem, None, cell.dtype)
    reference = definition.reference(cell.passes, 0)
    measurement = Measurement(cell, settings, definition, reference, clock or HostClock(), print)
    measurement.begin(prepare)
    for name in cell.passes:
        for step in ("warm_up", *["lead_in", "sample"] * settings.num_batches, "close"):
            measurement.obey(Order(step=step, name=name))
    return measurement.finish()
