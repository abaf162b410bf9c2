from pathlib import Path

import pytest
from benchbook.kernels.cpu import target
from cpu_checks import output_of, start_python
from llvmlite import binding

SHOW = "from benchbook.kernels.cpu import target; print(target.LANES, target.TILE_COLUMNS)"
x86_only = pytest.mark.skipif(not target.MACHINE[0].startswith("x86_64"), reason="names x86 CPUs")


def test_the_kernels_are_right_at_the_other_vector_widths():
    topics = ("gemm", "conv", "tiled", "reduce", "engine", "inference")
    files = [Path(__file__).with_name(f"test_{topic}.py") for topic in topics]
    pytest_run = ["-m", "pytest", "-xq", "-p", "no:cacheprovider", *files]
    runs = [start_python(*pytest_run, BENCHBOOK_CPU_LANES=lanes) for lanes in {4, 8, 16} - {target.LANES}]
    for run in runs:
        output_of(run)


@pytest.mark.parametrize(
    ("triple", "cpu", "lanes"),
    [
        ("x86_64-unknown-linux-gnu", "nehalem", 4),
        ("x86_64-unknown-linux-gnu", "znver3", 8),
        ("x86_64-unknown-linux-gnu", "skylake-avx512", 16),
        ("aarch64-unknown-linux-gnu", "neoverse-n1", 4),
    ],
)
def test_the_width_follows_the_cpu(triple, cpu, lanes):
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    try:
        binding.Target.from_triple(triple)
    except RuntimeError:
        pytest.skip(f"this LLVM cannot compile for {triple}")
    assert target.native_lanes(triple, cpu, "") == lanes


@x86_only
@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({"NUMBA_CPU_NAME": "generic"}, "4 8"),
        ({"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": "+avx2,+fma"}, "8 16"),
        ({"NUMBA_CPU_NAME": "generic", "BENCHBOOK_CPU_LANES": "16"}, "16 64"),
        ({"BENCHBOOK_CPU_LANES": "4"}, "4 16"),
    ],
)
def test_the_environment_chooses_the_target(environment, expected):
    assert output_of(start_python("-c", SHOW, **{"BENCHBOOK_CPU_LANES": ""} | environment)) == expected
