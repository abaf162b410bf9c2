import numpy as np
import pytest
from benchbook.kernels.cpu.runtime.copying import copy
from benchbook.kernels.cpu.runtime.memory import Workspace
from benchbook.kernels.cpu.runtime.plan import Plan
from benchbook.kernels.cpu.runtime.sink import Sink
from benchbook.kernels.cpu.runtime.tasks import in_parallel, repeated


def running_sum(rows):
    return lambda i: [copy(Workspace(1), rows[i - 1], Sink(rows[i], beta=1))]


@pytest.mark.parametrize("rounds", [1, 5, 6, 300])
def test_each_lane_runs_its_rounds_in_order(rounds):
    values = np.random.default_rng(0).integers(0, 9, (3, rounds + 1, 20)).astype(np.float32)
    expected = values.cumsum(axis=1)
    Plan([[in_parallel([repeated(running_sum(rows), range(1, rounds + 1)) for rows in values])]], 2).run()
    np.testing.assert_array_equal(values, expected)


def test_rounds_whose_arguments_are_not_linear_are_refused():
    rows = np.zeros((99, 4), np.float32)
    with pytest.raises(AssertionError):
        repeated(lambda i: running_sum(rows)(i * i), range(1, 9))


@pytest.mark.parametrize("threads", [2, 3, 64])
def test_a_stage_waits_for_the_one_before_whoever_runs_it(threads):
    """There are more queues than cores, and each stage reads what other queues have written."""
    space, rows = Workspace(threads), np.zeros((60, 40, 2000), np.float32)
    stages = [[copy(space, rows[i - 1, ::-1], Sink(rows[i], beta=1))] for i in range(1, len(rows))]
    plan = Plan(stages, threads)
    assert plan.threads == threads
    for _ in range(5):
        rows[...] = 1
        plan.run()
        assert (rows[-1] == len(rows)).all()
