"""The page in headless Chromium. Every test also fails on a console error or a request."""

import re
from pathlib import Path

import pytest
from benchbook.workflow.analysis.rows import index_of
from benchbook.workflow.records.store import Store
from benchbook.workflow.report.page import build
from browser import settle
from making import make_cell, make_contest, make_record
from running import benchbook, stored
from showing import PEAKS, STEP_COMMIT, every_view, make_import, make_network_record
from variants import make_engine, make_timed, of_a_file, of_a_model
from visiting import HOSTILE, NEEDS_CHROMIUM, column, open_view, sort_by, traces, written

pytestmark = NEEDS_CHROMIUM

VIEWS = ["Table", "Engines", "Scaling", "Layers", "Roofline", "History", "Proxy"]


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    return written(tmp_path_factory.mktemp("page"), every_view())


def test_the_table_has_collective_knowledges_columns(visit, full):
    page = visit(full, "workload=net")
    first = {head: column(page, head)[0] for head in page.locator("#results th").all_inner_texts()}
    expected = {
        "Type": "cpu",
        "Engine": "fast",
        "Workload": "net",
        "Batch": "1",
        "Batches": "5",
        "User": "me",
    }
    expected |= {"FWBW time": "", "FW time": "2.00 ± 0.20 ms", "Platform": "local", "CPU": "Example CPU"}
    expected |= {"GPGPU": "", "OS": "", "Status": "✓ checked"}
    assert {head: first[head].strip() for head in expected} == expected
    assert column(page, "Relative") == ["1.00×", "3.00×", "1.00×", "", "3.00×"]  # one thread has no rival
    assert re.search(r"fast 3\.0×\s+as fast as slow", page.inner_text("#highlights"))


def test_rankings_follow_paired_ratios_and_pass_over_a_disqualified_time(visit):
    cheat = make_record([0.1], cell=make_cell("cheat"), warnings=["implausible: 9 times the peak"])
    honest = [make_record([time], cell=make_cell(name)) for name, time in (("a", 1.0), ("b", 1.1))]
    page = visit(written(Path(), make_contest([cheat, *honest], {("a", "b"): 1.5})), "sort=fw")
    assert column(page, "FW time") == ["1.00 s", "1.10 s", "100 ms"]
    assert column(page, "Relative") == ["1.50×", "1.00×", ""]
    assert not page.locator("#results tbody tr").last.locator("b").count()
    highlights = page.inner_text("#highlights")
    assert re.search(r"b 1\.5×\s+as fast as a", highlights) and "cheat" not in highlights
    open_view(page, "Engines")
    labels = page.locator(".annotation-text").all_text_contents()
    assert [" ".join(each.split()) for each in labels] == ["1.10 s 1×", "1.00 s 1.50×", "100 ms disqualified"]


def test_sorting_goes_by_value_across_units_and_survives_a_reload(visit, full):
    page = visit(full)
    sort_by(page, "FW time", "ascending")
    rising = column(page, "FW time")
    assert (rising[0], *rising[-2:]) == ("100 ns†", "12.0 ± 1.2 ms", "")
    sort_by(page, "FW time", "descending")
    falling = column(page, "FW time")
    assert falling == [*reversed(rising[:-1]), ""] and page.url.endswith("#sort=-fw")
    page.reload()
    settle(page)
    assert column(page, "FW time") == falling


def test_filters_and_search_are_kept_in_the_url(visit, full):
    page = visit(full)
    page.get_by_label("Filter by engine").select_option("slow")
    assert len(column(page, "Engine")) == 9
    page.get_by_label("Search").fill("GEMM -gemm3")
    page.get_by_text("6 of 29 cells").wait_for()
    names = ["gemm1", "gemm2", "gemm5", "gemm6", "gemm7", "gemm8"]
    assert column(page, "Workload") == column(visit(full, page.url.split("#")[1]), "Workload") == names
    page.get_by_text("Clear filters").click()
    page.get_by_text("Show 39 earlier records").click()
    page.get_by_role("link", name="2", exact=True).click()
    assert page.url.endswith("#all=1&page=2") and len(column(page, "ID")) == 68 - 50


def test_a_stale_or_mangled_link_still_opens(visit, full):
    page = visit(full, "view=gone&engine=gone&status=gone&sort=gone,-&page=99&rows=-1&record=gone&theme=%")
    assert "no record gone" in page.inner_text("dialog[open]")
    page.keyboard.press("Escape")
    page.get_by_text("Clear filters").click()
    assert len(column(page, "ID")) == 29


def test_a_row_opens_and_its_download_imports_again(visit, full):
    page = visit(full, "workload=net", permissions=["clipboard-read", "clipboard-write"])
    record_id = column(page, "ID")[0]
    page.locator("#results tbody td").nth(3).click()
    panel = page.locator("dialog[open]")
    panel.get_by_text("As numbers").click()
    settle(page)
    for text in ("1.80 ms, 1.80 ms", "output c", "1.0e-7", "Example CPU", "100 GFLOP/s"):
        assert text in panel.inner_text()
    assert f"record={record_id}" in page.url

    panel.get_by_text("Copy replay command").click()
    panel.get_by_text("Copied").wait_for()
    assert page.evaluate("navigator.clipboard.readText()") == f"benchbook replay {record_id}"
    with page.expect_download() as download:
        panel.get_by_text("Download record").click()
    download.value.save_as(download.value.suggested_filename)
    benchbook("import", f"{record_id}.json")
    assert stored() == [index_of(Store(full.parent / "results")).find(record_id)]

    page.go_back()
    panel.wait_for(state="detached")


def test_a_failure_is_reached_by_keyboard_alone(visit, full):
    page = visit(full)
    page.keyboard.press("/")
    page.keyboard.type("wrong output")
    page.get_by_text("1 of 29 cells").wait_for()
    assert column(page, "FW time") == [""]
    for _ in range(40):
        if not page.locator("#results tbody a:focus").count():
            page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert re.search(
        "Failed: wrong output.*odd.*the kernel's last words", page.inner_text("dialog[open]"), re.S
    )
    page.keyboard.press("Escape")
    page.locator("#results tbody a:focus").wait_for()
    page.get_by_role("tab", name="Table").press("ArrowRight")
    assert page.locator("[role=tab][aria-selected=true]:focus").inner_text() == "Engines"


def test_each_chart_shows_the_records_figures(visit, full):
    page = visit(full, "view=engines")
    assert page.get_by_role("tab").all_inner_texts() == VIEWS
    fast, slow = traces(page, "net, batch 1")
    assert (fast["x"], slow["x"], fast["error_x"]["array"]) == ([0.002], [0.006], [pytest.approx(0.0002)])
    assert ["pattern" in trace["marker"] for trace in traces(page, "gemm1")] == [True, False, False]
    assert page.inner_text(".card:has(h3 :text-is('broken')) .note.bad") == "product failed: wrong output"
    page.locator(".chart .point path").first.click(force=True)
    assert "net, batch 1" in page.inner_text("dialog[open] h2")
    page.keyboard.press("Escape")

    open_view(page, "Scaling")
    assert [trace["y"] for trace in traces(page, "net")] == [[500, 2000], [1000], [1 / 0.006, 8 / 0.012]]
    assert [(trace["x"], trace["y"]) for trace in traces(page, "net, batch 8")][-2] == ([1, 2], [1000, 2000])

    open_view(page, "Layers")
    assert traces(page, "net, batch 1")[0]["y"] == pytest.approx([0.0015, 0.0005])

    open_view(page, "Roofline")
    memory, compute, *engines = traces(page, "Example CPU")
    assert (memory["x"][1], compute["y"]) == (10, [100, 100])
    flops, traffic = 2 * (64 + 32), 4 * (8 + 4 + 72 + 36)
    assert (engines[-1]["x"][0], engines[-1]["y"][0]) == pytest.approx(
        (flops / traffic, flops / 2e6), rel=1e-4
    )

    page.hover(".chart")
    with page.expect_download() as download:
        page.locator(".modebar-btn").nth(1).click()
    assert "effective GFLOP/s" in download.value.path().read_text()

    open_view(page, "History")
    assert len(traces(page, "tracked")[0]["y"]) == 40
    assert re.fullmatch(rf"\+(49|50|51)%, slower: .* commit {STEP_COMMIT[:7]}", page.inner_text(".note.bad"))

    open_view(page, "Proxy")
    proxy = page.locator("#choose-proxy option", has_text="Their GPU").get_attribute("value")
    page.locator("#choose-proxy").select_option(proxy)
    target = page.locator("#choose-target option", has_text="fast").get_attribute("value")
    page.locator("#choose-target").select_option(target)
    settle(page)
    _, estimate, measured = traces(page, "Their ratio")
    assert measured["y"] == pytest.approx([10] * 7) and measured["marker"]["symbol"].endswith("-open")
    assert estimate["y"] == pytest.approx([10], rel=0.05)


def test_views_without_data_are_left_out_and_a_minimum_keeps_its_name(visit):
    page = visit(written(Path(), [make_import("theirs", min_s=0.013, expected_s=0.015, half_range_s=0.002)]))
    assert page.get_by_role("tab").all_inner_texts() == ["Table", "Engines"]
    assert (column(page, "FW time"), column(page, "Status")) == (["min 13.0 ms†"], ["unchecked"])
    page.locator("#results tbody a").click()
    heads, cells = (page.locator(f"dialog[open] {tag}") for tag in ("th", "td"))
    heads.first.wait_for()
    assert heads.all_inner_texts() == ["Pass", "min", "expected value", "half range"]
    assert cells.all_inner_texts() == ["FW", "13.0 ms†", "15.0 ms†", "2.00 ms†"]


def test_an_engine_that_ran_two_choices_of_passes_is_not_its_own_rival(visit):
    def training(engine, seconds):
        record = make_network_record(engine, 1, 2, seconds)
        both = [
            each.changed(timings=dict.fromkeys(("fw", "fwbw"), each.timings["fw"]))
            for each in record.repetitions
        ]
        return record.changed(cell=record.cell.changed(passes=("fw", "fwbw")), repetitions=tuple(both))

    records = [make_network_record("fast", 1, 2, 0.001), make_network_record("slow", 1, 2, 0.002)]
    page = visit(
        written(Path(), [*records, training("fast", 0.003), training("slow", 0.024)]), "view=engines"
    )
    assert [each["x"] for each in traces(page, "net, batch 1 (fw)")] == [[0.001], [0.002]]
    assert [each["x"] for each in traces(page, "net, batch 1 (fwbw, fw)")] == [[0.003], [0.024]]
    assert "geomean of 2, 2.0× to 8.0×" in page.inner_text("#highlights")


def test_hostile_names_appear_as_text(visit):
    file = written(Path(), every_view(HOSTILE), title=HOSTILE)
    page = visit(file)
    assert page.title() == page.inner_text("h1") == HOSTILE and set(column(page, "Workload")) == {HOSTILE}
    planted = page.locator("img, [onerror], a:not([href^='#']):not(.modebar-btn)")
    for view in reversed(VIEWS):
        open_view(page, view)
        assert "</script><img" in " ".join(
            page.locator("#results" if view == "Table" else "#chart-view").all_text_contents()
        )
        assert not planted.count(), view
        if view == "Layers":
            assert page.locator(".legendtext").first.text_content().startswith(HOSTILE[:45])
    for status in ("failed", "unchecked", "checked"):
        page.get_by_label("Filter by status").select_option(status)
        page.locator("#results tbody a").first.click()
        assert page.inner_text("dialog[open] > div").count(HOSTILE) > 2 and not planted.count()
        page.get_by_text("Close").click()
    plain = visit(file, java_script_enabled=False)
    assert HOSTILE in plain.inner_text("table.plain") and not plain.locator("img").count()


def test_no_view_is_wider_than_a_phone_and_the_theme_follows_the_system(visit, full):
    page = visit(full, viewport={"width": 360, "height": 740}, color_scheme="dark")
    for view in VIEWS:
        open_view(page, view)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, view
    paper = "e => e.layout.paper_bgcolor"
    assert page.locator(".chart").first.evaluate(paper) == "rgb(25, 29, 36)"
    page.get_by_text("Light theme").click()
    settle(page)
    assert page.locator(".chart").first.evaluate(paper) == "rgb(255, 255, 255)" and "theme=light" in page.url


def test_a_row_whose_record_was_left_out_says_so(visit, monkeypatch):
    monkeypatch.setattr(build, "MOST_BYTES", 1)
    page = visit(written(Path(), [make_record()]))
    assert "1 record of 1" in page.inner_text("#left-out")
    page.locator("#results tbody a").click()
    assert re.search("benchbook show.*1.00 s", page.inner_text("dialog[open]"), re.S)
    assert page.get_by_text("Download record").is_disabled()


def test_an_empty_store_gives_a_helpful_page(visit):
    benchbook("report")
    assert "benchbook run" in visit(Path("results/report.html").resolve()).inner_text("main")


def test_no_view_mixes_two_types(visit):
    records = [
        make_timed(seconds * batch * pace, engine, {"peaks": PEAKS}, **of_a_model(batch, 64, dtype))
        for dtype, seconds in (("float32", 1.0), ("bfloat16", 0.1))
        for batch in (1, 8)
        for engine, pace in (("a", 1), ("b", 2 if dtype == "float32" else 3))
    ]
    page = visit(written(Path(), records))
    assert column(page, "Dtype") == ["float32", "float32", "bfloat16", "bfloat16"] * 2
    assert column(page, "Relative") == ["1.00×", "2.00×", "1.00×", "3.00×"] * 2
    assert re.search(r"float32.*a 2\.0×.*bfloat16.*a 3\.0×", page.inner_text("#highlights"), re.DOTALL)
    open_view(page, "Scaling")
    assert [each["y"] for each in traces(page, "model, sequence 64, float32")] == [[1, 1], [0.5, 0.5]]
    open_view(page, "Roofline")
    assert "float32 · 2 threads · 4 cells" in page.inner_text(".card figcaption")


def test_the_best_setting_and_its_workload_file(visit):
    times = {128: 1.1, 8: 9.0, 64: 1.0}
    records = [make_timed([], make_engine(block=512), {"reason": "too large"}, **of_a_file("float16"))]
    for dtype in ("float32", "float16"):
        records += make_contest(
            [
                make_timed(time, make_engine(block=block, mode="<b>"), **of_a_file(dtype))
                for block, time in times.items()
            ]
        )
    page = visit(written(Path(), records), "view=settings&dtype=float16")
    assert [each["x"] for each in traces(page, "norm-rows250, float16: mine")] == [
        [9],
        [1],
        [pytest.approx(1.1)],
    ]
    assert page.locator(".card .note").all_inner_texts() == [
        "block=64,mode=<b> leads block=128,mode=<b> by 1.10× (95% interval 0.880 to 1.38), within noise",
        "Cannot be told from the best: block=128,mode=<b>",
        "block=512 failed: too large",
    ]
    assert "as fast as" not in page.inner_text("#highlights")
    page.locator(".card .note a").first.click()
    page.get_by_role("heading", name="Workload file").wait_for()
    shown = " ".join(page.inner_text("#record").split())
    for text in (
        "norm.py · code abcdef",
        "Input x: float16 [250, 500]",
        'block=64, mode="<b>"',
        "0.000500 GB/s",
    ):
        assert text in shown
