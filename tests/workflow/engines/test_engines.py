"""Built-in engines and users' engines, measured for real."""

import os
import zipfile
from importlib.util import find_spec
from pathlib import Path

import pytest
from benchbook.workflow.base.errors import InputError
from benchbook.workflow.engines.snapshot import Snapshot
from benchbook.workflow.records.store import Store
from networks import EVERY_LAYER
from running import TINY, measure, missing, needs, write_engine

CONV = {"op": "conv", "n": 2, "c": 4, "h": 9, "w": 8, "k": 6, "r": 1, "s": 3}
OPERATORS = [
    TINY | {"trans_a": True, "trans_b": True},
    {"op": "gemm_bin", "m": 5, "n": 7, "k": 70},
    {"op": "reduce", "shape": [7, 33], "axis": 0, "fn": "min"},
    {"op": "reduce", "shape": [100], "axis": 0, "fn": "mean"},
    CONV | {"pad_w": 1, "stride": 2, "groups": 2, "bias": True, "passes": ["fw", "bw", "fwbw"]},
]
TORCH = pytest.param("torch-cpu", marks=needs(find_spec("torch"), "needs the extra torch"))


@pytest.mark.parametrize("name", ["numba-cpu", TORCH, "numpy"])
def test_built_in_engines_are_right(name):
    network, *operators, conv = measure(
        engines=[name], operators=OPERATORS, networks=[str(EVERY_LAYER)], batch_sizes=11
    )
    assert [record.log or record.status for record in operators] == ["ok"] * 4
    if name == "numpy":
        assert (network.status, conv.status) == ("skipped", "skipped")
        return
    assert (network.log or network.status, conv.log or conv.status) == ("ok", "ok")
    assert conv.repetitions[0].timings.keys() == {"fw", "bw", "fwbw"}
    for timing in network.repetitions[0].timings.values():
        assert {"stem", "pool", "hidden", "loss"} <= timing.layers_s.keys()


def test_a_function_gets_only_the_options_that_differ():
    source = """
    from benchbook.kernels import reference, problems
    def conv2d(x, w, *, pad=None):
        print(pad, file=open("pads", "a"))
        window = problems.Window(w.shape[2:], pad=np.broadcast_to(pad or 0, 2))
        return reference.conv2d(x, w, None, window).astype(np.float32)
    """
    options = [{}, {"pad": 1}, {"pad_w": 2}, {"stride": 2}, {"bias": True}, {"passes": ["bw"]}]
    records = measure(engines=[write_engine("mine", source)], operators=[CONV | each for each in options])
    assert [record.reason for record in records] == [
        *[None] * 3,
        "this engine's conv2d does not take stride",
        "this engine's conv2d does not take bias",
        "this engine defines neither conv2d_backward nor prepare_conv2d_backward",
    ]
    assert set(Path("pads").read_text().splitlines()) == {"None", "1", "(0, 2)"}


def test_a_prepared_call_must_do_the_work():
    honest = write_engine("honest", "def prepare_gemm(a, b):\n    b = b.copy()\n    return lambda: a @ b")
    idle = write_engine("idle", "def prepare_gemm(a, b):\n    c = a @ b\n    return lambda: c")
    assert [record.status for record in measure(engines=[honest, idle])] == ["ok", "failed"]


def test_a_file_may_be_named_like_a_loaded_module():
    assert measure(engines=[write_engine("random", "gemm = np.matmul")])[0].status == "ok"


def test_local_modules_and_depends_are_hashed_and_kept():
    Path("lib").mkdir()
    files = {
        "lib/__init__.py": "",
        "lib/a.py": "from . import b",
        "lib/b.py": "SCALE = 1",
        "kernel.c": "",
        "other.py": "",
    }
    for name, text in files.items():
        Path(name).write_text(text)
    source = "import psutil\nfrom lib.a import b as helper\ndef gemm(a, b): return a @ b * helper.SCALE"
    engines = [write_engine("mine", source, depends=["*.c"])]
    (record,) = measure(engines=engines)
    assert record.status == "ok" and "psutil" in record.cell.engine.libraries
    kept = zipfile.ZipFile(Store().source_path(record.cell.engine.code_hash)).namelist()
    assert {name[5:] for name in kept if name.startswith("user/")} == {"mine.py", *files} - {"other.py"}
    for name in files:
        Path(name).write_text("# edited\n" + files[name])
        assert bool(missing(engines=engines)) == (name != "other.py")
        Path(name).write_text(files[name])


def test_an_edit_that_keeps_size_and_date_is_what_runs():
    engines = [write_engine("mine", "def gemm(a, b): return a @ b * 1")]
    assert measure(engines=engines)[0].status == "ok"
    before = Path("mine.py").stat()
    write_engine("mine", "def gemm(a, b): return a @ b * 2")
    os.utime("mine.py", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert measure(engines=engines)[0].status == "failed"


def test_an_edited_helper_is_not_run_from_numbas_cache():
    source = "import numba\nfrom helper import scale\n@numba.njit(cache=True)\ndef one(): return scale()\n"
    engines = [write_engine("mine", source + "def gemm(a, b): return a @ b * one()")]
    for scale, status in ((1, "ok"), (2, "failed")):
        Path("helper.py").write_text(f"import numba\n@numba.njit\ndef scale(): return {scale}")
        assert measure(engines=engines)[0].status == status


def test_a_module_imported_by_name_gets_a_warning():
    Path("hidden.py").write_text("")
    (record,) = measure(engines=[write_engine("mine", "__import__('hidden')\ngemm = np.matmul")])
    assert any("imports hidden.py indirectly" in warning for warning in map(str, record.warnings))


def test_a_syntax_error_is_refused_before_anything_runs():
    with pytest.raises(InputError, match=r"mine\.py, line 3"):
        missing(engines=[write_engine("mine", "def gemm(a, b) return")])


def test_an_installed_package_is_an_engine(tmp_path, monkeypatch):
    files = {
        "fast/__init__.py": "",
        "fast/engine.py": "from .core import gemm",
        "fast/core.py": "def gemm(a, b): return a @ b",
        "fast-1.2.dist-info/METADATA": "Metadata-Version: 2.1\nName: fast\nVersion: 1.2\n",
        "fast-1.2.dist-info/entry_points.txt": "[benchbook.engines]\nspeedy = fast.engine\n",
    }
    for name, text in files.items():
        (tmp_path / "site" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "site" / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path / "site")
    (record,) = measure(engines=["speedy"])
    assert (record.status, record.cell.engine.libraries["fast"]) == ("ok", "1.2")
    (tmp_path / "site/fast/core.py").write_text("")
    assert missing(engines=["speedy"])


def test_code_elsewhere_on_the_path_is_hashed_without_naming_its_place(tmp_path, monkeypatch):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/faraway.py").write_text("def gemm(a, b): return a @ b")
    monkeypatch.syspath_prepend(tmp_path / "src")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "src"), prepend=os.pathsep)
    engines = [write_engine("mine", "from faraway import gemm", depends=["/bin/sh"])]
    (record,) = measure(engines=engines)
    assert record.status == "ok" and not any("unhashed" in warning for warning in map(str, record.warnings))
    kept = Snapshot.read(Store().source_path(record.cell.engine.code_hash)).user_files()
    assert kept == [f"elsewhere/0/{Path('/bin/sh').resolve().name}", "faraway.py", "mine.py"]
    (tmp_path / "src/faraway.py").write_text("")
    assert missing(engines=engines)


def test_a_lazy_result_is_evaluated_inside_the_timing():
    source = """
    class Lazy:
        def __init__(self, a, b): self.work = lambda: time.sleep(0.02) or a @ b
        def __array__(self, dtype=None, copy=None): return self.work()
    gemm = Lazy
    """
    (record,) = measure(engines=[write_engine("lazy", source)], timeout_s=60)
    assert record.values("fw")[0] >= 0.02


def test_a_prepared_call_that_reads_no_input_is_marked():
    memo = write_engine("memo", "def prepare_gemm(a, b):\n    return (a @ b).copy")
    marks = [
        any("unproven work" in each for each in map(str, record.warnings))
        for record in measure(engines=[memo, "numpy"])
    ]
    assert marks == [True, False]
