"""Tests the compile cache on a copy of the kernels, which has another package name."""

import shutil
from pathlib import Path

import pytest
from benchbook import kernels
from cpu_checks import output_of, start_python

SUM = """
import numpy as np
from copied import cpu
print(cpu.reduce(np.full(40, 2, np.float32), 0))
"""


class Copy:
    def __init__(self, folder):
        self.folder, self.cache = folder, folder / "cache"

    def start(self, code=SUM):
        return start_python("-c", code, PYTHONPATH=self.folder, BENCHBOOK_CACHE=self.cache)

    def cached(self):
        return {path: path.stat().st_ino for path in self.cache.glob("*/*")}


@pytest.fixture(scope="module")
def first_runs(tmp_path_factory):
    copy = Copy(tmp_path_factory.mktemp("kernels"))
    ignored = shutil.ignore_patterns("__pycache__", "cuda")
    shutil.copytree(Path(kernels.__file__).parent, copy.folder / "copied", ignore=ignored)
    return copy, [output_of(process) for process in [copy.start(), copy.start()]]


@pytest.fixture
def warm(first_runs, tmp_path):
    return Copy(shutil.copytree(first_runs[0].folder, tmp_path / "warm"))


def test_two_cold_processes_at_once_both_end_well(first_runs):
    assert first_runs[1] == ["80.0", "80.0"]


def test_a_warm_process_compiles_nothing(warm):
    before = warm.cached()
    assert output_of(warm.start()) == "80.0"
    assert before and warm.cached() == before


def test_a_warm_process_does_not_pay_for_numbas_library(warm):
    code = f"{SUM}\nimport sys; assert 'numba.np.linalg' not in sys.modules"
    assert output_of(warm.start(code)) == "80.0"


def test_compiling_ahead_leaves_nothing_to_compile(first_runs, tmp_path):
    copy = Copy(first_runs[0].folder)
    copy.cache = tmp_path / "cold"
    code = """
from copied.cpu.runtime.compile_ahead import compile_missing
from copied.cpu.operators import reduce_operator
from copied.cpu.runtime.plan import Plan
from copied.problems import Reduce
plan = lambda: Plan(reduce_operator(Reduce((300, 40), 0, "sum"), 1).stages["fw"], 1)
"""
    output_of(copy.start(f"{code}compile_missing(plan, 2)"))
    before = copy.cached()
    output_of(copy.start(f"{code}plan()"))
    assert before and copy.cached() == before


def test_damaged_files_are_rebuilt(warm):
    emptied, flipped = before = warm.cached()
    emptied.write_bytes(b"")
    content = bytearray(flipped.read_bytes())
    content[len(content) // 3] ^= 0xFF
    flipped.write_bytes(content)
    assert output_of(warm.start()) == "80.0"
    assert all(inode != before[path] for path, inode in warm.cached().items())


def test_an_edit_to_a_helper_changes_the_code_that_runs(warm):
    simd = warm.folder / "copied/cpu/simd/blocks.py"
    simd.write_text(simd.read_text().replace("builder.fadd(", "builder.fmul("))
    assert output_of(warm.start()) == "0.0"


@pytest.mark.parametrize("name", ["cpu/some/deep/folder/helper.py", "toom_cook.py"])
def test_an_edit_to_any_source_gives_another_cache_folder(warm, name):
    show = "from copied.cpu.runtime.compiler import FOLDER; print(FOLDER)"
    source = warm.folder / "copied" / name
    source.parent.mkdir(parents=True, exist_ok=True)
    source.touch()
    before = output_of(warm.start(show))
    source.write_text(source.read_text() + "# edited\n")
    assert output_of(warm.start(show)) != before


def test_the_cache_setting_of_other_numba_code_is_left_alone(warm):
    code = f"import numba; before = numba.config.CACHE_DIR\n{SUM}\nassert numba.config.CACHE_DIR == before"
    assert output_of(warm.start(code)) == "80.0"
