"""The stand-in must refuse what a real driver would get wrong in silence."""

import inspect
from dataclasses import replace

import numpy as np
import ptx
import pytest
from benchbook.kernels.cuda import driver as real
from benchbook.kernels.cuda.errors import NoDriver, OutOfMemory
from interpreted_driver import DEVICE, InterpretedDriver, real_or_interpreted
from ptx.testing import call, loaded, require_package


@pytest.fixture
def driver():
    return InterpretedDriver()


def test_it_has_every_method_of_the_real_driver_and_admits_to_being_unreal():
    for name, method in inspect.getmembers(real.Driver, inspect.isfunction):
        if not name.startswith("_"):
            ours = inspect.signature(getattr(InterpretedDriver, name)).parameters
            assert list(ours) == list(inspect.signature(method).parameters)
    assert not InterpretedDriver.real


def graph_of(driver, moves, after):
    """Node i sets the first word of its target to 1 more than that of its source. Buffer 0 starts at zero."""
    buffers = [driver.allocate(16) for _ in range(4)]
    for address in buffers:
        driver.fill(address, 0.0, 4)
    function = loaded(driver, "add.u32 %r, %a, 1;")
    return driver.build_graph([call(function, buffers[x], buffers[y], 1) for x, y in moves], after), buffers


def test_a_graph_may_leave_out_edges_between_readers_and_those_that_a_path_implies(driver):
    graph, buffers = graph_of(driver, [(0, 1), (0, 2), (1, 3), (3, 1)], [[], [], [0], [2]])
    driver.replay(graph)
    assert [driver.memory.read(address, 1, np.uint32)[0] for address in buffers] == [0, 3, 1, 2]


@pytest.mark.parametrize(
    "moves",
    [
        pytest.param([(0, 1), (1, 2)], id="read after write"),
        pytest.param([(0, 1), (2, 0)], id="write after read"),
        pytest.param([(0, 1), (2, 1)], id="write after write"),
    ],
)
def test_a_missing_edge_is_found(driver, moves):
    driver.replay(graph_of(driver, moves, [[], [0]])[0])
    with pytest.raises(ptx.MissingEdge, match=r"no path leads from node 0 .* to node 1"):
        driver.replay(graph_of(driver, moves, [[], []])[0])


def test_unordered_nodes_may_write_different_parts_of_one_buffer(driver):
    x, y = driver.allocate(16), driver.allocate(8)
    driver.fill(x, 0.0, 4)
    function = loaded(driver, "add.u32 %r, %a, 1;")
    driver.replay(driver.build_graph([call(function, x, y, 1), call(function, x, y + 4, 1)], [[], []]))
    assert driver.memory.read(y, 2, np.uint32).tolist() == [1, 1]


@pytest.mark.parametrize("after", [[[], [1]], [[], [0, 0]]])
def test_a_node_waits_only_for_distinct_earlier_ones(driver, after):
    with pytest.raises(ptx.BadLaunch, match="distinct earlier nodes"):
        graph_of(driver, [(0, 1), (1, 2)], after)


def test_a_graph_cannot_outlive_its_memory_or_itself(driver):
    graph, buffers = graph_of(driver, [(0, 1)], [[]])
    driver.free(buffers[1])
    with pytest.raises(ptx.OutOfBounds, match="in no allocation"):
        driver.replay(graph)
    driver.destroy_graph(graph)
    with pytest.raises(ptx.BadLaunch, match="destroyed"):
        driver.replay(graph)


def test_a_trial_prefers_less_work(driver):
    short, long = graph_of(driver, [(0, 1)], [[]])[0], graph_of(driver, [(0, 1), (1, 2)], [[], [0]])[0]
    first, second = driver.time([short, long])
    assert 0 < first < second


def test_copies_stay_inside_their_allocation_and_need_contiguous_arrays(driver):
    address = driver.allocate(16)
    with pytest.raises(ptx.OutOfBounds):
        driver.upload(address + 4, np.zeros(4, np.float32))
    with pytest.raises(ValueError, match="contiguous"):
        driver.upload(address, np.zeros((2, 2), np.float32).T)


def test_memory_runs_out_and_comes_back():
    driver = InterpretedDriver(replace(DEVICE, memory_bytes=100))
    address = driver.allocate(60)
    with pytest.raises(OutOfMemory):
        driver.allocate(60)
    driver.free(address)
    assert driver.free_bytes() == 100


def test_a_required_gpu_is_never_replaced(monkeypatch):
    def absent():
        raise NoDriver("there is no driver")

    monkeypatch.setattr(real, "current", absent)
    monkeypatch.delenv("BENCHBOOK_REQUIRE_GPU", raising=False)
    assert isinstance(real_or_interpreted(), InterpretedDriver)
    monkeypatch.setenv("BENCHBOOK_REQUIRE_GPU", "1")
    with pytest.raises(pytest.fail.Exception, match="there is no driver"):
        real_or_interpreted()


@pytest.mark.parametrize(("ci", "outcome"), [("", pytest.skip.Exception), ("true", pytest.fail.Exception)])
def test_a_missing_package_skips_but_not_in_ci(monkeypatch, ci, outcome):
    monkeypatch.setenv("CI", ci)
    monkeypatch.delenv("BENCHBOOK_REQUIRE_GPU", raising=False)
    with pytest.raises((pytest.skip.Exception, pytest.fail.Exception), match="is not installed") as caught:
        require_package("no-such-compiler")
    assert caught.type is outcome
