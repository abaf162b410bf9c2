"""The harness on a real GPU. `make gpu-check` runs these."""

import os

import pytest
from benchbook.workflow.engines.cuda_support import numba_cuda_obstacle
from networks import EVERY_LAYER
from running import measure, write_engine

pytestmark = pytest.mark.skipif(
    bool(numba_cuda_obstacle()) and not os.environ.get("BENCHBOOK_REQUIRE_GPU"), reason="needs a GPU"
)

KERNEL = """
from numba import cuda

@cuda.jit
def product(a, b, c, pause_ms):
    i, j = cuda.threadIdx.x, cuda.threadIdx.y
    for _ in range(pause_ms):
        cuda.nanosleep(1_000_000)
    total = np.float32(0)
    for p in range(a.shape[1]):
        total += a[i, p] * b[p, j]
    c[i, j] = total

def output(a, b):
    return cuda.device_array((a.shape[0], b.shape[1]), np.float32)
"""
PLAIN = """
def gemm(a, b):
    c = output(a, b)
    product[1, c.shape](a, b, c, 0)
    return c
"""
PREPARED = """
def prepare_gemm(a, b, {parameter}):
    c = output(a, b)
    {setup}
    def run():
        product[1, c.shape, stream](a, {b}, c, {pause_ms})
        return c
    return run
"""
UNFOLLOWED_STREAM = (
    "from cuda.bindings import driver; stream = cuda.external_stream(int(driver.cuStreamCreate(1)[1]))"
)


def engine(name, source):
    return write_engine(name, KERNEL + source, device="cuda")


def prepared(name, parameter="stream", setup="", b="b", pause_ms=0):
    return engine(name, PREPARED.format(parameter=parameter, setup=setup, b=b, pause_ms=pause_ms))


def test_users_engines_get_device_arrays_and_are_checked():
    stale = prepared(
        "stale", setup="first = globals().setdefault('first', cuda.to_device(b.copy_to_host()))", b="first"
    )
    plain, graph, wrong = measure(
        operators=[{"op": "gemm", "m": 8, "n": 9, "k": 10, "trans_a": True}],
        engines=[engine("plain", PLAIN), prepared("graph"), stale],
    )
    assert (plain.status, graph.status) == ("ok", "ok"), (plain.log, graph.log)
    assert [each.repetitions[0].algorithms["launch"] for each in (plain, graph)] == ["from Python", "graph"]
    assert "on new inputs" in wrong.reason
    assert plain.cell.gpu in [gpu.name for gpu in plain.machine.gpus]
    assert graph.repetitions[0].timings["fw"].gpu.sm_mhz > 0
    assert graph.peaks.gflops > 0


def test_work_on_a_stream_that_events_do_not_follow_is_timed():
    hidden = prepared("hidden", parameter="", setup=UNFOLLOWED_STREAM, pause_ms=40)
    (record,) = measure(engines=[hidden])
    assert record.status == "ok", record.log
    assert record.values("fw")[0] > 0.01  # a sleep may be cut short, but the launch alone takes microseconds


@pytest.mark.parametrize("name", ["numba", "torch-cuda"])
def test_every_kind_of_workload_is_right(name):
    conv = {
        "op": "conv",
        "n": 2,
        "c": 5,
        "h": 9,
        "w": 8,
        "k": 6,
        "r": 3,
        "s": 2,
        "passes": ["fw", "bw", "fwbw"],
    }
    records = measure(
        networks=[str(EVERY_LAYER)],
        batch_sizes=11,
        operators=[conv, {"op": "gemm_bin", "m": 9, "n": 7, "k": 70}],
        engines=[name],
    )
    assert [(each.status, each.cell.engine.device) for each in records] == [("ok", "cuda")] * 3, [
        each.log for each in records
    ]


def test_a_cold_sample_is_one_call():
    (record,) = measure(engines=["numba-cuda"], cold_cache=True)
    assert record.settings.cold_cache
    assert record.repetitions[0].timings["fw"].calls_per_sample == 1
