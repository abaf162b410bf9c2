"""How often the best of several settings is said to lead, on simulated times."""

import numpy as np
import pytest
from benchbook.workflow.analysis.ranking import ranked
from benchbook.workflow.analysis.rows import row
from benchbook.workflow.analysis.tuning import sweeps_in
from benchbook.workflow.analysis.verdict import Rule, judge_pairs
from benchbook.workflow.records.index import Entry
from benchbook.workflow.records.schema import Contest, Ratio
from variants import make_engine, make_timed

_RECORD = make_timed(1.0, make_engine(block=0))
_ENTRY = Entry.of(_RECORD, row(_RECORD))


def simulate(rng, true_times, repetitions, noise=0.03, paired=True):
    """Returns one sweep's finding. All settings share the machine's drift from round to round."""
    count = len(true_times)
    own = np.reshape(noise, (-1, 1)) * rng.standard_normal((count, repetitions))
    times = np.reshape(true_times, (-1, 1)) * np.exp(own + paired * rng.normal(0, 0.1, repetitions))
    ids = [f"a{index:015x}" for index in range(count)]
    ratios = [{} for _ in ids]
    for i, j in zip(*np.triu_indices(count * paired, 1), strict=True):
        found = judge_pairs((times[i] / times[j]).tolist(), Rule(alpha=0.05))
        ends = found.interval
        ratios[i][ids[j]] = {"fw": Ratio(value=found.ratio, interval=ends, by="sample")}
        inverse = ends and (1 / ends[1], 1 / ends[0])
        ratios[j][ids[i]] = {"fw": Ratio(value=1 / found.ratio, interval=inverse, by="sample")}
    entries = []
    for index, name in enumerate(ids):
        std = times[index].std(ddof=1) if repetitions > 1 else None
        figures = {"fw_mean_s": times[index].mean(), "fw_std_s": std, "repetitions": repetitions}
        each = _ENTRY.row | figures | {"id": name, "engine": f"mine[block={index}]"}
        contest = Contest(id=ids[0], ratios=ratios[index]).model_dump_json() if paired else None
        entries.append(
            _ENTRY._replace(id=name, key=name, row=each, contest=contest, contest_id=paired and ids[0])
        )
    (sweep,) = sweeps_in(ranked(entries, [entries]))
    return sweep


def rates(true_times, repetitions, trials, **options):
    """Returns how often a lead is claimed, and how often the first setting is said to be behind."""
    rng = np.random.default_rng(0)
    sweeps = [simulate(rng, true_times, repetitions, **options) for _ in range(trials)]
    contenders = ([each["engine"] for each in (sweep.best, *sweep.level)] for sweep in sweeps)
    behind = sum("mine[block=0]" not in names for names in contenders)
    return sum(sweep.is_beyond_noise for sweep in sweeps) / trials, behind / trials


@pytest.mark.parametrize(
    ("true_times", "repetitions", "trials", "options"),
    [
        ([1] * 2, 3, 1000, {}),
        ([1] * 2, 10, 500, {}),
        ([1] * 2, 3, 500, {"paired": False}),
        ([1] * 4, 3, 300, {"noise": [0.01, 0.01, 0.1, 0.1]}),
        ([1] * 20, 3, 200, {}),
        ([1] * 20, 3, 500, {"paired": False}),
        ([1, 1, 3, 3], 3, 500, {}),
    ],
)
def test_alike_settings_seldom_have_a_lead_or_fall_behind(true_times, repetitions, trials, options):
    bound = 0.05 + 2 * (0.05 * 0.95 / trials) ** 0.5  # This allows for the simulation's own error.
    assert max(rates(true_times, repetitions, trials, **options)) <= bound


def test_a_real_lead_is_found():
    leads, behind = rates([1, 1.3, 1.3, 1.5, 2], 3, 100)
    assert leads > 0.8 and behind == 0


def test_one_repetition_proves_nothing():
    sweep = simulate(np.random.default_rng(0), [1, 5, 50], 1)
    assert not sweep.is_beyond_noise and len(sweep.level) == 2 and sweep.lead.low is None
