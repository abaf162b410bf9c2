"""What a GPU's samples and peaks hold, on the stand-in, whose clock gives each piece of work a known time."""

import pytest
from benchbook.kernels.cuda.compiler import assemble
from benchbook.workflow.measure.gpu_peaks import CHAINS, UNROLL, multiply_adds_ptx
from cuda_report import CAPABILITIES, disassemble, hot_loop, require_disassembler, resources
from ptx.testing import require_package
from with_gpu import measure_on_gpu, python, use_stand_in

# A fill of a million bytes takes 10 ms.
SETUP = """
from benchbook.kernels.cuda import driver
from benchbook.kernels.cuda.arrays import Allocation
from benchbook.workflow.measure.cuda_clock import CudaClock, cache_filler
from cuda.bindings import driver as cuda

gpu = driver.current()
memory, other = Allocation(gpu, 250_000), int(cuda.cuStreamCreate(1)[1])
warm, cold = CudaClock(gpu, None), CudaClock(gpu, None, cache_filler(gpu))
fill = lambda stream: cuda.cuMemsetD32Async(memory.address, 0, memory.words, stream)
with (capture := driver.Capture(other)):
    fill(other)
replay = lambda: gpu.replay(capture.graph)
"""


def test_work_that_ends_after_its_launch_is_timed_on_any_stream(monkeypatch):
    use_stand_in(monkeypatch)
    times = python(SETUP + "answer([c.time(lambda: fill(s)) for c in (warm, cold) for s in (0, other)])")
    assert times == pytest.approx([0.01] * 4)


def test_the_clock_for_graphs_also_waits_for_work_on_another_stream(monkeypatch):
    use_stand_in(monkeypatch)
    source = """
import time
from stand_in.cuda_api import timeline
time.perf_counter = lambda: timeline.now
answer(warm.for_graphs().time(lambda: fill(other)))
"""
    assert python(SETUP + source) == pytest.approx(0.01)


@pytest.mark.parametrize("launch_s", [0.005, 0.1])
def test_a_cold_sample_leaves_out_its_launch_however_slow(monkeypatch, launch_s):
    use_stand_in(monkeypatch, launch_s=launch_s)
    source = """
import time
from stand_in.cuda_api import timeline
time.perf_counter = lambda: timeline.now
answer([cold.for_graphs().time(replay), cold.time(replay), cold.least_sample_s, 4 * cache_filler(gpu).words])
"""
    assert python(SETUP + source) == pytest.approx([0.01, 0.01 + launch_s, 0, 4 << 16])


def test_a_launch_that_cannot_be_left_out_gives_no_time(monkeypatch):
    use_stand_in(monkeypatch, launch_s=60)
    (record,) = measure_on_gpu(engines=["numba-cuda"], cold_cache=True)
    assert record.status == "failed" and "would include its launch" in record.reason


def test_the_peaks_are_those_of_the_device(monkeypatch, tmp_path):
    use_stand_in(monkeypatch, memory_bytes=16 << 20, multiprocessors=1, kernel_s=0, instruction_s=1e-5)
    # Without NVIDIA's bindings, as for a user who has only PyTorch.
    source = """
        sys.modules["cuda.bindings"] = None
        from benchbook.workflow.measure import on_gpu
        answer(on_gpu.peaks().peaks.model_dump())
        """
    peaks = python(source)
    assert peaks["gbytes_per_s"] == pytest.approx(2 * 1e8 / 1e9, rel=0.01)  # read plus written
    # A warp's instruction does 64 operations at best. The loop is entered once here, so a tenth is lost.
    assert 0.85 < peaks["gflops"] / (64 / 1e-5 / 1e9) < 1


def test_a_busy_gpu_gives_a_warning_and_no_peaks(monkeypatch):
    use_stand_in(monkeypatch, busy_percent=80, multiprocessors=3)
    monkeypatch.delenv("BENCHBOOK_PEAKS")
    (record,) = measure_on_gpu(engines=["numba-cuda"])
    assert (record.status, record.peaks) == ("ok", None)
    assert [str(each) for each in record.warnings if each.kind != "busy machine"] == [
        "busy GPU: other work used 80% of it; stop that, and run with --again"
    ]


@pytest.mark.parametrize("capability", CAPABILITIES, ids=str)
def test_the_peaks_kernel_assembles_to_almost_nothing_but_multiply_adds(capability):
    require_package("numba-cuda")
    compiled = assemble(multiply_adds_ptx(), capability)
    assert resources(compiled).local_bytes == 0
    require_disassembler(capability)
    loop = hot_loop(disassemble(compiled.cubin))
    assert loop.ffma % (CHAINS * UNROLL) == 0 and loop.share > 0.97
