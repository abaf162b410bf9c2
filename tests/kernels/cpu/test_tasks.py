import numpy as np
import pytest
from benchbook.kernels.cpu.runtime.copying import copy
from benchbook.kernels.cpu.runtime.memory import Workspace
from benchbook.kernels.cpu.runtime.plan import Plan
from benchbook.kernels.cpu.runtime.series import NOTHING, Piece, in_parallel, joined, repeated, series
from benchbook.kernels.cpu.runtime.sink import Sink


def running_sum(rows):
    return lambda i: series([copy(Workspace(1), rows[i - 1], Sink(rows[i], beta=1))])


@pytest.mark.parametrize("rounds", [1, 5, 6, 300])
def test_each_lane_runs_its_rounds_in_order(rounds):
    values = np.random.default_rng(0).integers(0, 9, (3, rounds + 1, 20)).astype(np.float32)
    expected = values.cumsum(axis=1)
    lanes = [joined(repeated(running_sum(rows), range(1, rounds + 1))) for rows in values]
    Plan([[in_parallel(Workspace(2), [[Piece(NOTHING, lane)] for lane in lanes])]], 2).run()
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


def copying(source, target, beta=0):
    return series([copy(Workspace(1), source, Sink(target, beta=beta))])


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_any_thread_may_take_a_piece_since_it_runs_the_prelude_in_its_own_memory(threads):
    space, sources = Workspace(threads), np.zeros((5, 30_000), np.float32)
    results, own = np.zeros((5, 8, 30_000), np.float32), space.private("own", sources.shape[1:])
    portions = []
    for source, rows in zip(sources, results, strict=True):
        prelude = copying(source, own)
        portions.append([Piece(prelude, copying(own, row), leaves=prelude) for row in rows])
    plan = Plan([[in_parallel(space, portions)]], threads)
    space.private("own", (100_000,))  # The role's memory moves after the plan is made.
    for run in range(20):
        sources[...] = np.arange(5)[:, None] + 10 * run
        plan.run()
        assert (results == sources[:, None]).all()


def test_a_prelude_is_skipped_only_just_after_a_task_that_leaves_its_results():
    count, one, spare = (np.full(4, each, np.float32) for each in (0, 1, 0))
    prelude, work = copying(one, count, beta=1), copying(one, spare)
    keeps, spoils = Piece(prelude, work, leaves=prelude), Piece(prelude, work)
    launch = in_parallel(Workspace(1), [[keeps, keeps, spoils, keeps]])
    plan = Plan([[launch], [launch]], 1)
    plan.run()
    plan.run()
    assert count[0] == 2 * 2 * 2
