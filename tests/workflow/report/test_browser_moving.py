"""Moving about the page: Back and Forward, links to records, scrolling and the keyboard."""

from pathlib import Path

import pytest
from benchbook.kernels.problems import Gemm
from benchbook.workflow.records.store import Store
from browser import settle
from showing import every_view, make_import
from visiting import NEEDS_CHROMIUM, column, sort_by, written

pytestmark = NEEDS_CHROMIUM


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    return written(tmp_path_factory.mktemp("page"), every_view())


def arrive(page, fragment):
    page.wait_for_url(lambda url: url.partition("#")[2] == fragment)


def test_back_undoes_a_search_a_filter_and_a_sort_one_at_a_time(visit, full):
    page = visit(full)
    shown = [column(page, "ID")]
    page.get_by_label("Search").focus()
    for letter, typed in zip("gem", ("g", "ge", "gem"), strict=True):
        page.keyboard.press(letter)
        arrive(page, f"q={typed}")
    shown.append(column(page, "ID"))
    page.get_by_label("Filter by engine").select_option("slow")
    shown.append(column(page, "ID"))
    sort_by(page, "FW time", "ascending")
    sort_by(page, "FW time", "descending")
    assert len({tuple(each) for each in [*shown, column(page, "ID")]}) == 4

    page.go_back()
    page.locator("th[aria-sort=ascending]").wait_for()
    for fragment, ids in zip(["q=gem&engine=slow", "q=gem", ""], reversed(shown), strict=True):
        page.go_back()
        arrive(page, fragment)
        assert column(page, "ID") == ids and not page.locator("th[aria-sort]").count()
    assert page.get_by_label("Search").input_value() == ""
    page.go_forward()
    arrive(page, "q=gem")
    assert column(page, "ID") == shown[1] and page.get_by_label("Search").input_value() == "gem"


def test_records_that_were_opened_and_closed_cost_no_press_of_back(visit, full):
    page = visit(full)
    page.get_by_label("Filter by engine").select_option("slow")
    for row in range(2):
        page.locator("#results tbody a").nth(row).click()
        page.get_by_text("Close").click()
        arrive(page, "engine=slow")
    page.evaluate("history.back()")
    arrive(page, "")
    assert len(column(page, "ID")) == 29


@pytest.mark.parametrize("height", [450, 700])  # In a low window the page scrolls, and not the table.
def test_sorting_and_paging_return_to_the_top_of_the_table(visit, full, height):
    page = visit(full, "all=1&rows=25", viewport={"width": 1280, "height": height})
    first_is_seen = """() => {
      const first = document.querySelector("#results tbody a"), { x, y } = first.getBoundingClientRect();
      return first.contains(document.elementFromPoint(x + 3, y + 3));
    }"""
    for act in (
        lambda: page.get_by_role("link", name="2", exact=True).click(),
        lambda: sort_by(page, "FW time", "ascending"),
    ):
        page.locator("#results tbody tr").last.scroll_into_view_if_needed()
        assert not page.evaluate(first_is_seen)
        act()
        assert page.evaluate(first_is_seen)
    page.go_back()
    arrive(page, "all=1&rows=25&page=2")


def test_a_short_id_or_an_alias_opens_its_record(visit):
    ids = []
    for size, alias in enumerate(["Point-1", "point-12", "point-2"], 1):
        record = make_import("theirs", Gemm(size, 1, 1), f"work{size}", min_s=1.0)
        ids.append(Store().add(record.changed(imported=record.imported.changed(alias=alias))).id)
    file = written(Path())
    page = visit(file)
    headings = {
        ids[2][:8].upper(): "work3",
        "point-1": "work1",  # A whole alias wins over the start of another.
        "nothing": "No such record",
        "POINT-12": "work2",
        "point": "This ID is ambiguous",
    }
    for name, heading in headings.items():
        page.goto(f"{file.as_uri()}#record={name}")
        page.locator("dialog[open] h2", has_text=heading).wait_for()
    assert page.locator("dialog[open] a").all_inner_texts() == ids
    page.locator("dialog[open] a").last.click()
    page.locator("dialog[open] h2", has_text="work3").wait_for()


def test_the_keyboard_reaches_the_first_row_in_two_presses_and_shows_where_it_is(visit, full):
    page = visit(full)
    first, second = (page.locator("#results tbody a").nth(index) for index in (0, 1))
    is_ringed = """(link) => {
      const { outline, display } = getComputedStyle(link);
      return link === document.activeElement && outline.includes("solid 2px") && display === "block";
    }"""
    page.keyboard.press("Tab")
    assert page.inner_text(":focus") == "Skip to the results"
    page.keyboard.press("Enter")
    assert first.evaluate(is_ringed)
    page.keyboard.press("ArrowDown")
    assert second.evaluate(is_ringed)

    page.keyboard.type("/gemm8")
    page.keyboard.press("ArrowDown")
    assert first.evaluate(is_ringed) and first.inner_text() == "gemm8"

    page.keyboard.press("Shift+Tab")  # All the heads are one stop.
    for _ in range(2):
        page.keyboard.press("ArrowRight")
    page.keyboard.press("Enter")
    arrive(page, "q=gemm8&sort=engine")
    page.keyboard.press("Tab")
    assert first.evaluate(is_ringed)

    page.get_by_role("tab", name="Engines").click()
    settle(page)
    page.get_by_text("Skip to the results").press("Enter")
    assert page.locator("#chart-view :focus").count() == 1
