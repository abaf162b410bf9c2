import json
from pathlib import Path

import pytest
from benchbook.kernels.cpu.simd import target
from cpu_checks import output_of, start_python
from llvmlite import binding

SHOW = "from benchbook.kernels.cpu.simd import target; print(target.LANES, target.TILE_COLUMNS)"
PRODUCTS = (
    "indexed_blocks.multiply",
    "prepacked._multiply",
    "attention._attend",
    "strassen_blocks.multiply",
    "strided_blocks.multiply_blocks",
    "transform_product._multiply",
)
x86_only = pytest.mark.skipif(not target.MACHINE[0].startswith("x86_64"), reason="names x86 CPUs")


def spills(lanes, triple, cpu, *kernels):
    script = Path(__file__).parents[2] / "support" / "spills.py"
    return json.loads(output_of(start_python(script, triple, cpu, *kernels, BENCHBOOK_CPU_LANES=lanes)))


def assert_no_spills(found):
    for name in PRODUCTS:
        assert max(found[name])[0] >= 24, f"the whole register tile of {name} was not found"
    for name, loops in found.items():
        # The inverse FFT is the one known exception.
        assert all(count <= (4 if name == "fourier.collect" else 0) for _, count in loops), (name, loops)


@pytest.mark.parametrize("lanes", [4, 8, 16])
def test_the_kernels_are_right_and_do_not_spill_at_every_vector_width(monkeypatch, lanes):
    """One test does both, so that the kernels are compiled once for each width."""
    if lanes == 4 and target.LANES != 4:
        # Like NEON, this target has no masked loads. Code that is optimised for them spills without them.
        monkeypatch.setenv("NUMBA_CPU_NAME", "generic")
    if lanes != target.LANES:
        topics = (
            "gemm",
            "conv",
            "transforms",
            "reduce",
            "softmax",
            "engine",
            "inference",
            "chains",
            "sequences",
        )
        files = [Path(__file__).with_name(f"test_{topic}.py") for topic in topics]
        files += [Path(__file__).with_name("test_memory.py")] * (lanes == 16)
        output_of(
            start_python("-m", "pytest", "-xq", "-p", "no:cacheprovider", *files, BENCHBOOK_CPU_LANES=lanes)
        )
    if lanes == 4:
        assert_no_spills(spills(4, "aarch64-unknown-linux-gnu", "neoverse-n1"))
    if lanes == 16:
        assert_no_spills(spills(16, "x86_64-unknown-linux-gnu", "skylake-avx512"))


def test_a_tile_too_large_for_the_registers_is_seen_to_spill():
    (loops,) = spills(16, "x86_64-unknown-linux-gnu", "haswell", "transform_product._multiply").values()
    assert max(count for _, count in loops) >= 24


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
