"""The model of the machine, and the plans that follow from it."""

from pathlib import Path

import pytest
from benchbook.kernels import atomic
from benchbook.kernels.cpu.runtime.machine import Model, listed_caches, parsed
from cpu_checks import output_of, start_python

SHOW = "from benchbook.kernels.cpu.runtime.machine import machine; print(machine())"
CHOOSE = """
from benchbook.kernels.cpu.conv.convolution import Convolution
from benchbook.kernels.cpu.runtime.memory import Workspace
from benchbook.kernels.problems import Conv, Window
layer = Convolution(Workspace(2, fixed=True), Conv(1, 256, 14, 14, 256, Window((3, 3), pad=(1, 1))))
best = min(layer.methods(backward=False), key=lambda each: each.cost)
print(best.basis.points if best.cut.filters == "prepared" else best.basis.taps)
"""


def test_a_cache_is_divided_among_the_cpus_that_share_it(tmp_path):
    caches = [
        ("Data", 1, "48K", "00000003"),
        ("Instruction", 1, "32K", "00000003"),
        ("Unified", 2, "2048K", "00000001,00000001"),
        ("Unified", 3, None, "ffffffff"),  # Some Arm machines list no size.
    ]
    for index, values in enumerate(caches):
        (folder := tmp_path / f"index{index}").mkdir()
        for name, value in zip(("type", "level", "size", "shared_cpu_map"), values, strict=True):
            if value:
                (folder / name).write_text(f"{value}\n")
    assert dict(listed_caches(tmp_path)) == {1: 24, 2: 1024}
    assert not list(listed_caches(Path("/no/such/folder")))


def test_a_model_is_read_as_it_is_printed():
    model = Model(1 << 17, 1 << 21, 24)
    assert parsed(str(model)) == parsed("l2=512k, l3=8192k, memory=24") == model


@pytest.mark.parametrize("text", ["fast", "L2=1K,L3=8192K,memory=16", "L2=512K,L3=256K,memory=16", "L2=512K"])
def test_a_bad_model_is_refused_with_an_example(text):
    with pytest.raises(ValueError, match="BENCHBOOK_CPU_MODEL must look like L2=1024K,"):
        parsed(text)


def test_memory_is_measured_once_and_again_only_if_its_file_is_damaged(tmp_path):
    def cost():
        process = start_python("-c", SHOW, BENCHBOOK_CPU_MODEL="", BENCHBOOK_CACHE=tmp_path)
        return parsed(output_of(process)).line_cost

    first = cost()
    (path,) = tmp_path.glob("memory-speed-*")
    assert int(atomic.read_sealed(path)) == first
    atomic.write_sealed(path, b"77")
    assert cost() == 77
    path.write_bytes(b"77")
    assert 8 <= cost() <= 48


def test_slower_memory_keeps_weights_in_a_smaller_form():
    runs = [start_python("-c", CHOOSE, BENCHBOOK_CPU_MODEL=f"L2=1024K,L3=8192K,memory={n}") for n in (8, 200)]
    fast, slow = (int(output_of(each)) for each in runs)
    assert slow < fast
