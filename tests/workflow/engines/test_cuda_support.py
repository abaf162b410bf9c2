"""What `numba` means, and each reason why a GPU cannot be used."""

import subprocess
from dataclasses import replace

import pytest
from benchbook.kernels.cuda import toolchain
from benchbook.workflow.engines import cuda_support, registry
from benchbook.workflow.engines.cuda_support import CudaDevice
from benchbook.workflow.grid import cells
from running import CHECKOUT, measure, missing, write_engine
from with_gpu import has_gpu, python, use_stand_in

GPU = CudaDevice("Example GPU", (9, 0), 13)
CU13 = {"numba-cuda": "0.30", "cuda-bindings": "13.0"}


def pretend(monkeypatch, gpu, installed):
    for module in (cuda_support, registry, cells):
        monkeypatch.setattr(module, "visible_gpu", lambda: gpu)
    monkeypatch.setattr(toolchain, "versions", lambda: installed)


@pytest.mark.parametrize(
    ("gpu", "installed", "reason"),
    [
        ("no NVIDIA driver", CU13, "no NVIDIA driver"),
        (GPU, {}, "install benchbook's extra cu13"),
        (replace(GPU, driver_cuda=12), {}, "install benchbook's extra cu12"),
        (
            replace(GPU, capability=(6, 1)),
            CU13,
            "it is sm_61, and CUDA 13 needs sm_75; install benchbook's extra cu12",
        ),
        (replace(GPU, driver_cuda=12), CU13, "the NVIDIA driver runs CUDA 12"),
        (replace(GPU, fault="NVVM cannot be loaded"), CU13, "NVVM cannot be loaded"),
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


@pytest.mark.skipif(has_gpu(), reason="needs a machine without a GPU")
def test_a_simulated_gpu_gives_no_time(monkeypatch):
    pretend(monkeypatch, GPU, CU13)
    monkeypatch.setenv("NUMBA_ENABLE_CUDASIM", "1")
    (record,) = measure(engines=["numba-cuda"])
    assert (record.status, record.repetitions) == ("failed", ())


def test_a_users_pytorch_engine_needs_no_numba_cuda(monkeypatch):
    pytest.importorskip("torch")
    pretend(monkeypatch, GPU, {})
    engines = [write_engine(name, f"import {name[1:]}", device="cuda") for name in ("_torch", "_numba")]
    with_torch, with_numba = (registry.obstacle(cell.engine) for cell in missing(engines=engines))
    assert with_torch is None and "numba-cuda is not installed" in with_numba


@pytest.mark.parametrize(
    ("installed", "settings", "extra"),
    [(12, {}, "cu12"), (None, {}, "cu13"), (None, {"capability": (6, 1)}, "cu12")],
)
def test_the_extra_to_install_is_the_one_there_or_else_the_gpus(monkeypatch, installed, settings, extra):
    use_stand_in(monkeypatch, **settings)
    source = f"""
        from benchbook.workflow.engines import cuda_support
        cuda_support.toolchain.installed_cuda = lambda: {installed}
        answer(cuda_support.extra_to_install())
        """
    assert python(source) == extra


@pytest.mark.parametrize(("found", "extra"), [("cu12", "cu12"), ("cu13", "cu13"), ("", "cu13")])
def test_make_test_keeps_to_that_extra(found, extra):
    command = ["make", "--dry-run", "--always-make", "-C", CHECKOUT, "test", f"CUDA_EXTRA=echo {found}"]
    plan = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert f'".[dev,page,torch,onnx,openvino,slurm,{extra}]"' in plan
    assert ("torch<2.11" in plan) == (extra == "cu12")
