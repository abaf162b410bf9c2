"""Runs the product on a GPU or on the stand-in for one. Other processes load the driver."""

import json
import os
import subprocess
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from textwrap import dedent

import pytest
from benchbook.kernels.cuda import driver
from benchbook.kernels.cuda.errors import Unavailable
from benchbook.workflow.records.store import REHEARSAL, RESULTS
from ptx.testing import require_package
from running import stored, write_grid
from stand_in import building


@cache
def has_gpu():
    try:
        driver.describe()
    except Unavailable as error:
        if os.environ.get("BENCHBOOK_REQUIRE_GPU") == "1":
            pytest.fail(f"BENCHBOOK_REQUIRE_GPU is set, but {error}", pytrace=False)
        return False
    return True


def use_stand_in(monkeypatch, **settings):
    """For the processes that the test starts from now on."""
    require_package("numba-cuda")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    for name, value in building.environment(doubles=True, **settings).items():
        monkeypatch.setenv(name, value)


def use_any_gpu(monkeypatch, *libraries):
    """The real one if there is one, and then the test is skipped unless these libraries can use it."""
    if not has_gpu():
        use_stand_in(monkeypatch)
        for name in set(libraries) - {"cupy"}:
            require_package(name)
        return
    for name in libraries:
        if not find_spec(name):
            pytest.skip(f"{name} is not installed")
    if "torch" in libraries and not python("import torch; answer(torch.cuda.is_available())"):
        pytest.skip("this build of PyTorch cannot use a GPU")


def python(source, interpreter=sys.executable):
    """Runs a script in a new process, and gives the value that it passes to `answer`."""
    prelude = "import json, sys\nanswer = lambda value: print('\\nanswer', json.dumps(value))\n"
    prelude += f"sys.path.append({str(Path(__file__).parent)!r})\n"
    command = [interpreter, "-P", "-c", prelude + dedent(source)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout.rpartition("\nanswer ")[2])


def mark_as_rehearsal():
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / REHEARSAL).touch()


def measure_on_gpu(**keys):
    """As `running.measure`."""
    mark_as_rehearsal()
    keys = json.loads(write_grid(**keys).read_text())
    ids = python(f"import running; answer([each.id for each in running.measure(**{keys!r})])")
    records = {record.id: record for record in stored()}
    return [records[each] for each in ids]


def outcomes(records):
    """For an assertion's message."""
    return "\n".join(f"{each.cell.engine.name}: {each.reason}\n{each.log or ''}" for each in records)
