"""What `numba` means, and each reason why a GPU cannot be used."""

import ctypes
from dataclasses import replace

import pytest
from benchbook.platforms.libcuda import CudaDevice, CudaError, Libcuda
from benchbook.workflow.engines import cuda_support
from benchbook.workflow.grid import plan
from running import measure, missing

GPU = CudaDevice("Example GPU", (9, 0), 13, 100, 1 << 20, "0000:01:00.0")
CU13 = {"numba-cuda": "0.30", "cuda-bindings": "13.0"}


def pretend(monkeypatch, gpu, installed):
    for module in (cuda_support, plan):
        monkeypatch.setattr(module, "visible_gpu", lambda: gpu)
    monkeypatch.setattr(cuda_support, "version", installed.get)


@pytest.mark.parametrize(
    ("gpu", "installed", "reason"),
    [
        ("no NVIDIA driver", CU13, "no NVIDIA driver"),
        (GPU, {}, "install benchbook's extra cu13"),
        (replace(GPU, driver_cuda=12), {}, "install benchbook's extra cu12"),
        (
            replace(GPU, capability=(6, 1)),
            CU13,
            "it is sm_61, and CUDA 13 needs sm_75; install the extra cu12",
        ),
        (replace(GPU, driver_cuda=12), CU13, "the NVIDIA driver runs CUDA 12"),
    ],
)
def test_without_a_working_gpu(monkeypatch, capsys, gpu, installed, reason):
    pretend(monkeypatch, gpu, installed)
    assert [cell.engine.name for cell in missing(engines=["numba", "numba-cpu", "numba"])] == ["numba-cpu"]
    assert capsys.readouterr().err.count(reason) == 1
    (record,) = measure(engines=["numba-cuda"])
    assert record.status == "skipped" and reason in record.reason


def test_with_a_gpu_a_thread_sweep_gives_one_cuda_cell(monkeypatch):
    pretend(monkeypatch, GPU, CU13)
    (cell,) = missing(engines=["numba"], threads=[1, 2])
    assert (cell.engine.name, cell.engine.device, cell.threads, cell.gpu) == (
        "numba-cuda",
        "cuda",
        None,
        GPU.name,
    )


@pytest.mark.skipif(
    cuda_support.visible_gpu().__class__ is CudaDevice, reason="needs a machine without a GPU"
)
def test_a_simulated_gpu_gives_no_time(monkeypatch):
    pretend(monkeypatch, GPU, CU13)
    monkeypatch.setenv("NUMBA_ENABLE_CUDASIM", "1")
    (record,) = measure(engines=["numba-cuda"])
    assert (record.status, record.repetitions) == ("failed", ())


@pytest.mark.parametrize(("status", "reason"), [(100, "sees no GPU"), (803, "does not start")])
def test_a_driver_that_refuses(monkeypatch, status, reason):
    class Library:
        def cuInit(self, flags):
            return status

        def cuGetErrorName(self, code, name):
            name[0] = ctypes.c_char_p(b"CUDA_ERROR")

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(CudaError, match=f"{reason}.* with CUDA_VISIBLE_DEVICES=''"):
        Libcuda(Library())
