"""A compiler that does not work means the CPU, with the cause. One that is not from a wheel works too."""

import ctypes.util
import os
import shutil
import sysconfig
import tomllib
import venv
from importlib import metadata
from pathlib import Path
from textwrap import dedent

import pytest
from benchbook.kernels.cuda import toolchain
from packaging.requirements import Requirement
from running import CHECKOUT, write_engine
from with_gpu import mark_as_rehearsal, python, use_stand_in

MEANING = """
from benchbook.workflow.engines.cuda_support import resolve_automatic
said = []
resolve_automatic(said.append)
answer(said[0])
"""
WHEELS = ("nvidia_nvvm-", "nvidia_cuda_nvcc_cu12-")


@pytest.fixture(autouse=True)
def stand_in(monkeypatch, tmp_path):
    use_stand_in(monkeypatch)
    monkeypatch.setenv("BENCHBOOK_CACHE", str(tmp_path / "cache"))


def environment_without(folder, *files):
    """A Python whose packages are links to this one's, but for these files and NVVM's metadata."""
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/*/site-packages")

    def link(source, target):
        for each in source.iterdir():
            if each in files or each.name.startswith(WHEELS):
                continue
            if any(file.is_relative_to(each) for file in files):
                (target / each.name).mkdir()
                link(each, target / each.name)
            else:
                (target / each.name).symlink_to(each)

    link(Path(sysconfig.get_path("purelib")).resolve(), packages)
    return folder / "bin" / "python", packages


def wheels_file(name):
    library = toolchain.libraries()[name]
    if not library.is_relative_to(packages := Path(sysconfig.get_path("purelib")).resolve()):
        pytest.skip(f"{name} does not come from a wheel here")
    return library, library.relative_to(packages)


@pytest.mark.parametrize("name", ["NVVM", "nvJitLink"])
def test_a_library_that_is_damaged_after_a_good_run(tmp_path, name):
    library, relative = wheels_file(name)
    interpreter, packages = environment_without(tmp_path / "env", library)
    shutil.copy(library, packages / relative)
    assert python(MEANING, interpreter) == "engine numba means numba-cuda here"
    (packages / relative).write_bytes(b"")
    assert (
        f"numba-cpu here: the cuda library {name.lower()} cannot be loaded"
        in python(MEANING, interpreter).lower()
    )


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (
            "import cuda.pathfinder as p\n"
            "def load(name): raise p.DynamicLibNotFoundError('Failure finding ' + name)\n"
            "p.load_nvidia_dynamic_lib = load",
            "the CUDA library nvvm cannot be loaded (DynamicLibNotFoundError: Failure finding nvvm)",
        ),
        (
            "from numba import cuda\nreal = cuda.compile_ptx\n"
            "def newer(*a, **k):\n"
            "    return re.sub(r'(release|.version) \\d+', r'\\1 99', real(*a, **k)[0]), None\n"
            "cuda.compile_ptx = newer",
            "nvJitLink is older than NVVM (NVVM 99.",
        ),
        ("sys.modules['cuda.core'] = None", "numba-cuda cannot be imported"),
        ("from numba import cuda\ncuda.compile_ptx = None", "a trial kernel does not compile: TypeError"),
        ("os.abort()", "a trial kernel ended its process with status -6"),
    ],
    ids=["not found", "older nvJitLink", "import", "any error", "crash"],
)
def test_any_failure_to_load_or_compile_means_the_cpu(monkeypatch, fault, cause):
    in_trial = f"if 'benchbook.kernels.cuda.trial' in sys.orig_argv: exec({fault!r})"
    Path("sitecustomize.py").write_text(f"import os, re, sys\n{in_trial}")
    monkeypatch.setenv("PYTHONPATH", f"{Path.cwd()}{os.pathsep}{os.environ['PYTHONPATH']}")
    assert python(MEANING).startswith(f"engine numba means numba-cpu here: {cause}")


def test_a_kernel_that_the_driver_refuses_means_the_cpu(monkeypatch):
    use_stand_in(monkeypatch, failing={"cuModuleLoadData": "INVALID_IMAGE"})
    assert python(MEANING).startswith("engine numba means numba-cpu here: the driver refused a kernel")


def test_a_toolkit_under_cuda_home_is_used_whole_beside_pytorchs_wheel_of_nvjitlink(monkeypatch, tmp_path):
    (nvvm, _), (linker, _) = wheels_file("NVVM"), wheels_file("nvJitLink")
    wheel = metadata.distribution(
        "nvidia-nvvm" if toolchain.installed_cuda() == 13 else "nvidia-cuda-nvcc-cu12"
    )
    (libdevice,) = (each.locate().resolve() for each in wheel.files if each.name == "libdevice.10.bc")
    home = tmp_path / "toolkit"
    layout = {"nvvm/lib64/libnvvm.so.4": nvvm, f"lib64/{linker.name}": linker}
    for name, source in (layout | {f"nvvm/libdevice/{libdevice.name}": libdevice}).items():
        (home / name).parent.mkdir(parents=True)
        shutil.copy(source, home / name)
    interpreter, _ = environment_without(tmp_path / "env", nvvm, libdevice)
    monkeypatch.setenv("CUDA_HOME", str(home))
    monkeypatch.delenv("CUDA_PATH", raising=False)
    if ctypes.util.find_library("nvvm"):  # NVIDIA's search would take the system's first
        monkeypatch.setenv("LD_LIBRARY_PATH", f"{home}/nvvm/lib64{os.pathsep}{os.environ['LD_LIBRARY_PATH']}")
    assert python(MEANING, interpreter) == "engine numba means numba-cuda here"
    used = (
        "from benchbook.kernels.cuda.toolchain import libraries; answer(list(map(str, libraries().values())))"
    )
    assert python(used, interpreter) == [str(home / name) for name in layout]

    # A user's kernel gets the same pair, even if it is compiled on import.
    source = f"""
        from numba import cuda
        cuda.jit("void()")(lambda: None)
        linkers = {{line.split()[-1] for line in open("/proc/self/maps") if "libnvJitLink" in line}}
        assert linkers == {{{str(home / "lib64" / linker.name)!r}}}, linkers
        """
    grid = {"engines": [write_engine("mine", dedent(source), device="cuda")]}
    mark_as_rehearsal()
    (reason,) = python(
        f"import running; answer([e.reason for e in running.measure(**{grid!r})])", interpreter
    )
    assert "defines neither gemm" in reason


@pytest.mark.parametrize(("extra", "compiler"), [("cu12", "nvcc"), ("cu13", "nvvm")])
def test_an_extra_takes_nvvm_and_nvjitlink_from_one_release_of_the_toolkit(extra, compiler):
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    needs = {each.name: each for each in map(Requirement, project["optional-dependencies"][extra])}
    assert needs["cuda-toolkit"].extras == {compiler, "nvjitlink"}
    assert needs["cuda-core"].extras == {extra}
