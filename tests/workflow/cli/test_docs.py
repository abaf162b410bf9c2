"""The commands and examples in the docs work as written."""

import os
import re
import shutil
import subprocess
from importlib.util import find_spec
from pathlib import Path

from benchbook.workflow import load_results
from benchbook.workflow.grid.config import load_grid
from benchbook.workflow.workloads.network_file import read_network
from running import BIN, CHECKOUT, benchbook, needs, stored, write_engine, write_grid
from workload_files import Surveyed


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", (CHECKOUT / "docs" / page).read_text(), re.DOTALL | re.MULTILINE
    )


def shell(script, status=0, **variables):
    environment = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"} | variables
    done = subprocess.run(["bash", "-ec", script], env=environment, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def test_from_an_empty_folder_to_a_sweep_in_two_types():
    shell(blocks("your-kernel.md", "sh")[0].replace("run", "run -- --config repetitions=1 threads=1"))
    table = load_results()
    assert len(table) == 12 and table["checked"].all()
    assert set(table["engine"]) == {"numpy", "mine[block=4]", "mine[block=64]"}
    assert set(table["dtype"]) == {"float32", "bfloat16"}


def test_the_examples_of_workload_files():
    functions, module = blocks("workloads.md", "python")
    assert not Surveyed(f"\n{functions}", rows=4, cols=9).reference.doubts
    Path("model.py").write_text(module)
    Path("softmax.py").write_text(functions)
    Path("grid.yaml").write_text(blocks("workloads.md", "yaml")[0])
    write_engine("mine", "")
    assert len(load_grid([Path("grid.yaml")]).workloads) == 3


@needs(find_spec("torch"), "needs the extra torch")
def test_from_a_function_to_a_table():
    output = shell("".join(blocks("your-kernel.md", "sh")[1:]))
    table = load_results()
    assert dict(zip(table["engine"], table["status"], strict=True)) == dict.fromkeys(
        ["mine", "numpy", "torch-cpu"], "ok"
    )
    assert "the code changed since" in output and len(stored()) == 4


@needs(shutil.which("cc"), "needs a C compiler")
def test_the_examples():
    shutil.copytree(CHECKOUT / "examples", "examples")
    run = ["run", "--configfile", "examples/grid.yaml", "--", "--config", "repetitions=1"]
    benchbook(*run)
    assert load_results()["status"].tolist() == ["ok"] * 6
    source = Path("examples/gemm.c")
    source.write_text(source.read_text().replace("p < k", "p < k - 1"))
    assert "2 to measure" in benchbook(*run).stderr
    assert load_results().query("status == 'failed'")["engine"].tolist() == ["my-c"] * 2


def test_the_yaml_examples():
    Path("net.yaml").write_text(blocks("networks.md", "yaml")[0])
    assert len(read_network(Path("net.yaml")).problem.layers) == 12
    Path("grid.yaml").write_text(blocks("grids.md", "yaml")[0])
    assert len(load_grid([Path("grid.yaml")]).workloads) == 18


def test_the_regression_gate(tmp_path):
    *_, record, gate = blocks("replay.md", "sh")
    write_grid(engines=[write_engine("mine", "gemm = np.matmul")])
    shell(record)
    shutil.copytree(".", tmp_path / "ci", ignore=shutil.ignore_patterns("results"))
    (tmp_path / "ci/mine.py").write_text(
        "import time\ndef gemm(a, b):\n    time.sleep(0.1)\n    return a @ b"
    )
    home = str(tmp_path / "fresh home")
    assert "verdict: slower" in shell(f"cd ../ci; {gate}", status=3, HOME=home, XDG_CONFIG_HOME=home)
