"""A table's rows keep what can be read of them, and whatever is passed over is named."""

import pytest
from benchbook.kernels.problems import Gemm, Reduce
from benchbook.workflow.exchange.readers.tables import reader as plain_csv
from benchbook.workflow.exchange.readers.text import Text
from logs import CSV, TEXTS, read

HEAD, ROW = "platform,op,m,n,k,time_ms", "box,gemm,8,8,8,0.5"
HUGE = "x" * 300_000


def lines(*every):
    return read("\n".join(every) + "\n")


def with_cell(column, cell):
    return lines(f"{HEAD},{column}", f"{ROW},{cell}")


def faults(reading):
    return [f"{each.place}: {each.cause}" for each in reading.unreadable]


@pytest.mark.parametrize(
    ("column", "cell"),
    [
        *(("threads", each) for each in ("many", "0", "-1", "2.5", "4-8", "2²")),
        *(("device", each) for each in ("mps", "GTX 1080", "cpu+gpu")),
        *(("gflops", each) for each in ("fast", "inf", "1.2.3", "#DIV/0!")),
        *(("date", each) for each in ("yesterday", "########")),
        *(
            (column, each)
            for column in ("date", "threads", "device", "gflops", "name", "engine", "commit")
            for each in ("N/A", "-", "#N/A")
        ),
    ],
)
def test_a_bad_optional_cell_does_not_cost_its_row(column, cell):
    reading = with_cell(column, cell)
    assert reading.records == lines(HEAD, ROW).records and not reading.unreadable
    (note,) = reading.notes
    assert note.startswith(f"line 2: {column} {cell!r} ") and "imported without it" in note


def test_a_column_of_bad_cells_is_one_message_even_under_repeated_headers():
    reading = lines(*(f"{HEAD},threads\n{ROW},t{each}" for each in range(50)))
    (note,) = reading.notes
    assert len(reading.records) == 50 and note.endswith("(likewise lines 4, 6, 8, 10, 12 and 44 more)")


@pytest.mark.parametrize(
    ("cell", "device"), [("cuda:0", "cuda"), ("CPU", "cpu"), ("GPU", "cuda"), ("/GPU:1", "cuda")]
)
def test_the_spellings_of_a_device(cell, device):
    reading = with_cell("device", cell)
    assert reading.records[0].cell.engine.device == device and not reading.notes
    assert ("the device GPU is a CUDA device" in reading.assumptions) == ("GPU" in cell)


@pytest.mark.parametrize("cell", ["N/A", "-", "#N/A"])
def test_a_placeholder_never_turns_a_row_into_another_workload(cell):
    assert with_cell("stride", cell).records == lines(HEAD, ROW).records
    for column in ("trans_a", "pass"):
        reading = with_cell(column, cell)
        assert not reading.records and column in faults(reading)[0] and repr(cell) in faults(reading)[0]
    reading = with_cell("dtype", cell)
    assert reading.records[0].cell.problem.op == "other" and "not recognised" in reading.notes[0]


def test_a_spreadsheets_error_at_the_start_of_a_row_is_no_comment():
    (record,) = lines(HEAD, "#N/A,gemm,8,8,8,0.5").records
    assert (record.cell.platform, record.values("fw")) == (None, [0.0005])


@pytest.mark.parametrize(
    ("head", "row", "cause"),
    [
        (f"{HEAD},date", "box,gemm,8,8,8,1,5", "decimal comma"),
        (f"{HEAD},date", "box,gemm,8,8,8,1,5,", "wrong columns"),
        (f"{HEAD},threads", "box,gemm,8,8,8,2,4\nbox,gemm,8,8,8,1,5,", "decimal comma"),
        ("platform,op,m,n,k,threads,time_ms,gflops", "box,gemm,8,8,8,0.5,7", "wrong columns"),
        ("platform,op,m,n,k,date,time_ms,gflops", "box,gemm,8,8,8,Apr 2, 2024,0.5,", "wrong columns"),
        ("platform,op,m,n,k,date,time_ms,gflops", "box,gemm,8,8,8,Apr 2, 2024,0.5", "needs quotes"),
    ],
)
def test_cells_that_slid_into_other_columns_give_no_time(head, row, cause):
    reading = lines(head, row)
    (fault,) = faults(reading)
    assert len(reading.records) == row.count("\n") and cause in fault


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        (f"# {ROW}", "comment"),
        (f"#{ROW}", "comment"),
        ("Total,,24,24,24,1.5", "total"),
        ("box,Total,,,,1.5", "total"),
        ("Average,,8,8,8,0.5", "total"),
        ("box,,,,,0.7", "title"),
        ("box gemm 8 8 8 0.7", "title"),
    ],
)
def test_a_row_that_looks_like_a_result_is_not_passed_over_in_silence(line, kind):
    reading = lines(HEAD, ROW, line)
    assert len(reading.records) == 1 and not reading.unreadable
    assert reading.notes == [f"line 3: passing over {line!r} as a {kind}"]


def test_plain_titles_and_comments_need_no_message():
    reading = lines(
        "GEMM timings of 2024", "Exported,25/03/2024,,,,", HEAD, ",,,,,ms", "# warm", "Small", ROW
    )
    assert (len(reading.records), reading.notes, reading.unreadable) == (1, [], [])


@pytest.mark.parametrize(
    "line", [ROW.replace(",", ";"), ROW.replace(",", "\t"), f'"{ROW}"', ",gemn,,,,0.5", 'box,"gemn,8,8,8,0.5']
)
def test_a_lost_row_is_unreadable(line):
    assert [each.place for each in lines(HEAD, ROW, line).unreadable] == ["line 3"]


def test_rows_above_the_header_are_reported():
    reading = lines(ROW, "box,matmul,8,8,8,0.5", HEAD, ROW)
    assert faults(reading) == ["line 1: it stands above the header; move the header to the top"]
    assert len(reading.records) == 1 and reading.notes[0].startswith("line 2: passing over 'box,matmul")


def test_a_second_time_is_reported():
    reading = lines(f"{HEAD},time_us", f"{ROW},700", "box,gemm,8,8,8,,700", "box,gemm,8,8,8,-,800")
    assert [each.values("fw") for each in reading.records] == [[0.0005], [0.0007], [0.0008]]
    (note,) = reading.notes
    assert note.startswith("line 2: time_us '700' is a second time") and note.endswith("that of time_ms")


def test_a_stray_quote_costs_only_its_own_row():
    reading = lines(f"{HEAD},remark", f'{ROW},"two', 'lines"', f'{ROW},"fast', ROW)
    assert faults(reading) == ["line 4: a quote is not closed"] and len(reading.records) == 2


def test_two_stray_quotes_do_not_make_a_row_part_of_a_name():
    reading = lines(HEAD, f'"{ROW}', 'my "box,gemm,8,8,8,0.7', 'box,"matmul,8,8,8,0.9', ROW)
    assert faults(reading) == [f"line {each}: a quote is not closed" for each in (2, 4)]
    assert [each.cell.platform for each in reading.records] == ['my "box', "box"]


def test_a_huge_field():
    assert with_cell("remark", HUGE).records == lines(HEAD, ROW).records
    assert with_cell(HUGE, "1").records == lines(HEAD, ROW).records
    named = with_cell("name", f'"{HUGE}"')
    assert named.records[0].cell.workload == HUGE[:200] and "is cut to 200 characters" in named.notes[0]


@pytest.mark.parametrize("at", range(1, 10))
def test_a_huge_value_gets_a_short_message_with_its_column_and_size(at):
    columns, cells = f"{HEAD},pass,dtype,threads,gflops".split(","), f"{ROW},fw,fp32,1,2".split(",")
    cells[at] = "1" * 300_000
    reading = lines(",".join(columns), ",".join(cells))
    (message,) = faults(reading) + reading.notes
    assert columns[at] in message and "300,000 characters" in message and len(message) < 250


def test_a_no_break_space_is_a_space():
    (record,) = lines(f"{HEAD},name", "my\u00a0box,\u00a0gemm,8,8,8,0.5\u00a0ms,big\u00a0one\u00a0").records
    assert (record.cell.platform, record.cell.workload) == ("my box", "big one")


@pytest.mark.parametrize("rate", ["", "2.0"])
@pytest.mark.parametrize("time", ["1e-320", "1e-400"])
def test_a_time_that_no_clock_can_measure(time, rate):
    reading = lines(f"{HEAD},gflops", f"box,gemm,8,8,8,{time},{rate}")
    (message,) = faults(reading) + [each.reason for each in reading.records]
    assert "too short" in message


def test_times_with_units_have_a_say_in_the_decimal_mark():
    reading = lines(HEAD.replace(",", ";"), "box;gemm;8;8;8;1,234 ms", "box;gemm;8;8;8;0,5 ms")
    assert [each.values("fw") for each in reading.records] == [[0.001234], [0.0005]]


def test_a_bad_rate_has_no_say_in_the_decimal_mark():
    reading = lines(f"{HEAD},gflops", "box,gemm,8,8,8,1.234,01.02.2024")
    assert reading.records[0].values("fw") == [0.001234]


@pytest.mark.parametrize(
    "row", ["box;gemm;2¹⁰;8;8;0.5", "box;gemm;1.000;8;8;5", "box;gemm;8;8;8;1.234.5", "box;gemm;8;8;8;1 5"]
)
def test_a_doubtful_number_is_not_read_as_another(row):
    reading = lines(HEAD.replace(",", ";"), row)
    assert not reading.records and len(reading.unreadable) == 1


def test_grouped_digits_in_a_shape_are_no_further_axis():
    shapes = ("100x1,024", "100 x 1 024", "100, 1024", "100 1,024")
    reading = lines("platform,op,shape,axis,time_ms", *(f'box,reduce,"{each}",0,0.5' for each in shapes))
    assert [each.cell.problem for each in reading.records] == [Reduce((100, 1024), 0)] * 3
    assert "grouped digits" in faults(reading)[0]


@pytest.mark.parametrize(
    ("separator", "row", "cause"),
    [
        (";", "box;gemm;1.000;8;8;12.5", "grouped digits"),
        (";", "box;gemm;1.000;8;8;1.234", "grouped digits"),
        (";", "box;gemm;1,000;8;8;12,5", "grouped digits"),
        (",", "box,gemm,1.02E+03,8,8,0.5", "rounded"),
        (",", "box,gemm,1,024,512,256,0.5", "grouped digits"),
        (",", "box,gemm,8,8,8,1,234.5,\nbox,gemm,8,8,8,,", "needs quotes"),
    ],
)
def test_a_number_that_may_stand_for_another_is_refused(separator, row, cause):
    reading = lines(f"{HEAD},remark".replace(",", separator), row)
    assert not reading.records and cause in faults(reading)[0]


@pytest.mark.parametrize("size", ["1.024E+03", "1.024000e+03", "1024.000", '"1,024"'])
def test_a_size_that_is_certain_is_read(size):
    assert lines(HEAD, f"box,gemm,{size},8,8,0.5").records[0].cell.problem == Gemm(1024, 8, 8)


def test_a_shape_that_could_be_one_number_is_assumed_to_be_two():
    reading = lines("platform,op,shape,axis,time_ms", 'box,reduce,"16,384",0,0.5')
    assert reading.records[0].cell.problem == Reduce((16, 384), 0) and "16,384" in reading.assumptions[0]


@pytest.mark.parametrize(
    "other", ["machine,op,m,n,k,Avg time (us)", "host,kernel,m,n,k,gflops", ",,,,,time_us", ",,,,,(µs)"]
)
def test_rows_under_a_header_that_is_not_understood_do_not_take_the_earlier_unit(other):
    reading = lines(HEAD, ROW, other, "box,gemm,8,8,8,900", HEAD, ROW)
    assert [each.values("fw") for each in reading.records] == [[0.0005]] * 2
    assert [each.place for each in reading.unreadable] == ["line 3"]


@pytest.mark.parametrize("cell", ["torch.float32", "np.float32"])
def test_a_dtype_as_a_library_prints_it(cell):
    assert with_cell("dtype", cell).records[0].cell.problem == Gemm(8, 8, 8)


def test_a_zone_after_a_day_is_no_time_of_day():
    assert with_cell("date", "2024-03-25+01:00").records[0].date.isoformat() == "2024-03-24T23:00:00+00:00"


def test_many_unknown_columns_do_not_flood():
    reading = with_cell(",".join(f"extra{each}" for each in range(3000)), "1")
    assert reading.records[0].cell.problem == Gemm(8, 8, 8)
    assert len(reading.notes) == 21 and "2,980 more" in reading.notes[-1]


@pytest.mark.parametrize(
    ("text", "count"),
    [
        (CSV, 3),
        (CSV * 2 + CSV.replace(",", ";"), 9),
        (CSV.replace(",", "\t").upper(), 3),
        ("\n".join('"' + '","'.join(line.split(",")) + '"' for line in CSV.splitlines()), 3),
        ("\n".join(f"| {line.replace(',', ' | ')} |" for line in CSV.splitlines()), 3),
        (f'Title\n{HEAD}\n"a,b",gemm,1,2,3,4\n\n,,,,,\n# {ROW}\nTotal,,1,2,3,4\nbox,Total,,,,4\nSmall', 1),
        (f"{HEAD}\nbox,matmul,8,8,8,0.5\nbox,gemm\nbox,gemm,8,8,8,n/a", 3),
        (f'{HEAD},name\n{ROW},"two\nlines"\n{ROW},"open\n{ROW}', 3),
    ],
)
def test_the_tally_is_the_number_of_results_however_the_text_is_cut(text, count):
    reading, pieces = read(text), text.split("\n")
    assert len(reading.records) + len(reading.unreadable) == count
    assert list(plain_csv.tally([text])) == [count]
    counts = list(plain_csv.tally(pieces))
    assert len(counts) == len(pieces) and counts[-1] == count


@pytest.mark.parametrize("name", TEXTS)
def test_other_formats_hold_no_table(name):
    assert plain_csv.is_in(Text.decode(TEXTS[name].encode())) == (name == "csv")
    assert list(plain_csv.tally([TEXTS[name]])) == [3 * (name == "csv")]
