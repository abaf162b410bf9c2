"""Tags on the page: as filters, in records, and compared. Also the steps that History offers to bisect."""

import re
import shlex
from pathlib import Path

import pytest
from benchbook.workflow.records.annotations import Retraction
from benchbook.workflow.records.store import Store
from browser import settle
from showing import before_and_after, make_import, make_paired_run, make_tag, make_version
from variants import make_timed, of_a_model
from visiting import HOSTILE, NEEDS_CHROMIUM, column, open_view, search, traces, written

pytestmark = NEEDS_CHROMIUM


@pytest.fixture(scope="module")
def tagged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    before_and_after(Store(folder / "results"))
    models = [of_a_model(batch, None, dtype) for batch in (5, 50) for dtype in ("float32", "float16")]
    return written(folder, [make_timed(1.0, **each) for each in models])


def verdicts(page):
    return [" ".join(text.split()) for text in page.locator("#verdicts tbody tr").all_inner_texts()]


def test_filters_by_batch_size_dtype_and_tag_are_kept_in_the_address(visit, tagged):
    page = visit(tagged, "batch=5")
    assert column(page, "Batch") == ["5", "5"]
    page.get_by_label("Filter by batch").select_option("50")
    page.get_by_label("Filter by dtype").select_option("float16")
    assert (column(page, "Batch"), column(page, "Dtype")) == (["50"], ["float16"])
    assert page.url.endswith("#batch=50&dtype=float16")

    page.get_by_text("Clear filters").click()
    page.get_by_label("Filter by workload").select_option("slowed")
    assert column(page, "FW time") == ["3.00 ± 0.03 s"]
    page.get_by_label("Filter by tag").select_option("before")
    assert column(page, "FW time") == ["1.00 ± 0.01 s"] and page.url.endswith("#workload=slowed&tag=before")
    assert re.match(r"1 of 5 records tagged before\s+before the new tiles", page.inner_text("#count"))
    open_view(page, "Engines")
    assert [each["x"] for each in traces(page, "mine")] == [[1]]


def test_a_search_finds_a_tags_older_records_and_a_record_names_its_tags(visit, tagged):
    page = visit(tagged)
    search(page, "slowed after")
    assert column(page, "FW time") == ["1.50 ± 0.01 s"]
    page.locator("#results tbody a").click()
    tags = page.locator("dialog[open] section", has=page.get_by_role("heading", name="Tags"))
    assert re.search(r"after\s+5 records · me · 2026-01-02 00:00\s+after the new tiles", tags.inner_text())
    tags.get_by_role("link").click()
    assert page.url.endswith("#tag=after") and len(column(page, "ID")) == 5


def test_two_tags_are_compared_cell_by_cell(visit, tagged):
    page = visit(tagged, "view=compare")
    about = "float32 mine · forward · 2 threads"
    assert verdicts(page) == [
        f"broke, {about} 1.00 s failed failed stored times wrong output",
        f"slowed, {about} 1.00 s 1.50 s 1.500× 1.412 to 1.593 slower stored times",
        f"sped, {about} 1.00 s 500 ms 0.500× 0.471 to 0.531 faster stored times",
        f"steady, {about} 1.00 s 1.00 s 1.000× 0.941 to 1.062 same stored times",
    ]
    slower, faster, same = (each.bounding_box()["x"] for each in page.locator(".ratio-plot .dot").all())
    assert (slower - same) / (same - faster) == pytest.approx(0.585, abs=0.01)  # log 1.5 over log 2
    shown = " ".join(page.inner_text("#chart-view").split())
    for text in (
        "Verdict on all cells failed 1 failed, 1 slower, 1 faster, 1 same",
        "Geometric mean of 3 cells: 0.909× (0.855 to 0.965)",
        "before the new tiles New after",
        "benchbook compare before after",
        "Only in before dropped",
        "Only in after added",
    ):
        assert text in shown

    page.get_by_text("Swap").click()
    search(page, "sped")
    assert page.url.endswith("#view=compare&old=after&new=before&q=sped")
    page.reload()
    settle(page)
    assert verdicts(page) == [f"sped, {about} 500 ms 1.00 s 2.000× 1.883 to 2.125 slower stored times"]
    page.locator("#choose-new").select_option("after")
    assert "Choose two different tags" in page.inner_text("#chart-view")


def test_a_paired_verdict_an_unchecked_time_and_hostile_tags_are_shown_as_what_they_are(visit):
    store = Store()
    old, new = (store.add(make_version("work", 1, 1.0, code, day)) for day, code in enumerate("ab"))
    theirs = store.add(make_import("theirs", min_s=0.013))
    store.annotate(make_tag(HOSTILE, [old, theirs], note=HOSTILE), make_tag("new one", [new, theirs], 1))
    page = visit(written(Path(), make_paired_run(old, new, 1.2)), "view=compare&old=gone")
    paired, imported = verdicts(page)
    assert re.search(r"1\.98 s 2\.38 s 1\.200× 1\.19\d to 1\.20\d slower paired run, by sample$", paired)
    assert "min 13.0 ms† min 13.0 ms†" in imported
    assert shlex.split(page.inner_text(".pairing code")) == ["benchbook", "compare", HOSTILE, "new one"]
    assert page.inner_text(".tag-note") == HOSTILE and "has no tag gone" in page.inner_text(".notice")
    page.locator("#verdicts .what a").first.click()
    page.locator("dialog[open]").get_by_text("new one").click()
    page.get_by_label("Filter by tag").select_option(HOSTILE)
    page.locator("#results tbody a").first.click()
    assert page.inner_text("dialog[open]").count(HOSTILE) == 2 == page.inner_text("#count").count(HOSTILE)
    assert not page.locator("img, [onerror], a:not([href^='#']):not(.modebar-btn)").count()


def test_a_pair_without_verdicts_gives_its_command(visit, monkeypatch):
    monkeypatch.setattr("benchbook.workflow.report.page.tags.MOST_JUDGED", 1)
    before_and_after(Store())
    page = visit(written(Path()), "view=compare&old=after&new=before")
    assert re.search(
        r"no verdicts for this pair.*benchbook compare after before", page.inner_text(".pairing"), re.S
    )
    assert "1 of the 2 ordered pairs" in page.inner_text("#left-out") and not verdicts(page)


def test_history_offers_to_bisect_a_paired_step_and_a_suspect(visit):
    def add(name, size, seconds, code, day):
        record = make_version(name, size, seconds, code, day)
        return Store().add(record.changed(software=record.software.changed(commit=code * 40)))

    old, new = add("paired", 1, 1.0, "a", 0), add("paired", 1, 1.1, "b", 1)
    for day in range(10):
        add("suspect", 2, 1.0 + 0.002 * (day % 3), "c", day)
    last = add("suspect", 2, 1.3, "d", 10)
    page = visit(written(Path(), make_paired_run(old, new, 1.2)), "view=history")
    step, suspect = page.locator(".card .note").all_inner_texts()
    assert step.startswith("+20% by paired ratios, slower: the times went from 1.00 s to 1.10 s")
    assert suspect.startswith("+30%, suspected, but noise may explain it")
    assert page.locator(".note code").all_inner_texts() == [
        f"benchbook bisect {new.id} --good {'a' * 12} --bad {'b' * 12}",
        f"benchbook bisect {last.id} --good {'c' * 12} --bad {'d' * 12}",
    ]
    assert page.locator(".annotation-text").all_text_contents() == ["+20%", "+30%?"]


def test_a_retracted_record_is_nowhere_on_the_page(visit):
    store = Store()
    good, bad = (store.add(make_version("work", 1, time, "a", day)) for day, time in enumerate([1.0, 9.0]))
    store.annotate(
        make_tag("both", [good, bad]), make_tag("bad", [bad]), Retraction(origin="mine", record=bad.id)
    )
    page = visit(written(Path()), f"all=1&record={bad.id}")
    assert "may be retracted" in page.inner_text("dialog[open]")
    assert column(page, "ID") == [good.id]
    assert page.locator("[name=tag] option").all_text_contents() == ["Any tag", "both"]
    assert re.search("1 retracted record.*1 tag whose records", page.inner_text("#left-out"), re.S)
