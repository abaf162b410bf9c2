"""Full-size launches: planned for every built-in workload, and executed at the far end of their grids."""

from collections import Counter
from functools import cache
from math import prod

import networks
import numpy as np
import ptx
import pytest
from benchbook.kernels.cuda.catalogue import catalogue
from benchbook.kernels.cuda.compiler import compile_kernel
from benchbook.kernels.cuda.errors import TooLarge
from benchbook.kernels.cuda.launch import INDEX_LIMIT, WORD, Device, Pointer, buffer_sizes
from benchbook.kernels.cuda.operands import Sizes
from benchbook.kernels.cuda.plans import Planner, operators, plan_problem
from benchbook.kernels.problems import Conv, Gemm, GemmBin, Reduce, Window
from benchbook.workflow.workloads.catalogue import NETWORKS, SUITES
from benchbook.workflow.workloads.workload import passes_of
from interpreted_driver import decoded
from ptx.limits import MAX_GRID, MAX_THREADS

T4 = Device("T4", (7, 5), multiprocessors=40, memory_bytes=16 * 2**30)
H100 = Device("H100", (9, 0), multiprocessors=132, memory_bytes=80 * 2**30)
CATALOGUE = set(catalogue())
WORKLOADS = [(name, batch) for name in NETWORKS for batch in (1, 5, 128)] + [(name, 0) for name in SUITES]
PASSES = {"network": ("fw", "fwbw"), "conv": ("fw", "bw", "fwbw")}
TURNS = 4  # enough to reach each algorithm of a convolution, and each data gradient of the first
LONGEST_SUM = 600  # terms in a block of a product that is worth interpreting


def every_launch(device, problem):
    """The launches of every candidate at every choice. Choices are taken in turn, as one opens up others."""
    found, visits = [], Counter()

    def choose(task, candidates):
        if not visits[task]:
            found.extend(launch for launches in candidates.values() for launch in launches())
        visits[task] += 1
        return list(candidates)[(visits[task] - 1) % len(candidates)]

    passes = passes_of(problem) if problem.op == "network" else PASSES.get(problem.op, ("fw",))
    for _ in range(TURNS):
        found += plan_problem(Planner(device, choose), problem, passes).launches
    return found + plan_problem(Planner(device, frugal=True), problem, passes).launches


@cache
def launches_of(device, name, batch):
    problems = [networks.builtin(name, batch)] if batch else networks.suite(name)
    return [launch for problem in problems for launch in every_launch(device, problem)]


@pytest.mark.parametrize("device", [T4, H100], ids=lambda device: device.name)
@pytest.mark.parametrize(("name", "batch"), WORKLOADS)
def test_every_candidate_for_a_built_in_workload_is_within_the_limits(device, name, batch):
    launches = launches_of(device, name, batch)
    assert launches
    for launch in launches:
        assert_within_limits(launch)


def assert_within_limits(launch):
    """Written apart from `Launch.check`, which a trial's candidates do not pass through until they run."""
    assert launch.kernel in CATALOGUE
    assert all(1 <= size <= most for size, most in zip(launch.grid, MAX_GRID, strict=True)), launch
    assert prod(launch.block) <= MAX_THREADS
    for value in launch.values:
        if isinstance(value, Pointer):
            assert not value.buffer or 0 <= value.offset < value.size < 2**31, launch
        elif not isinstance(value, float):
            assert -(2**31) <= value < 2**31, launch


def run_far_end(launch):
    """Interprets the last blocks, where the indices are largest, on buffers of full size but no contents."""
    memory = ptx.GlobalMemory()
    sizes = buffer_sizes(launch.pointers)
    bases = {"": 0} | {name: memory.allocate(WORD * words, name, ptx.Hollow) for name, words in sizes.items()}

    def argument(value):
        if isinstance(value, Pointer):
            return np.uint64(bases[value.buffer] + WORD * value.offset if value.buffer else 0)
        return np.float32(value) if isinstance(value, float) else np.int32(value)

    compiled = compile_kernel(launch.kernel, H100.capability)
    kernel, arguments = decoded(compiled.ptx, compiled.entry), map(argument, launch.values)
    last = range(prod(launch.grid))[-2:]
    ptx.launch(kernel, memory, launch.grid, launch.block, arguments, launch.shared_bytes, blocks=last)


def largest_of_each_kernel(launches):
    def reach(launch):
        return max(pointer.size for pointer in launch.pointers)

    def brief(launch):
        return all(
            min(each.k, each.chunk) <= LONGEST_SUM for each in launch.arguments if isinstance(each, Sizes)
        )

    return {launch.kernel: launch for launch in sorted(filter(brief, launches), key=reach)}.values()


def test_the_largest_built_in_launch_of_each_kernel_stays_in_bounds(compiler):
    launches = largest_of_each_kernel(each for workload in WORKLOADS for each in launches_of(H100, *workload))
    assert len(launches) > len(CATALOGUE) / 2
    for launch in launches:
        run_far_end(launch)


def images(words):
    """The most images of this many words that the kernels take."""
    return INDEX_LIMIT // words


AT_THE_LIMIT = [
    Gemm(46328, 46328, 8),
    Gemm(46329, 46329, 3, trans_b=True),
    Gemm(images(16) // 4 * 4, 4, 16, trans_a=True),
    Gemm(4, images(16) // 4 * 4, 16, trans_a=True, trans_b=True),
    Gemm(INDEX_LIMIT, 1, 1),
    GemmBin(images(4), 4, 8),
    Conv(images(8 * 30 * 30), 8, 30, 30, 8, Window((3, 3), pad=(1, 1))),
    Conv(images(6 * 31 * 31), 6, 31, 31, 4, Window((3, 3), stride=(2, 2), dilation=(2, 2)), groups=2),
    Reduce((INDEX_LIMIT,), 0),
    Reduce((images(3), 3), 1, "max"),
    Reduce((images(999), 999), 0, "min"),
    Reduce((2, images(2)), 0),
    Reduce((images(20), 5, 4), 1, "mean"),
]


@pytest.mark.parametrize("problem", AT_THE_LIMIT, ids=lambda problem: problem.op)
def test_indices_hold_up_to_the_limit(compiler, problem):
    launches = every_launch(H100, problem)
    for launch in launches:
        assert_within_limits(launch)
    largest = largest_of_each_kernel(launches)
    assert max(pointer.size for launch in largest for pointer in launch.pointers) > 0.999 * 2**31
    for launch in largest:
        run_far_end(launch)


def test_beyond_the_limit_an_index_does_wrap_around(compiler):
    (launch,) = operators.gemm(Planner(H100), Gemm(50000, 50000, 8)).launches
    with pytest.raises(ptx.OutOfBounds, match=r"at byte -\d+ of global c"):
        run_far_end(launch)


@pytest.mark.parametrize(
    ("problem", "reason"),
    [
        (Gemm(50000, 50000, 8), "32-bit indices"),
        (Gemm(8, 8, 2**28), "32-bit indices"),
        (GemmBin(2**20, 2**11, 8), "32-bit indices"),
        (Reduce((2**16, 2**15), 0), "32-bit indices"),
        (Conv(2**13, 64, 64, 64, 8, Window((3, 3))), "32-bit indices"),
        (Conv(1, 70000, 4, 4, 70000, Window((3, 3)), groups=70000), "the GPU's limit"),
        (networks.builtin("vgga", 1024), "32-bit indices"),
    ],
    ids=lambda value: getattr(value, "op", ""),
)
def test_a_problem_that_is_too_large_is_refused(problem, reason):
    with pytest.raises(TooLarge, match=reason):
        plan_problem(Planner(H100), problem, PASSES.get(problem.op, ("fw",)))
