"""OpenVINO computes in float32 on the row's threads, and neither runtime sends telemetry."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from benchbook.workflow.engines.interface import Setup, Unsupported
from making import make_cell, make_inputs
from models import adapter, encoder, saved
from networks import every_inference_layer, every_layer
from running import measure, repeat_here
from threadpoolctl import threadpool_limits

# The hook stops each of these before it happens, so nothing is sent even if the adapter fails this test.
WATCHED = """
import json, sys
seen = []
def hook(event, arguments):
    is_telemetry = event == "exec" and "openvino_telemetry" in getattr(arguments[0], "co_filename", "")
    if is_telemetry or event in ("socket.connect", "socket.getaddrinfo", "urllib.Request", "os.fork"):
        seen.append("telemetry" if is_telemetry else event)
        raise ImportError(event)
sys.addaudithook(hook)
"""
RUN = """
from pathlib import Path
import numpy as np
from benchbook.workflow.engines import openvino_cpu
from benchbook.workflow.engines.interface import Setup
from benchbook.workflow.workloads.onnx.reader import read_model
workload = read_model(Path("model.onnx"))
program = openvino_cpu.prepare(workload.problem, Setup(1, ("fw",), model=workload.model))
program.load({})
program.runner("fw", 1)()
assert np.isfinite(program.read("best")).all()
"""


@pytest.fixture
def engine():
    return adapter("openvino_cpu")


@pytest.mark.parametrize("network", [every_layer(11), every_inference_layer(11)], ids=["loss", "inference"])
def test_a_described_network_is_right_to_float32(engine, network):
    with threadpool_limits(1):
        cell = make_cell(problem=network, threads=1)
        done = repeat_here(cell, lambda: engine.prepare(network, Setup(1, ("fw",))))
    assert (
        done.checks[0].rel_error < 1e-5 and done.algorithms["precision"] == "float32" and done.compile_s > 0
    )


def test_more_threads_than_it_would_use_is_a_skip(engine):
    network, threads = every_inference_layer(1), 4 * os.cpu_count()
    with pytest.raises(Unsupported, match=f"INFERENCE_NUM_THREADS at .*, but this row needs {threads}"):
        engine.prepare(network, Setup(threads, ("fw",))).load(make_inputs(network, 0))


def test_a_worker_runs_an_encoder_from_the_engines_snapshot(engine):
    grid = {"operators": None, "engines": ["openvino-cpu"], "batch_sizes": [2], "sequence_lengths": [5]}
    (record,) = measure(networks=[str(saved(encoder(), "encoder.onnx"))], **grid)
    assert (record.log or record.status, record.checked, record.cell.sequence_length) == ("ok", True, 5)


def output_of(code):
    """Runs the code in an empty home, without the variables that would turn telemetry off anyway."""
    (home := Path("home").absolute()).mkdir(exist_ok=True)
    kept = {key: value for key, value in os.environ.items() if key != "CI" and "TELEMETRY" not in key}
    done = subprocess.run(
        [sys.executable, "-c", code],
        env=kept | {"HOME": str(home)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    assert not list(home.iterdir())
    return json.loads(done.stdout)


def test_openvino_loads_no_telemetry_and_leaves_the_home_alone(engine):
    saved(encoder(), "model.onnx")
    assert output_of(f"{WATCHED}{RUN}print(json.dumps(seen))") == []


def test_the_watch_notices_the_telemetry_of_a_plain_import(engine):
    assert "telemetry" in output_of(f"{WATCHED}import openvino\nprint(json.dumps(seen))")


def test_onnx_runtime_is_told_to_send_nothing_before_it_is_imported():
    """The hook ends the process at the import, so the library never starts."""
    code = """
import json, os, sys
def hook(event, arguments):
    if event == "import" and arguments[0].startswith("onnxruntime"):
        print(json.dumps(os.environ.get("ORT_DISABLE_TELEMETRY")), flush=True)
        os._exit(0)
sys.addaudithook(hook)
import benchbook.workflow.engines.onnxruntime_cpu
"""
    assert output_of(code) == "1"


SIGNALLED = """
import gc, signal
programs = [openvino_cpu.prepare(workload.problem, Setup(1, ("fw",), model=workload.model)) for _ in range(2)]
for each in programs:
    each.load({})
del program, each
gc.collect()
while programs:
    del programs[0]
    gc.collect()
signal.signal(signal.SIGUSR1, lambda *_: print("handled"))
signal.raise_signal(signal.SIGUSR1)
"""


def test_a_signal_is_still_handled_after_several_models_were_dropped(engine):
    saved(encoder(), "model.onnx")
    done = subprocess.run([sys.executable, "-P", "-c", RUN + SIGNALLED], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "handled\n"), done.stderr
