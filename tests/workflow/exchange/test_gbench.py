"""Google Benchmark's JSON, as its versions have written it."""

import json
import random
import re
from datetime import UTC, datetime

import pytest
from benchbook.workflow.exchange.readers.gbench.tally import tally
from logs import DARKNET, read

CONTEXT = {
    "date": "2018-03-01 09:00:00",
    "executable": "./bench",
    "num_cpus": 4,
    "library_build_type": "debug",
}
VERSIONS = ["1.4", "1.5.0", "1.8"]


def run(name, time, **more):
    return {"name": name, "iterations": 100, "real_time": time, "cpu_time": 1, "time_unit": "ns"} | more


def benchmark(name, times, version, family=0, instance=0, with_runs=True):
    """Returns the entries that a version of the library writes for one benchmark."""
    shared, runs = {}, []
    if version != "1.4":
        shared = {"run_name": name, "repetitions": len(times) if version == "1.8" else 0, "threads": 1}
    if version == "1.8":
        shared |= {"family_index": family, "per_family_instance_index": instance}
    for index, time in enumerate(times if with_runs else []):
        runs.append(
            run(name, time, **(shared and shared | {"run_type": "iteration", "repetition_index": index}))
        )
    for kind, time in {"mean": sum(times) / len(times), "stddev": 1}.items() if len(times) > 1 else ():
        marks = shared and shared | {"run_type": "aggregate", "aggregate_name": kind}
        runs.append(run(f"{name}_{kind}", time, **marks))
    return runs


def report(*entries, **context):
    return json.dumps({"context": CONTEXT | context, "benchmarks": list(entries)}, indent=2) + "\n"


def nanoseconds(reading):
    """Returns each workload's runs, or its mean if it has none."""
    found = {}
    for record in reading.records:
        times = record.imported.times["fw"]
        assert record.cell.workload not in found and record.cell.problem.name == record.cell.workload
        found[record.cell.workload] = [round(each * 1e9, 6) for each in times.values_s or [times.mean_s]]
    return found


TWO = report(run("fill/8", 31, counter=7), run("fill/64", 240, label="text"))
TWO_TIMES = {"fill/8": [31], "fill/64": [240]}


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize(("fast", "slow"), [([10], [900]), ([10, 12, 14], [900, 910, 920])])
def test_namesakes_stay_apart_and_repetitions_together(version, fast, slow):
    entries = [*benchmark("copy", fast, version), *benchmark("copy", slow, version, family=1)]
    reading = read(report(*entries, *benchmark("move", fast, version, family=2)))
    assert nanoseconds(reading) == {"copy #1": fast, "copy #2": slow, "move": fast}
    assert "share a name" in "".join(reading.notes) and not reading.unreadable


@pytest.mark.parametrize("version", VERSIONS)
def test_namesakes_that_have_only_aggregates_stay_apart(version):
    first = benchmark("copy", [10, 20], version, with_runs=False)
    second = benchmark("copy", [800, 900], version, instance=1, with_runs=False)
    assert nanoseconds(read(report(*first, *second))) == {"copy #1": [15], "copy #2": [850]}


@pytest.mark.parametrize("seed", range(4))
def test_neither_the_order_nor_a_filter_changes_a_name(seed):
    first = benchmark("copy", [10, 10, 10], "1.8", family=seed)
    second = benchmark("copy", [900, 900, 900], "1.8", family=seed + 9)
    runs = first[:3] + second[:3]
    random.Random(seed).shuffle(runs)
    found = nanoseconds(read(report(*runs, *second[3:], *first[3:])))
    assert found == {"copy #1": [10, 10, 10], "copy #2": [900, 900, 900]}


def bare(time, **more):
    return {"name": "a", "real_time": time, "time_unit": "ns"} | more


@pytest.mark.parametrize(
    "entries",
    [
        [run("a", 1), run("a", 2)],
        [bare(1, threads=1), bare(2, threads=4)],
        [bare(1, label="x"), bare(2, label="y")],
        [bare(1), run("b", 5), bare(2)],
        [*benchmark("a", [1], "1.8"), *benchmark("a", [2], "1.8")],
    ],
)
def test_entries_that_nothing_marks_as_repetitions_stay_apart_with_a_word(entries):
    reading = read(report(*entries))
    assert nanoseconds(reading).items() >= {"a #1": [1], "a #2": [2]}.items()
    assert "are different benchmarks" in "".join(reading.assumptions)


def test_another_writers_repetitions_are_pooled_with_a_word():
    reading = read(report(bare(1), bare(2)))
    assert nanoseconds(reading) == {"a": [1, 2]} and "are repetitions" in "".join(reading.assumptions)


def test_shuffled_repetitions_of_unnumbered_namesakes_are_not_pooled():
    entries = [run("a", time, repetition_index=index) for index, time in [(0, 1), (0, 9), (1, 2), (1, 8)]]
    assert list(nanoseconds(read(report(*entries))).values()) == [[1], [9], [2], [8]]


def test_repetitions_that_failed_are_one_record():
    (record,) = read(report(*[run("a", 0, error_occurred=True, error_message="no")] * 3)).records
    assert (record.cell.workload, record.status) == ("a", "failed")
    assert "are repetitions" in "".join(record.imported.assumptions)


@pytest.mark.parametrize(
    "names", [("x" * 200 + "/1", "x" * 200 + "/2"), ("a b", "a\u00a0b"), ("a b", "a  b")]
)
def test_names_that_differ_only_in_what_is_not_shown_stay_apart_in_any_order(names):
    entries = [run(names[0], 1), run(names[1], 2)]
    found = nanoseconds(read(report(*entries)))
    assert list(found.values()) == [[1], [2]] and nanoseconds(read(report(*entries[::-1]))) == found
    assert list(nanoseconds(read(report(entries[0])))) == [names[0][:200]]


def test_a_no_break_space_that_is_not_escaped_makes_a_namesake():
    text = report(*benchmark("a b", [1], "1.8"), *benchmark("a?b", [2], "1.8", family=1))
    assert nanoseconds(read(text.replace("?", "\u00a0"))) == {"a b #1": [1], "a b #2": [2]}


def test_a_marked_name_is_no_other_benchmarks():
    found = nanoseconds(read(report(run("a", 1), run("a", 2), run("a #1", 3))))
    assert len(found) == 3 and found["a #1"] == [3]


def test_two_programs_with_one_name_are_pointed_out():
    assert "two programs" not in "".join(read(TWO + TWO).notes)
    assert "two programs" in "".join(read(TWO + TWO.replace("./bench", "./other")).notes)


def test_old_files_tell_benchmarks_from_aggregates_by_their_iterations():
    statistics = [run("of_mean", 1, iterations=500), run("of_stddev", 2, iterations=70), run("to_RMS", 3)]
    custom = [*benchmark("a", [4, 6], "1.4"), run("a_p99", 6), *benchmark("a_fast", [1, 2], "1.4")]
    wanted = {"of_mean": [1], "of_stddev": [2], "to_RMS": [3], "a": [4, 6], "a_fast": [1, 2]}
    assert nanoseconds(read(report(*statistics, *custom))) == wanted
    alone = read(report(run("a_stddev", 2)))
    assert not alone.records and "no mean" in alone.unreadable[0].cause


def test_an_aggregate_that_is_no_time_is_named_and_not_kept():
    mean, stddev = benchmark("a", [4, 6], "1.8", with_runs=False)
    share = stddev | {
        "name": "a_max",
        "aggregate_name": "max",
        "aggregate_unit": "percentage",
        "real_time": 0.2,
    }
    reading = read(report(mean, stddev | {"real_time": float("nan")}, share))
    assert reading.records[0].imported.times["fw"].model_dump(exclude_defaults=True) == {"mean_s": 5e-9}
    assert re.findall(r"aggregate (\w+)", "".join(reading.notes)) == ["max", "stddev"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *(
            (": 7", f": {word}")
            for word in ("inf", "-inf", "nan", "-nan", "-nan(ind)", "1.#INF00e+000", "3%")
        ),
        ("./bench", r"C:\Users\x\bench.exe"),
        ("./bench", "C:\\build\\"),
        (": 7", ": 7,"),
        ("    }\n  ]", "    },\n  ]"),
        ('"debug"', '"debug"\n    "a": "1"\n    "b": "2"'),
        ('"iterations": 100', '"iterations": 1,234,567'),
        ('"real_time": 31', '"real_time": 3,1000000000000000e+01'),
        ('"counter"', '"real_time"'),
        ("    },\n    {", "    }result [1] is {x}\n,\n    {"),
        ('"benchmarks": [\n', '"benchmarks": [\nwarming up\n'),
        ("\n", "\n12: "),
    ],
)
def test_what_old_versions_write_gives_the_same_records(old, new):
    assert old in TWO
    reading = read(TWO.replace(old, new))
    assert reading.records == read(TWO).records and not reading.unreadable
    assert nanoseconds(reading) == TWO_TIMES
    assert reading.records[0].date == datetime(2018, 3, 1, 9, tzinfo=UTC)


def test_bare_words_are_read_in_entries_of_one_line():
    text = """{"context": {"date": "2018-03-01 09:00:00", "num_cpus": 4}, "benchmarks": [
      {"name": "fill/8", "real_time": 31, "time_unit": "ns", "items_per_second": inf},
      {"name": "fill/64", "real_time": 240, "time_unit": "ns"}, {"name": "fill_RMS", "rms": 3%}]}"""
    reading = read(text)
    assert nanoseconds(reading) == TWO_TIMES and not reading.unreadable
    assert reading.records[0].machine.logical_cpus == 4


@pytest.mark.parametrize(
    "text", ['f("a", "b")', r"dir\x/8", "ends\\", '{"a": "b"}', "x: inf, y: 3%,}", "1,234 ]} nan"]
)
@pytest.mark.parametrize("is_escaped", [False, True])
def test_the_text_of_a_string_is_kept(text, is_escaped):
    written = json.dumps(text)[1:-1] if is_escaped else text
    reading = read(TWO.replace(": 7", ": inf").replace("fill/64", written).replace('"text"', f'"{written}"'))
    assert nanoseconds(reading) == {"fill/8": [31], text: [240]}
    assert reading.records[1].imported.stated["label"] == text and not reading.unreadable


def test_points_between_thousands_are_read_only_where_a_number_proves_them():
    text = TWO.replace(": 240", ": 29.275").replace(": 7", ": inf")
    assert nanoseconds(read(text))["fill/64"] == [29.275]
    assert nanoseconds(read(text.replace(": 100", ": 1.234.567")))["fill/64"] == [29275]


@pytest.mark.parametrize("word", ["inf", "-nan", "3%", "12x4"])
def test_a_time_that_is_no_number_is_reported(word):
    reading = read(TWO.replace(": 31", f": {word}"))
    assert nanoseconds(reading) == {"fill/64": [240]} and "is not a time" in reading.unreadable[0].cause


def test_a_file_cut_anywhere_gives_its_whole_benchmarks_and_says_so():
    for end in range(TWO.index("[") + 1, TWO.rindex("]")):
        reading = read(TWO[:end] + "\nSegmentation fault\n" + report(run("next", 5), date="2020-01-01"))
        whole = list(TWO_TIMES.items())[: TWO[:end].count("}") - 1]
        assert nanoseconds(reading) == dict(whole) | {"next": [5]}
        assert [each.date.year for each in reading.records] == [2018] * len(whole) + [2020]
        assert "cut short" in reading.unreadable[0].cause


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"time_unit"', 'oops\n"time_unit"'),
        ('"time_unit"', 'time_unit"'),
        ('{\n      "name"', '"name"'),
        (": 31", ": 3}1"),
    ],
)
def test_a_damaged_benchmark_costs_only_itself(old, new):
    reading = read(TWO.replace(old, new, 1))
    assert nanoseconds(reading) == {"fill/64": [240]} and len(reading.unreadable) == 1


@pytest.mark.parametrize("sort_keys", [False, True])
def test_reports_inside_other_json_keep_their_own_contexts(sort_keys):
    first, last = (json.loads(report(run(year, 1), date=f"{year}-01-01")) for year in ("2019", "2021"))
    text = json.dumps({"runs": [first, {"benchmarks": [run("none", 1)]}, last]}, sort_keys=sort_keys)
    found = [(each.cell.workload, each.date and each.date.year) for each in read(f"got {text}").records]
    assert found == [("2019", 2019), ("none", None), ("2021", 2021)]


def test_two_benchmarks_that_ran_into_one_are_reported():
    reading = read(TWO.replace('    },\n    {\n      "name": "fill/64",\n', ""))
    assert not reading.records and "damaged" in reading.unreadable[0].cause


def test_times_outside_a_list_are_reported():
    reading = read(TWO[TWO.index('"name"') :] + report(run("next", 5)))
    assert len(reading.records) == 1 and [each.place for each in reading.unreadable] == ["line 3"]


def test_a_date_in_the_order_of_a_locale_stays_unknown():
    reading = read(report(run("a", 1), date="05/06/18 00:57:53"))
    assert reading.records[0].date is None and "--date" in reading.notes[0]


@pytest.mark.parametrize(
    "table",
    [
        "Benchmark      Time      CPU   Iterations\n-----\nfill/8    31 ns    30 ns    900\n",
        "Benchmark   Time(ns)    CPU(ns) Iterations\n-----\nfill/8    31    30    900\n",
        'name,iterations,real_time,cpu_time,time_unit\n"fill/8",900,31,30,ns\n',
    ],
)
def test_the_console_table_and_the_csv_are_reported_with_the_remedy(table):
    (lost,) = read(DARKNET + table).unreadable
    assert lost.place == "line 5" and "--benchmark_out_format=json" in lost.cause
    both = read(table + TWO)
    assert not both.unreadable and "its JSON is there too" in "".join(both.notes)


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("lines", [1, 7, 1000])
def test_the_tally_counts_benchmarks_and_not_entries(version, lines):
    entries = [*benchmark("a", [1], version), *benchmark("b_c", [1, 2, 3], version, 1)]
    entries += [*benchmark("d", [1, 2], version, 2, with_runs=False), {"name": "d_RMS", "rms": 0.1}]
    text = ('{"name": "log"}\n' + report(*entries) + '{"name": "more"}\n') * 2
    split = text.split("\n")
    blocks = ["\n".join(split[at : at + lines]) for at in range(0, len(split), lines)]
    counts = list(tally(blocks))
    assert len(counts) == len(blocks) and counts == sorted(counts)
    assert counts[-1] == len(read(text).records) == 6
