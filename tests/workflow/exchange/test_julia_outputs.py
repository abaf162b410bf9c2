"""Each form of BenchmarkTools' output is read or reported, and goes only to the call that printed it."""

import json
import random
import re

import pytest
from benchbook.workflow.exchange.readers.julia.reader import tally
from logs import read

SMALL, LARGE = "a = rand(Float32, 10, 20)\n", "a = rand(Float32, 300, 400)\n"
ROWS, COLUMNS = "sum($a, dims=1)", "sum($a, dims=2)"


def trial(least):
    times = {"minimum": least, "median": least + 1, "mean": least + 2, "maximum": least + 3}
    lines = "".join(f"  {name} time:  {time}.000 μs (0.00% GC)\n" for name, time in times.items())
    return f"BenchmarkTools.Trial: \n  memory estimate:  16 bytes\n  -----\n{lines}  samples: 90\n"


def btime(least):
    return f"  {least}.000 μs (1 allocation: 1.77 KiB)\n"


def commented(text, margin="# "):
    return "".join(margin + line for line in text.splitlines(keepends=True))


def minima(text):
    """Lists each record's workload with its minimum in microseconds."""
    reading = read(text)
    assert not reading.unreadable
    return [(each.cell.workload, round(each.imported.times["fw"].min_s * 1e6)) for each in reading.records]


BOTH = [("sum-20x10-axis1", 5), ("sum-400x300-axis0", 7)]
SESSION = (
    f"julia> {SMALL}julia> @btime {ROWS};\n{btime(5)}julia> {LARGE}julia> @benchmark {COLUMNS}\n{trial(7)}"
)


@pytest.mark.parametrize(
    "log",
    [
        SESSION,
        commented(SESSION),
        commented(SESSION, "> "),
        commented(SESSION, "> > "),
        commented(SESSION, "\t    "),
        commented(SESSION, "job-1  | "),
        "".join(f"| {line} |\n" for line in SESSION.splitlines()),
        SESSION.replace("julia> ", "\x1b[32m\x1b[1mjulia> \x1b[0m").replace("\n", "\r\n").encode("utf-16"),
        f"Times:\n```julia-repl\n{SESSION}```\nUse `@btime` for this.\n",
        f"#=\n{SESSION}=#\n",
        f'"""\n{SESSION}"""\n',
        re.sub("julia> (.*\n)", r"julia> \1\1", SESSION),
        f"{SMALL}@btime {ROWS}\n{LARGE}@btime {COLUMNS}\n{btime(5)}{btime(7)}",
        f"```\n{SMALL}@benchmark {ROWS}\n{LARGE}@benchmark {COLUMNS}\n```\ngives\n"
        f"```\n{trial(5)}{trial(7)}```",
        f"{SMALL}@btime {ROWS}\n{LARGE}@btime {COLUMNS}\n$ julia run.jl\nrows:{btime(5)}run #2:{btime(7)}",
        f"{SMALL}@btime {ROWS}; # {btime(5)}{LARGE}@btime {COLUMNS} # 7 μs\n",
        f"{SMALL}@btime {ROWS}\n# {btime(5)}{LARGE}@benchmark {COLUMNS}\n{commented(trial(7))}",
        f"{SMALL}@btime {ROWS}\n  5.000 μs\n{LARGE}@btime {COLUMNS}\n# 7 μs\n",
        f"{SMALL}t = @benchmark {ROWS};\n{LARGE}u = @benchmark {COLUMNS};\nt\n{trial(5)}u\n{trial(7)}",
        f"{LARGE}u = @benchmark {COLUMNS}\n{SMALL}display(@benchmark {ROWS})\ndisplay(u)\n"
        f"{trial(5)}{trial(7)}",
        f"In [1]: {SMALL}@benchmark f(a)\n@benchmark {ROWS}\nOut[1]: {trial(5)}"
        f"In [2]:\n{LARGE}@btime {COLUMNS}\n{btime(7)}",
        # What is pasted is echoed at once, and then either stays away from the prompt or is repeated there.
        f"julia> {SMALL}julia> @benchmark {ROWS}\n{LARGE}@benchmark {COLUMNS}\n{trial(5)}julia>\n{trial(7)}",
        f"julia> {SMALL}julia> @benchmark {ROWS}\n{LARGE}@benchmark {COLUMNS}\n{trial(5)}"
        f"julia> {LARGE}julia> @benchmark {COLUMNS}\n{trial(7)}",
    ],
    ids=lambda log: "",
)
def test_each_way_to_post_two_results(log):
    assert minima(log) == BOTH


@pytest.mark.parametrize(
    "earlier",
    [
        f"@benchmark {ROWS};",
        f"@benchmark {ROWS}; # quiet",
        f"t = @benchmark {ROWS};",
        f"# @benchmark {ROWS}",
        f"#= @benchmark {ROWS} =#",
        f'println("@benchmark {ROWS}")',
        f"f() = @benchmark {ROWS}",
        "The macro `@benchmark` comes next.",
        f"@benchmark {ROWS}\nERROR: InterruptException:",
        f"@benchmark {ROWS}\n```\nAnd with more:\n```",
        f"@btime {ROWS}",
    ],
)
def test_a_call_that_shows_no_trial_takes_none(earlier):
    assert minima(f"{SMALL}{earlier}\n{LARGE}@benchmark {COLUMNS}\n{trial(7)}") == BOTH[1:]


@pytest.mark.parametrize(
    "log",
    [
        f"@btime f(a)\n@btime {ROWS}\n{btime(5)}",
        f"@btime f(a)\n@btime {ROWS}\n{btime(5) * 3}",
        f"@btime f(a)\n@btime {ROWS}\n# the sum\n{btime(5)}# the other\n{btime(7)}",
        f"for n in 1:2\n@btime f(n)\nend\n@btime {ROWS}\n{btime(5) * 3}",
        f"go() = @btime f(a)\ngo()\n@btime {ROWS}\n{btime(5) * 2}",
        f'include("more.jl")\n{SMALL}@btime {ROWS}\n{btime(5) * 2}',
        f"@btime {ROWS}\n# @btime f(a)\n# {btime(5)}",
        f"@btime {ROWS}\nBut `@btime f(a)` gives\n{btime(5)}",
        f"@btime {ROWS}\n5.000 μs # with 900 rows",
        f"@btime {ROWS} # for the large one: {btime(5)}",
        f"@btime {ROWS} # {btime(5).strip()} with 900 rows",
        f"julia> @benchmark {ROWS};\njulia> run(suite)\n{trial(5)}",
        f"@benchmark f(a)\ndisplay(@benchmark {ROWS})\n{trial(5)}",
        f"t = @benchmark f(a)\ndisplay(@benchmark {ROWS})\ndisplay(t)\n{trial(5)}{trial(7)}ERROR: no",
        f"t = @benchmark {ROWS}\nreport(t, other)\n{trial(5)}",
    ],
    ids=lambda log: "",
)
def test_an_output_whose_call_is_not_proved_has_no_name(log):
    names = [name for name, _ in minima(SMALL + log)]
    assert names and all(name.startswith("unnamed") for name in names) and len(set(names)) == len(names)


def test_input_that_a_terminal_draws_twice_runs_once():
    def drawn(*drafts):
        return "".join(f"\r\x1b[0Kjulia> \r\x1b[7C{each}" for each in ("", *drafts)) + "\r\n"

    lines = ["n = 5;", "n = 2*n;", "a = rand(Float32, n, 20);", f"@btime {ROWS};"]
    log = "|__/   |\n" + "".join(drawn(each, each) for each in lines) + btime(5)
    log += drawn(LARGE.strip(), "b = 1") + drawn(lines[-1]) + btime(7)
    assert minima(log) == [BOTH[0], (ROWS, 7)]


def test_code_that_is_echoed_early_has_not_run_yet():
    ahead = f"julia> {SMALL}julia> @benchmark {ROWS}\n@benchmark {COLUMNS}\n{LARGE}{trial(5)}"
    assert minima(f"{ahead}julia> @benchmark {COLUMNS}\n{trial(7)}") == [BOTH[0], (COLUMNS, 7)]


@pytest.mark.parametrize(
    "log",
    [
        f"# @btime {ROWS}\n# {btime(5)}",
        f"# @btime {ROWS} # {btime(5)}",
        f"function f(a)\n@btime {ROWS} # {btime(5)}end",
        f"function f(a)\n@btime {ROWS}\n# {btime(5)}end",
    ],
)
def test_a_call_in_a_comment_or_a_block_gives_a_name_but_no_shape(log):
    assert minima(SMALL + log) == [(ROWS, 5)]


@pytest.mark.parametrize("comment", [f" # {btime(4)}", f"\n# {btime(4)}"])
def test_a_call_with_a_result_in_a_comment_still_prints_when_it_runs(comment):
    log = f"{SMALL}@btime {ROWS}{comment}{LARGE}@btime {COLUMNS}\n{btime(5)}{btime(7)}"
    first, second, _ = minima(log)
    assert first == ("sum-20x10-axis1", 4) and second[0] in ("sum-20x10-axis1", "unnamed timing 2")


def test_a_second_run_of_a_script_leaves_the_names_of_the_first():
    once = f"{SMALL}@btime {ROWS}\n{LARGE}@btime {COLUMNS}\n{btime(5)}{btime(7)}"
    assert minima(once + btime(6) + btime(8)) == [*BOTH, ("unnamed timing 3", 6), ("unnamed timing 4", 8)]


@pytest.mark.parametrize(
    ("call", "output", "times"),
    [
        ("@btime {};", "  21.500 μs (1 allocation: 1.77 KiB)", {"min_s": 21.5e-6}),
        ("@btime {}", "  1.250 s (3000046 allocations: 122.07 MiB)\n0.5", {"min_s": 1.25}),
        ("@belapsed {}", "2.15e-5", {"min_s": 21.5e-6}),
        (
            "@btimed {}",
            "(value = [1.0], time = 2.15e-5, bytes = 9, alloc = 1, gctime = 0.0)",
            {"min_s": 21.5e-6},
        ),
        ("println(@benchmark {})", "Trial(21.500 μs)", {"min_s": 21.5e-6}),
        ("mean(@benchmark {})", "TrialEstimate(3.000 ms)", {"mean_s": 3e-3}),
        (
            "t = @benchmark {}; median(t)",
            "BenchmarkTools.TrialEstimate:\n  time:   3.000 ms\n  gctime:   1.000 ms (33%)",
            {"median_s": 3e-3},
        ),
    ],
)
def test_a_short_form_gives_its_one_statistic(call, output, times):
    reading = read(f"julia> {SMALL}julia> {call.format(ROWS)}\n{output}\n")
    (record,) = reading.records
    assert record.imported.times["fw"].model_dump(exclude_defaults=True) == times
    assert record.cell.workload == "sum-20x10-axis1" and not reading.unreadable


def test_the_trials_of_a_group_are_named_by_their_keys():
    group = (
        '  "{}" => 1-element BenchmarkTools.BenchmarkGroup:\n\t  tags: []\n\t  "sort" => Trial({}.000 μs)\n'
    )
    assert minima(group.format("small", 5) + group.format("large", 7)) == [
        ("small/sort", 5),
        ("large/sort", 7),
    ]


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        ("@btime f()\n  21,500 μs (1 allocation: 1 KiB)", "expected a time"),
        ("@btime f()\n  21.500 kg (1 allocation: 1 KiB)", "not a unit"),
        ("\n@btime f() # 2 μs (1 allocation: 1 KiB) -> 1 μs", "several times"),
        ("julia> best\nBenchmarkTools.TrialEstimate:\n  time: 3.000 ms", "a minimum, a median or a mean"),
        ("julia> maximum(@benchmark f())\nTrialEstimate(3.000 ms)", "a minimum, a median or a mean"),
    ],
)
def test_a_time_that_is_not_certain_is_reported(log, cause):
    reading = read(log)
    (lost,) = reading.unreadable
    assert lost.place == "line 2" and cause in lost.cause and not reading.records


@pytest.mark.parametrize(
    ("log", "note"),
    [
        ("julia> @time f()\n  0.000256 seconds (3.49 k allocations: 70.313 KiB)", "@time"),
        ("julia> @b f()\n720.214 ns (3 allocs: 7.875 KiB)", "Chairmarks"),
        ("julia> @b f()\n1.689 μs", "Chairmarks"),
        ("julia> judge(t, u)\nBenchmarkTools.TrialJudgement:\n  time: +0.35% => invariant", "comparison"),
        ("\njulia> 1e9 * @belapsed f()\n21.5", "@belapsed"),
        ("@btime f()\n# 80 ms or so", "not proved to be"),
        ("julia> f()\n  21.000 μs", "not proved to be"),
        ("\n@btime f() # 80ms, or 25ms with threads", "a comment with a time"),
    ],
)
def test_what_is_passed_over_is_named(log, note):
    reading = read(f"{log}\n{SESSION}")
    assert [each.cell.workload for each in reading.records] == [name for name, _ in BOTH]
    assert any(note in each and "line 2" in each for each in reading.notes) and not reading.unreadable


def test_a_trial_that_is_shown_twice_is_one_run():
    reading = read(f"julia> t = @benchmark f()\n{trial(5)}julia> t\n{trial(5)}")
    assert len(reading.records) == 1 and any("already" in each for each in reading.notes)


def test_a_trial_with_other_times_is_another_run():
    log = f"{SMALL}t = @benchmark {ROWS}\ndisplay(t)\n{trial(80)}{trial(20)}"
    assert minima(log) == [("sum-20x10-axis1", 80), ("unnamed trial 2", 20)]


@pytest.mark.parametrize(
    "log",
    [
        f"{SMALL}#{btime(5)}@btime {ROWS}\n{LARGE}#{btime(7)}@btime {COLUMNS}",
        f"#{btime(5)}{SMALL}@btime {ROWS}\n#{btime(7)}{LARGE}@btime {COLUMNS}",
        f"{SMALL}#=\n{trial(5)}=#\n@benchmark {ROWS}\n{LARGE}#=\n{trial(7)}=#\n@benchmark {COLUMNS}",
        f"{SMALL}@btime {ROWS}\n{LARGE}#{btime(5)}@btime {COLUMNS}\n#{btime(7)}@btime f(a)",
    ],
    ids=lambda log: "",
)
def test_an_output_above_its_call_does_not_go_to_the_call_before(log):
    assert [(name.split()[0], least) for name, least in minima(log)] == [("unnamed", 5), ("unnamed", 7)]


@pytest.mark.parametrize(
    "output",
    ["5.000 μs (…)", "5.000 μs  # nice", "# 5.000 μs on my laptop", "5.000 μs (1\nallocation: 1 KiB)"],
)
def test_a_trimmed_timing_is_read(output):
    assert minima(f"{SMALL}@btime {ROWS}\n{output}\n{LARGE}@btime {COLUMNS}\n{btime(7)}") == BOTH


@pytest.mark.parametrize("margin", ["  ", "# "])
def test_each_trimmed_timing_of_a_loop_is_read(margin):
    log = "julia> for n in (1, 2, 3); @btime f($n); end\n" + commented("5.000 μs\n7.000 μs\n2.300 ms", margin)
    assert minima(log) == [("unnamed timing 1", 5), ("unnamed timing 2", 7), ("unnamed timing 3", 2300)]


def notebook(*cells):
    def cell(count, source, printed="", shown=""):
        outputs = [{"output_type": "stream", "text": list(printed.partition("μ"))}]
        outputs += [
            {"output_type": "execute_result", "data": {"text/plain": shown.splitlines(keepends=True)}}
        ]
        return {"cell_type": "code", "execution_count": count, "outputs": outputs, "source": [source]}

    return json.dumps({"cells": [cell(*each) for each in cells], "nbformat": 4}, indent=1, ensure_ascii=False)


def test_a_notebook_gives_each_output_to_its_own_cell():
    coloured = trial(7).replace("7.000", "\x1b[36m7.000\x1b[39m")
    cells = [
        (1, SMALL),
        (2, f"@btime {ROWS};", btime(5)),
        (3, LARGE),
        (4, f"@benchmark {COLUMNS}", "", coloured),
    ]
    assert minima(notebook(*cells)) == BOTH
    assert "damaged" in read(notebook(*cells)[:-20]).unreadable[0].cause


def test_cells_that_ran_in_another_order_prove_no_shape():
    assert minima(notebook((3, SMALL), (2, f"@btime {ROWS}", btime(5)))) == [(ROWS, 5)]


def test_the_tally_counts_each_result_once():
    blocks = [
        SESSION,
        "  0.1 seconds (5 allocations: 1 KiB)\n@btime f() # 7 μs",
        trial(5).partition("\n")[2],
        "x",
    ]
    assert list(tally(blocks)) == [2, 3, 4, 4] and len(read("\n".join(blocks)).records) == 4


def test_scraps_of_code_in_any_order_lose_no_result():
    scraps = [
        "julia> ",
        "\n",
        "\n",
        "#",
        "#=",
        "=#",
        '"',
        '"""',
        "(",
        ")",
        ";",
        "let ",
        "begin ",
        "end",
        "a",
        "=",
    ]
    scraps += [
        "@btime ",
        "@benchmark ",
        "function ",
        "```",
        "In [1]:",
        "'",
        ROWS,
        SMALL,
        "ERROR:",
        "display(",
    ]
    generator = random.Random(0)
    for _ in range(300):
        before, between = ("".join(generator.choices(scraps, k=12)) for _ in range(2))
        assert [least for _, least in minima(f"{before}\n{btime(5)}{between}\n{trial(7)}")] == [5, 7]
