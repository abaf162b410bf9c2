"""The rules, on seeded, made-up timings."""

from collections import Counter

import numpy as np
import pytest
from benchbook.kernels.problems import Conv, Window
from benchbook.platforms.nvml import GpuState
from benchbook.workflow.analysis.comparison import compare_stored, differences, moved_layers, outputs_agree
from benchbook.workflow.analysis.history import history
from benchbook.workflow.analysis.pairs import ratio_of
from benchbook.workflow.analysis.stopping import LEAST_PAIRS, replay_apart, replay_pairs
from benchbook.workflow.analysis.verdict import Observation, Rule, judge_apart, judge_pairs, worst
from benchbook.workflow.records.caveats import Caveat, Kind
from benchbook.workflow.records.schema import Engine, Method
from making import make_cell, make_record, make_repetition
from networks import builtin

TRIALS = 300


class Machine:
    """Each process has noise of its own, on top of slow waves that the canary partly sees."""

    def __init__(self, seed, noise, drift=0.0):
        self.rng, self.noise, self.drift, self.processes = np.random.default_rng(seed), noise, drift, 0
        self.wait()

    def wait(self):
        self.wave = self.rng.normal()

    def run(self, cost=1.0):
        self.processes += 1
        self.wave = 0.95 * self.wave + 0.31 * self.rng.normal()
        own, canary = self.noise * self.rng.normal(size=2)
        return Observation(
            cost * np.exp(self.drift * self.wave + own), np.exp(0.8 * self.drift * self.wave + canary)
        )


def apart(machine, cost=1.0, rule=Rule()):  # noqa: B008
    old = {"fw": [machine.run() for _ in range(3)]}
    machine.wait()
    return replay_apart(old, lambda: {"fw": machine.run(cost)}, lambda: True, rule)["fw"]


def paired(machine, cost=1.0, processes=140, rule=Rule()):  # noqa: B008
    def pair():
        ratio = machine.run().seconds / machine.run().seconds
        return {"fw": cost * ratio ** machine.rng.choice([-1, 1])}

    return replay_pairs(pair, lambda: machine.processes < processes, rule)["fw"]


def shares(method, cost=1.0, **machine):
    counts = Counter(method(Machine(seed, **machine), cost).verdict for seed in range(TRIALS))
    return Counter({verdict: count / TRIALS for verdict, count in counts.items()})


@pytest.mark.parametrize("method", [apart, paired])
@pytest.mark.parametrize(("noise", "drift"), [(0.02, 0), (0.05, 0.1), (0.1, 0.16), (0.19, 0), (0.03, 0.2)])
def test_identical_code_is_rarely_called_changed(method, noise, drift):
    found = shares(method, noise=noise, drift=drift)
    assert found["slower"] + found["faster"] <= 0.02


def test_a_quiet_machine_needs_no_pairs():
    assert shares(apart, noise=0.02)["same"] >= 0.9
    assert shares(apart, 1.25, noise=0.02)["slower"] >= 0.95
    assert shares(apart, 0.8, noise=0.02)["faster"] >= 0.95


def test_pairs_see_through_drift():
    assert shares(paired, noise=0.1, drift=0.16)["same"] >= 0.8
    assert shares(paired, 1.25, noise=0.1, drift=0.16)["slower"] >= 0.9


def test_stopping_early_keeps_the_interval_honest():
    misses = sum(
        not low < 1 < high for low, high in (paired(Machine(seed, 0.1)).interval for seed in range(TRIALS))
    )
    assert misses / TRIALS <= 0.02


def test_measuring_stops_when_clear_or_out_of_time():
    clear, noisy = Machine(0, 0.001), Machine(0, 1.0)
    assert (paired(clear).verdict, clear.processes) == ("same", 10)
    judgement = paired(noisy, processes=0)
    assert (judgement.verdict, noisy.processes) == ("inconclusive", 2 * LEAST_PAIRS)
    assert "raise --budget" in judgement.reason


def test_same_ends_a_trial_only_once_a_change_that_counts_is_ruled_out():
    wide, narrow = (judge_pairs([1 + reach, 1 - reach] * 3, Rule()) for reach in (0.05, 0.01))
    assert [(each.verdict, each.is_final) for each in (wide, narrow)] == [("same", False), ("same", True)]
    for cost, verdict in (1.0, "same"), (1.04, "slower"):  # Both are well within the tolerance.
        found = [paired(Machine(seed, 0.01), cost, rule=Rule(threshold=0.02)).verdict for seed in range(100)]
        assert found.count(verdict) >= 98


def test_neighbouring_samples_cancel_a_change_of_pace():
    def side(samples):
        timing = make_repetition(1.0).timings["fw"].changed(samples_s=samples)
        return make_repetition(1.0).changed(timings={"fw": timing})

    old, new = side((1, 1, 1, 1, 2, 2, 2, 2, 1)), side((1.1, 1.1, 1.1, 1.1, 2.2, 2.2, 2.2, 2.2, 2.2))
    assert ratio_of((old, new, "sample"), "fw") == pytest.approx(1.1)
    assert ratio_of((old, new, "process"), "fw") == pytest.approx(2.2)


def steady(seconds, pace=1.0):
    return [Observation(seconds * each, pace) for each in (0.999, 1.0, 1.001)]


@pytest.mark.parametrize(
    ("new", "rule", "verdict"),
    [
        (steady(1.04), Rule(), "same"),
        (steady(1.06), Rule(), "slower"),
        (steady(1.06), Rule(threshold=0.08), "same"),
        (steady(1.04), Rule(tolerance=0.02), "inconclusive"),
        (steady(1.3, pace=1.3), Rule(), "inconclusive"),
        (steady(1.0, pace=0.8), Rule(), "inconclusive"),
        (steady(3.0, pace=1.1), Rule(), "slower"),
        ([Observation(0.2, 5.0, on_gpu=True)] * 3, Rule(), "faster"),
        (steady(2.0)[:1], Rule(), "inconclusive"),
    ],
)
def test_effect_tolerance_and_pace(new, rule, verdict):
    judgement = judge_apart(steady(1.0), new, rule)
    assert judgement.verdict == verdict
    assert judgement.ratio == pytest.approx(new[0].seconds, rel=0.01)
    assert ("--paired" in (judgement.reason or "")) == (verdict == "inconclusive")


def test_many_tests_need_more_evidence_each():
    ratios = [1.06, 1.07, 1.09, 1.1, 1.12, 1.13]
    assert [judge_pairs(ratios, Rule().shared_by(n)).verdict for n in (1, 100)] == ["slower", "inconclusive"]
    assert worst(["same", "slower", "inconclusive"]) == "slower"
    assert worst(["faster", "other-machine", "same"]) == "other-machine"


def verdict_on(new, old=None):
    return compare_stored(old or make_record(), new, Rule()).judgements["fw"]


@pytest.mark.parametrize("change", [{"origin": "theirs"}, {"fingerprint": "m0"}])
def test_another_machine_gets_a_ratio_but_no_regression(change):
    judgement = verdict_on(make_record([2.0] * 3, **change))
    assert (judgement.verdict, judgement.ratio) == ("other-machine", pytest.approx(2))


def test_other_threads_or_a_lower_gpu_clock_are_no_regression():
    assert verdict_on(make_record([2.0] * 3, cell=make_cell(threads=1))).verdict == "inconclusive"
    fast, slow = (make_record([make_repetition(1e3 / mhz, gpu=GpuState(mhz))] * 3) for mhz in (2000, 1500))
    assert "changed pace" in verdict_on(slow, fast).reason


def test_what_differs_is_listed():
    def record(version, layers, projection):
        engine = Engine(
            name="e", device="cpu", code_hash=f"a{version:015}", libraries={"numba": str(version)}
        )
        repetition = make_repetition(1.0, layers_s=layers).changed(projections={"c": (projection, 1.0)})
        return make_record([repetition], cell=make_cell().changed(engine=engine))

    old = record(1, {"big": 1.0, "steady": 1.0, "tiny": 0.001}, 5.0)
    new = record(2, {"big": 1.5, "steady": 1.05, "tiny": 0.003}, 5.0001)
    assert [each.split(":")[0] for each in differences(old, new)] == ["code", "library numba"]
    assert moved_layers(old, new, "fw") == {"big": 1.5}
    assert not compare_stored(old, new, Rule()).moved("fw")  # the verdict is inconclusive
    assert (outputs_agree(old, new), outputs_agree(old, record(1, {}, 5.1))) == (True, False)


@pytest.mark.parametrize(
    ("variables", "verdict"),
    [({"OMP_PROC_BIND": "close"}, "inconclusive"), ({"CUDA_VISIBLE_DEVICES": "3"}, "slower")],
)
def test_other_variables_give_no_verdict(variables, verdict):
    old, new = make_record([1.0] * 9), make_record([2.0] * 9)
    new = new.changed(settings=new.settings.changed(environment=variables))
    assert compare_stored(old, new, Rule()).judgements["fw"].verdict == verdict


def test_fw_on_fixed_weights_is_not_judged_against_fw_beside_training():
    cell = make_cell(problem=builtin("mlp", 1))
    slow = make_repetition(2.0)
    both = slow.changed(timings=dict.fromkeys(("fw", "fwbw"), slow.timings["fw"]))
    fixed = [make_record([1.0] * 9, day, cell=cell) for day in range(4)]
    training = [make_record([both] * 9, day, cell=cell.changed(passes=("fw", "fwbw"))) for day in range(4, 8)]
    judgement = compare_stored(fixed[0], training[0], Rule()).judgements["fw"]
    assert (judgement.verdict, judgement.ratio) == ("inconclusive", pytest.approx(2))
    assert "passes: fw -> fw, fwbw" in differences(fixed[0], training[0])
    assert [series.steps for series in history(fixed + training)] == [()] * 3


@pytest.mark.parametrize("kind", [Kind.IMPLAUSIBLE, Kind.UNPROVEN_WORK])
def test_a_time_in_doubt_gets_no_verdict(kind):
    honest, doubtful = make_record([1.0] * 9), make_record([0.1] * 9).changed(warnings=(Caveat(kind, "why"),))
    for old, new in (honest, doubtful), (doubtful, honest), (doubtful, doubtful):
        judgement = verdict_on(new, old)
        assert judgement.verdict == "inconclusive" and f"{kind}: why" in judgement.reason


def with_method(record, measuring):
    return record.changed(settings=record.settings.changed(method=Method(measuring=measuring)))


@pytest.mark.parametrize(
    ("old", "new", "verdict"), [(1, 3, "slower"), (2, 4, "slower"), (1, 4, "inconclusive")]
)
def test_an_older_method_is_comparable_if_it_timed_alike(old, new, verdict):
    before, after = with_method(make_record([1.0] * 9), old), with_method(make_record([2.0] * 9), new)
    assert verdict_on(after, before).verdict == verdict


@pytest.mark.parametrize(
    ("version", "calls", "verdict"),
    [("a0000000", 9, "inconclusive"), ("a0000000", 1, "slower"), ("2.1", 9, "slower")],
)
def test_a_users_convolution_whose_halves_were_looped_apart_is_not_comparable(version, calls, verdict):
    engine = Engine(name="e", device="cpu", code_hash=f"a{0:015}", version=version)
    cell = make_cell(problem=Conv(1, 1, 4, 4, 1, Window((1, 1))), passes=("fwbw",)).changed(engine=engine)

    def record(seconds, measuring):
        timing = make_repetition(seconds).timings["fw"].changed(calls_per_sample=calls)
        repetition = make_repetition(seconds).changed(timings={"fwbw": timing})
        return with_method(make_record([repetition] * 9, cell=cell), measuring)

    assert compare_stored(record(1.0, 1), record(2.0, 3), Rule()).judgements["fwbw"].verdict == verdict


def test_cold_layer_times_are_not_held_against_warm_ones():
    def record(seconds, measuring):
        cell = make_cell().changed(engine=Engine(name="e", device="cpu", code_hash=f"a{seconds:015}"))
        return with_method(
            make_record([make_repetition(1.0, layers_s={"fc": seconds})], cell=cell), measuring
        )

    assert [moved_layers(record(4, old), record(1, 3), "fw") for old in (1, 3)] == [{}, {"fc": 0.25}]
