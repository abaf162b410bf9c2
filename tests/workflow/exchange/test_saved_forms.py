"""Files as people paste and save them give the same records, and what cannot be read is named."""

import random
import re
import subprocess
import sys

import pytest
from benchbook.kernels.problems import Conv, Gemm, Reduce, Window
from benchbook.workflow.analysis.rows import index_of
from benchbook.workflow.base.errors import InputError
from benchbook.workflow.exchange import importing
from benchbook.workflow.exchange.readers import formats, text
from benchbook.workflow.records.store import Store
from benchbook.workflow.workloads.operators import NAMES
from logs import CONV, CSV, DARKNET, DEEPCL, JULIA, TEXTS, ck_table, gbench, invoke, read, write


def each_line(form):
    return lambda whole: "".join(form.format(line) + "\n" for line in whole.splitlines())


FORMS = {
    "crlf": lambda whole: whole.replace("\n", "\r\n"),
    "cr": lambda whole: whole.replace("\n", "\r"),
    "bom": lambda whole: whole.encode("utf-8-sig"),
    "utf-16": lambda whole: whole.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a bom": lambda whole: whole.encode("utf-16-be"),
    "windows": lambda whole: whole.replace("μ", "µ").encode("cp1252", errors="replace"),
    "utf-16-le without a bom": lambda whole: whole.encode("utf-16-le"),
    "utf-32": lambda whole: whole.encode("utf-32"),
    "no-break spaces": lambda whole: whole.replace(" ", "\u00a0"),
    "colours": each_line("\x1b[1;32m{}\x1b[0m"),
    "colours around numbers": lambda whole: re.sub(r"[\d.]+", "\x1b[36m\\g<0>\x1b[39m", whole),
    "github": each_line("2024-03-01T10:00:00.1234567Z {}"),
    "gh": each_line("bench\tRun make\t2024-03-01T10:00:00.1234567Z {}"),
    "jenkins": each_line("[10:00:01] {}"),
    "text around": lambda whole: f"Hello,\nthe times {{as asked}}:\n```\n{whole}```\nResult: not bad\n",
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", TEXTS)
def test_every_form_of_every_format(name, form):
    plain, saved = read(TEXTS[name]), read(FORMS[form](TEXTS[name]))
    assert plain.records and saved.records == plain.records and not saved.unreadable


@pytest.mark.parametrize("unit", ["µs", "us", "usec", "Î¼s", "Âµs", "\ufffds", "?s", "microseconds"])
def test_any_spelling_of_microseconds(unit):
    assert read(JULIA.replace("μs", unit)).records == read(JULIA).records
    assert read(f"platform,op,m,n,k,Time ({unit})\nA,gemm,1,2,3,58").records[0].values("fw") == [5.8e-05]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["µ", "±", "Büro", "Zürich – Süd", "€", "ÄÖÜ"])
@pytest.mark.parametrize("before", ["", "\n", "\x1b[1m=\x1b[0m" * 99 + "\n", "# encoding: latin-1\n"])
def test_a_short_file_with_one_odd_character(before, name, encoding):
    (record,) = read(f"{before}platform,op,m,n,k,time_us\n{name},gemm,1,2,3,58".encode(encoding)).records
    assert (record.cell.platform, record.values("fw")) == (name, [5.8e-05])


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("name", ["Bob\u2019s Mac", "上海", "Intel® Core™ i7", "\u042c"])
def test_wide_text_without_a_bom_keeps_its_names(name, encoding):
    (record,) = read(f"platform,op,m,n,k,time_us\n{name},gemm,1,2,3,58".encode(encoding)).records
    assert (record.cell.platform, record.values("fw")) == (name, [5.8e-05])


def test_an_undefined_byte_spoils_no_other_character_of_windows_1252():
    (record,) = read(b"\x81\n" + "platform,op,m,n,k,time_us\n€ – 1,gemm,1,2,3,58".encode("cp1252")).records
    assert record.cell.platform == "€ – 1"


@pytest.mark.parametrize("end", ["▁".encode()[:2], b"\xff", b"\x81", "▁▅█".encode() + b"\xc2"])
def test_utf8_that_is_cut_off_or_has_a_stray_byte_keeps_its_times(end):
    assert read(JULIA.encode() + end).records == read(JULIA).records


def test_only_the_readers_load_the_library_for_encodings():
    script = """if True:
        import sys, benchbook.workflow.cli
        import benchbook.workflow.grid.run, benchbook.workflow.report.page.packing
        assert "chardet" not in sys.modules
        # These load SciPy, which loads the library for reasons of its own.
        import benchbook.workflow.replay.requests, benchbook.workflow.report.page.build
        assert "benchbook.workflow.exchange.readers.text" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("op", NAMES)
def test_a_short_row_of_any_operator_is_not_taken_for_a_title(op):
    assert [each.place for each in read(f"{CSV}Büro,{op}").unreadable] == ["line 5"]


def test_a_csv_row_is_one_of_our_operators():
    product, conv, total = read(CSV).records
    assert (product.cell.problem, product.values("fw")) == (Gemm(1200, 16, 32, trans_b=True), [5.8e-05])
    assert (conv.cell.workload, conv.cell.problem) == ("stem", Conv(2, 3, 9, 9, 4, Window((3, 3))))
    assert (total.cell.problem, total.cell.platform, total.date) == (Reduce((10, 20), 0), "Büro", None)


def test_the_optional_columns():
    heads = "platform,op,n,c,h,w,k,r,s,pass,engine,device,threads,date,commit,dtype,time_s,strde"
    line = "A,conv,1,1,5,5,1,3,3,bw,mine,CPU,4,2024-03-01,abc123,{},2,2"
    reading = read("\n".join([heads, line.format("FP32"), line.format("fp16")]))
    single, half = reading.records
    assert (single.cell.passes, single.cell.threads, single.cell.problem.op) == (("bw",), 4, "conv")
    assert (single.cell.engine.name, single.cell.engine.device) == ("mine", "cpu")
    assert (single.software.project.commit, single.date.day) == ("abc123", 1)
    assert (half.cell.problem.op, half.imported.dtype) == ("other", "float16")
    assert reading.notes == ["passing over the unknown column 'strde'; did you mean 'stride'?"]


GERMAN = CSV.replace(",", ";").replace(".", ",")


@pytest.mark.parametrize(
    "saved",
    [
        GERMAN,
        "sep=;\n" + GERMAN.replace("1200", "1.200").replace("1234,5", "1.234,5"),
        GERMAN.replace("1200", "1\u202f200"),
        CSV.replace("0.058", '"0,058"').replace("1234.5", '"1234,5"'),
        CSV.replace("1200", '"1,200"').replace("1234.5", '"1,234.5"'),
        CSV.replace(",", "\t"),
        CSV.replace(",", " , "),
        CSV.replace("time_ms", "Time [ms]").replace("platform", "PLATFORM").replace("trans_b", "Trans B"),
        CSV.replace("0.058", "58 µs")
        .replace("true", "TRUE")
        .replace("1200", "1200.0")
        .replace("gemm", "GEMM"),
        CSV.replace("10x20", '"[10, 20]"'),
        "Timings, March\n,,,\n" + CSV.replace("\n", "\n,,,\n\n") + "Total,,,1200,18,,,,,,,,,,1236.558\n",
        CSV.replace("Büro,reduce", CSV.partition("\n")[0] + "\nBüro,reduce"),
        "".join(
            f"| {line.replace(',', ' | ')} |\n"
            for line in CSV.replace("\n", "\n---,---,---\n", 1).splitlines()
        ),
    ],
)
def test_csv_as_spreadsheets_save_it(saved):
    reading = read(saved)
    assert reading.records == read(CSV).records and not reading.unreadable


def test_a_number_that_could_be_read_two_ways_is_never_guessed_in_silence():
    refused = read('platform,op,m,n,k,time_us\nA,gemm,1,2,3,"1,234"')
    assert not refused.records and "'1,234' could have" in refused.unreadable[0].cause
    assumed = read("platform;op;m;n;k;time_us\nA;gemm;1;2;3;1,234")
    assert assumed.records[0].values("fw") == [1.234e-6] and "decimal comma" in assumed.assumptions[-1]


@pytest.mark.parametrize(
    ("damaged", "line", "left"),
    [
        (DARKNET.replace("0.002000", "0.00#000", 1), 1, 2),
        (DARKNET.replace("* 9x7", "* 8x7", 1), 3, 2),
        (DARKNET.replace("Matrix Multiplication 8", "tion 8", 1), 3, 2),
        (DARKNET.replace("20x50", "0x50", 1), 1, 2),
        (DEEPCL + DEEPCL.replace("12.5ms", "12,5ms"), 3, 2),
        (DEEPCL + DEEPCL[:70], 3, 1),
        (DEEPCL.replace("numFilters=4", "numFilters=4.5", 1), 1, 1),
        (CONV + CONV.replace("0.000464", "0.000,464"), 16, 1),
        (CONV + CONV.partition("Calc")[0], 11, 1),
        (JULIA.replace("8.000 μs", "8.000 kg"), 7, 1),
        (JULIA.rpartition(" Time  (mean")[0], 14, 1),
        (
            ck_table(" | ").replace("| 2) ", "\n| 2) ").replace("| 1) ", "\n| 1) ").replace("0.250", "n/a"),
            2,
            1,
        ),
        (ck_table().replace("Chip |\n", "", 1), 17, 1),
        (gbench() + gbench()[:150], 31, 1),
        (CSV.replace("0.058", "n/a"), 2, 2),
        (CSV.replace("0.058", "0,058"), 2, 2),
        (CSV.replace("1200", "12.5"), 2, 2),
        (CSV.replace("stem,,2,4,3,9", "stem,,2,4,3,1"), 3, 2),
        (CSV + "Büro,gemm", 5, 3),
    ],
)
def test_a_result_that_cannot_be_read_is_reported_by_its_line(damaged, line, left):
    reading = read(damaged)
    assert ([each.place for each in reading.unreadable], len(reading.records)) == ([f"line {line}"], left)


def test_an_open_quote_does_not_swallow_rows_in_silence():
    reading = read(CSV.replace("stem", '"stem'))
    assert len(reading.records) == 2 and reading.unreadable[0].place == "line 3"


@pytest.mark.parametrize("case", [str.lower, str.upper])
@pytest.mark.parametrize("log", [DARKNET, CONV, CONV.replace("VALID", "INVALID")])
def test_a_log_in_any_letter_case(log, case):
    reading = read(log + case(log))
    assert reading.records == read(log * 2).records and not reading.unreadable


def test_a_run_that_lacks_iterations_is_reported():
    reading = read(CONV + CONV.replace("iterations: 2", "iterations: 3"), machine="M")
    assert reading.notes == ["line 14 announces 3 iterations, but the log has times for only 2"]


@pytest.mark.parametrize(
    "table",
    [
        "date , platform , op , m , n , k , time_s\n2024-03-25 13:30:00 , A , gemm , 1 , 2 , 3 , 1",
        "date | platform | op | m | n | k | time_s\n2024-03-25T13:30:00Z | A | gemm | 1 | 2 | 3 | 1",
        *(
            f"date,platform,op,m,n,k,time_s\n2024-03-25 {time},A,gemm,1,2,3,1"
            for time in (
                "14:30:00 +0100",
                "01:30:00 pm",
                "14:30:00 GMT+1",
                "13:30:00 +0000 UTC",
                "13:30:00 Z",
            )
        ),
        "platform\top\tdate\tm\tn\tk\ttime_s\nA\tgemm\t2024-03-25 14:30:00 +0100\t1\t2\t3\t1",
    ],
)
def test_the_date_of_a_row_is_not_taken_for_a_timestamp(table):
    (record,) = read(table).records
    assert (record.date.isoformat(), record.cell.platform) == ("2024-03-25T13:30:00+00:00", "A")


@pytest.mark.parametrize("content", ["some notes", b"\x89PNG\r\n\x00\xff", '{"a": 1}', ""])
def test_an_unknown_format_lists_the_known_ones(content):
    with pytest.raises(InputError, match=r"(?s)log\.txt: .*DeepCL.*darknet.*Google Benchmark.*CSV"):
        read(content)


def test_the_limits(monkeypatch):
    monkeypatch.setattr(importing, "MAX_RESULTS", 2)
    with pytest.raises(InputError, match="limit of 2 results"):
        read(DARKNET)
    monkeypatch.setattr(text, "MAX_BYTES", 1 << 20)
    with pytest.raises(InputError, match="limit of 1 MiB"):
        read(DEEPCL + " " * (1 << 20))


@pytest.mark.parametrize("form", ["crlf", "cr", "utf-16", "colours", "gh", "text around"])
@pytest.mark.parametrize("name", TEXTS)
def test_too_many_results_are_counted_without_being_read(name, form, monkeypatch):
    monkeypatch.setattr(text, "_BLOCK", 100)
    path = write(FORMS[form](TEXTS[name] * 3))
    count = len(read(path).records)
    monkeypatch.setattr(importing, "MAX_RESULTS", count)
    assert len(read(path).records) == count
    monkeypatch.setattr(importing, "MAX_RESULTS", count - 1)
    monkeypatch.setattr(importing, "read_text", lambda *_: pytest.fail("it was read"))
    with pytest.raises(InputError, match=f"limit of {count - 1} results"):
        read(path)


@pytest.mark.parametrize("name", ["a", "a/shape:{{7,{0}}}", "a[{0}]"])
def test_old_namesakes_and_names_with_brackets_are_counted(name, monkeypatch):
    monkeypatch.setattr(text, "_BLOCK", 30)
    entries = [{"name": name.format(at), "iterations": 9, "real_time": 1} for at in range(9)]
    assert len(read(gbench(*entries)).records) == 9
    assert max(formats.tallies(text.blocks(gbench(*entries).encode()))) == 9


@pytest.mark.parametrize(("time", "unit"), [("1e-320", "s"), ("1e-320", "ns"), ("1e-9", "ns")])
def test_a_time_that_is_too_short_is_named(time, unit):
    entry = gbench({"name": "a", "real_time": 7777, "time_unit": unit}).replace("7777", time)
    table = f"platform,op,m,n,k,time_{unit},gflops\nA,gemm,1,2,3,{time},1"
    for reading in map(read, [table, entry]):
        (cause,) = [each.reason for each in reading.records] + [each.cause for each in reading.unreadable]
        assert "too short for any clock" in cause


@pytest.mark.parametrize("space", ["\u00a0", "\u202f"])
def test_a_name_with_a_no_break_space_is_found_as_it_was_copied(space):
    invoke("import", write(CSV.replace("Büro", f"my{space}box")))
    for name in (f"my{space}box", "my box"):
        assert [row["platform"] for row in invoke("list", "--platform", name, "--json").json] == [
            "my box"
        ] * 3


@pytest.mark.parametrize("name", TEXTS)
def test_damage_anywhere_gives_records_that_open_or_a_message(name):
    generator, whole, stored = random.Random(name), TEXTS[name], set()
    importer = importing.Importer(Store())
    for _ in range(150):
        at = generator.randrange(len(whole))
        piece = generator.choice(
            ["", "-", "0", "9" * 25, "e999", '"', ",", "\n", "null", "|", "²", "\\ud800"]
        )
        try:
            reading = read(whole[:at] + piece + whole[at + generator.randrange(3) :])
        except InputError:
            continue
        stored |= {record.id for record in importer.add(reading.records)[0]}
    assert stored and {entry.id for entry in index_of(Store()).entries(pytest.fail)} == stored
