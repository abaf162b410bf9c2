"""The best setting of an engine with params, in each table."""

import json
from pathlib import Path

import pytest
from benchbook.workflow import load_results
from logs import invoke
from making import make_contest, make_repetition
from running import tabulate
from variants import make_engine, make_timed, of_a_file


def settings(times, **cell):
    return [make_timed(seconds, make_engine(block=block), **cell) for block, seconds in times.items()]


def standings():
    table = load_results().dropna(subset="setting_standing")
    return dict(zip(table.engine, table.setting_standing, strict=True))


def test_each_shape_and_type_has_its_best_setting_in_every_table(monkeypatch, capsys):
    clear = make_contest([*settings({1: 2.0, 2: 1.0, 3: 9.0}, **of_a_file()), make_timed(0.5, **of_a_file())])
    close = make_contest(settings({1: 1.0, 2: 1.1, 3: 9.0}, **of_a_file("bfloat16")))
    monkeypatch.setenv("COLUMNS", "120")
    tabulate([*clear, *close]).show()
    first, second = (each for _, each in load_results().query("setting_standing == 'best'").iterrows())
    assert (json.loads(first.params), first.runner_up) == ({"block": 2}, "mine[block=1]")
    assert list(first[["lead", "lead_low", "lead_high"]]) == pytest.approx([2, 1.6, 2.5])
    assert first.lead_beyond_noise and not second.lead_beyond_noise
    assert " ".join(load_results().setting_standing.dropna()) == "best behind behind best level behind"
    shown = " ".join(capsys.readouterr().out.split())
    assert "norm-rows250, float32 block=2 block=1 2.00 (1.60-2.50) beyond noise norm" in shown
    assert "block=1 block=2 1.10 (0.880-1.38) within noise cannot be told from the best: block=2 ×" in shown
    markdown = Path("results/summary.md").read_text()
    assert "| mine | block=1 | block=2 | 1.10 (0.880 to 1.38) | within noise | block=2 |" in markdown
    assert r"| mine\[block=2\] |" in markdown and "mine{[}block=2]" in Path("results/summary.tex").read_text()


def test_a_narrow_terminal_gets_sentences(monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "64")
    tabulate(make_contest(settings({1: [2.0], 2: [1.0]}, **of_a_file("float16")))).show()
    shown = capsys.readouterr().out
    assert max(map(len, shown.splitlines())) <= 64
    assert "norm-rows250, float16: block=2\n  lead over block=1: 2.00" in shown


def test_one_repetition_is_said_to_prove_nothing(capsys):
    tabulate(settings({1: [9.0], 2: [1.0]})).show()
    assert "9.00~  unknown from one repetition" in capsys.readouterr().out


def test_only_sound_times_of_todays_code_can_win():
    losers = {
        3: ([], {}),
        4: ([], {"status": "skipped"}),
        5: (0.1, {"warnings": ["implausible: 9 times the peak"]}),
        6: ([make_repetition(0.1).changed(unchecked="no reference")], {}),
    }
    records = [make_timed(time, make_engine(block=block), more) for block, (time, more) in losers.items()]
    records.append(make_timed(0.1, make_engine(code_hash="a" * 16, block=7), {"day": -1}))
    records.append(make_timed(0.1, make_engine("other", block=8)))
    tabulate([*records, *settings({1: 1.0, 2: 2.0})])
    assert standings() == {"mine[block=1]": "best", "mine[block=2]": "behind"}


def test_the_best_must_beat_every_other_setting_and_not_only_the_runner_up():
    tabulate(settings({1: 1.0, 2: 1.2, 3: [0.5, 1.3, 2.1]}))
    assert standings() == {"mine[block=1]": "best", "mine[block=2]": "behind", "mine[block=3]": "level"}
    assert load_results().lead_low[0] > 1 and not load_results().lead_beyond_noise[0]


def test_a_setting_that_beat_the_best_in_turns_is_not_behind_it():
    pair = make_contest(settings({1: 1.0, 2: 3.0}), {("mine[block=1]", "mine[block=2]"): 1.02})
    tabulate([*pair, *settings({3: 2.0})])
    assert standings() == {"mine[block=1]": "best", "mine[block=3]": "behind", "mine[block=2]": "level"}


@pytest.mark.parametrize(
    ("pattern", "count"), [("mine", 3), ("Mine[block=64]", 1), ("mine[block=6*]", 2), ("mine[lx]", 1)]
)
def test_an_engine_is_found_by_its_name_with_or_without_params(pattern, count):
    tabulate([*settings({6: 1.0, 64: 1.0, 128: 1.0}), make_timed(1.0, "minel")])
    assert len(json.loads(invoke("list", "--json", "--engine", pattern).out)) == count
