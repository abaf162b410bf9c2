"""Matching and judging two sets of records."""

import numpy as np
import pytest
from benchbook.kernels.problems import Gemm
from benchbook.workflow.analysis.pairings import Pairings
from benchbook.workflow.analysis.suites import judge_stored, match
from benchbook.workflow.analysis.verdict import Rule
from benchbook.workflow.records.store import encode_record
from making import make_paired_run, make_version


def cell(size, code=1, times=(1.0, 1.01, 0.99), **changes):
    record = make_version(code, times, problem=Gemm(size, 8, 8)).changed(**changes)
    return record.changed(id=encode_record(record)[0])


def judged(old, new, others=()):
    return judge_stored(match(old, new), Rule(), Pairings(others))


def verdicts(suite):
    return [each.judgements["fw"].verdict for each in suite.comparisons]


def test_cells_match_whatever_their_code_and_the_rest_are_listed():
    skip = {"times": (), "status": "skipped"}
    old = [cell(1), cell(2), cell(3, **skip), cell(5), cell(6, **skip)]
    new = [cell(4, 2), cell(2, 2), cell(3, 2), cell(5, 2, **skip), cell(6, 2, **skip)]
    suite = judged(old, new)
    assert suite.matching.pairs == ((old[1], new[1]), (old[3], new[3]))
    assert (suite.matching.only_old, suite.matching.only_new) == ((old[0],), (new[0], new[2]))
    assert verdicts(suite) == ["same", "failed"] and suite.mean.cells == 1


def test_other_threads_are_another_cell_except_on_another_machine():
    old = cell(1)
    new = old.changed(id="", cell=old.cell.changed(threads=8))
    assert not match([old], [new]).pairs
    assert verdicts(judged([old], [new.changed(origin="theirs")])) == ["other-machine"]


def test_the_mean_is_geometric_and_leaves_out_a_disqualified_time():
    old = [cell(1), cell(2), cell(3), cell(4)]
    new = [cell(1, 2, (2, 2.02, 1.98)), cell(2, 2, (4, 4.04, 3.96)), old[2]]
    new.append(cell(4, 2, (0.001, 0.00101), warnings=["implausible: too fast"]))
    suite = judged(old, new)
    assert verdicts(suite) == ["slower", "slower", "same", "inconclusive"] and suite.verdict == "slower"
    assert (suite.mean.ratio, suite.mean.cells) == (pytest.approx(2), 3)
    assert suite.mean.interval[0] < 2 < suite.mean.interval[1]


def test_one_record_on_both_sides_is_no_proof_if_its_hash_misses_code():
    record = cell(1, warnings=["unhashed code: libk.so"])
    assert verdicts(judged([record], [record])) == ["inconclusive"]


def test_many_cells_raise_no_more_false_alarms_than_one():
    random = np.random.default_rng(0)
    records = [cell(size) for size in range(1, 41)]

    def noisy(code):
        times = np.exp(random.normal(0, 0.1, (len(records), 3)))
        return [
            cell(each.cell.problem.m, code, own.tolist()) for each, own in zip(records, times, strict=True)
        ]

    sides = [noisy(code) for code in range(16)]
    found = [judged(old, new) for at, old in enumerate(sides) for new in sides[at + 1 : at + 4]]
    assert sum(bool({"slower", "faster"} & set(verdicts(each))) for each in found) <= 1


def test_a_paired_run_in_the_store_gives_the_verdict_for_the_same_code_only():
    old, new, other = (cell(1, code, (1, 1.5, 0.7)) for code in (1, 2, 3))
    run = make_paired_run(old, new, 1.1)
    (found,) = judged([old], [new], run).comparisons
    assert (found.judgements["fw"].verdict, found.turns) == ("slower", "sample")
    assert found.judgements["fw"].ratio == pytest.approx(1.1, 0.01)
    assert verdicts(judged([new], [old], run)) == ["faster"]
    assert verdicts(judged([old], [other], run)) == ["inconclusive"]
    apart = [run[0], make_paired_run(old, new, 1.1, day=101)[1]]
    assert verdicts(judged([old], [new], apart)) == ["inconclusive"]


def test_a_pair_cannot_call_same_what_the_stored_times_show_to_be_slower():
    old, new = cell(1), cell(1, 2, (1.3, 1.31, 1.29))
    (found,) = judged([old], [new], make_paired_run(old, new, 1.0)).comparisons
    assert found.judgements["fw"].verdict == "inconclusive" and "1.30 times" in found.judgements["fw"].reason


def test_a_wrong_answer_in_a_new_cell_fails_the_comparison():
    assert judged([cell(1)], [cell(1, 2), cell(2, 2, ())]).verdict == "failed"
    assert judged([cell(1), cell(2, 1, ())], [cell(1, 2)]).verdict == "same"
