"""What the page keeps in view, and how its charts say what they show."""

from pathlib import Path

import pytest
from benchbook.workflow.records.schema import Method
from benchbook.workflow.records.store import Store
from browser import settle
from making import make_settings
from showing import LONG_ENGINE, LONG_LAYER, LONG_REASON, before_and_after, make_network_record, wide_store
from visiting import CUT_LABELS, HEADS_IN_VIEW, NEEDS_CHROMIUM, open_view, traces, written

pytestmark = NEEDS_CHROMIUM


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    before_and_after(Store(folder / "results"))
    return written(folder, wide_store())


def test_status_and_platform_are_in_view_beside_every_time(visit, wide):
    page = visit(wide, viewport={"width": 1280, "height": 800})
    wanted = {"Workload", "Engine", "FWBW time", "FW time", "BW time", "Relative", "Status", "Platform"}
    assert wanted <= set(page.evaluate(HEADS_IN_VIEW))

    page.set_viewport_size({"width": 1120, "height": 800})
    page.locator("#results th", has_text="Dtype").wait_for(state="hidden")
    assert wanted <= set(page.evaluate(HEADS_IN_VIEW))
    assert "sequence 2048 · float32" in page.inner_text("#results tbody td")


@pytest.mark.parametrize("width", [1280, 390])
def test_a_failed_row_shows_its_reason(visit, wide, width):
    page = visit(wide, "engine=broken", viewport={"width": width, "height": 800})
    reason = page.get_by_text(LONG_REASON).filter(visible=True).first
    assert reason.evaluate(
        "e => e.getBoundingClientRect().right < innerWidth && e.scrollHeight <= e.clientHeight"
    )


@pytest.mark.parametrize("width", [1280, 390])
def test_no_label_is_cut_off(visit, wide, width):
    page = visit(wide, viewport={"width": width, "height": 800})
    longest = dict.fromkeys(["Engines", "Scaling", "Roofline", "Proxy"], LONG_ENGINE)
    for view, text in (
        longest | {"Layers": LONG_LAYER, "Settings": "256, 16, ahead", "History": "+50%"}
    ).items():
        open_view(page, view)
        assert page.evaluate(CUT_LABELS) == []
        assert text in "".join(page.locator(".chart text").all_text_contents())
    open_view(page, "Compare")
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_charts_are_drawn_again_for_a_narrower_window(visit, wide):
    page = visit(wide, "view=proxy", viewport={"width": 1280, "height": 800})
    page.set_viewport_size({"width": 390, "height": 800})
    page.locator(".chart > div svg.main-svg[width^='3']").first.wait_for()
    settle(page)
    assert page.evaluate(CUT_LABELS) == []


def test_the_proxy_view_names_each_sides_statistic(visit, wide):
    page = visit(wide, "view=proxy")
    titles = page.locator(".chart").first.evaluate(
        "e => [e.layout.xaxis.title.text, e.layout.yaxis.title.text]"
    )
    assert [title.split(" time on ")[0] for title in titles] == ["median", "minimum"]
    assert "minimum 123 ns†" in "".join(traces(page, "Their ratio")[-1]["hovertext"])
    assert "The two sides state different statistics" in page.inner_text("#chart-view")


def test_a_saved_chart_is_named_after_its_content(visit, wide):
    page = visit(wide, "view=engines&workload=slowed")
    page.hover(".chart")
    with page.expect_download() as download:
        page.locator(".modebar-btn").first.click()
    assert download.value.suggested_filename == "engines-mine-forward-example-cpu-2-threads.svg"


def test_only_older_records_layers_are_marked_as_single_cold_timings(visit):
    warm = make_settings().changed(method=Method.current(cold_cache=False))
    records = [
        make_network_record("new", 1, 2, 0.001, settings=warm),
        make_network_record("old", 1, 2, 0.002),
    ]
    page = visit(written(Path(), records), "view=layers")
    assert page.locator(".legendtext").all_text_contents() == ["new", "old (single cold timings)"]
    assert ["cold" in each["hovertext"][0] for each in traces(page, "net, batch 1")] == [False, True]
    open_view(page, "Table")
    for row, heading in enumerate(["Layers", "Layers, as single cold timings"]):
        page.locator("#results tbody a").nth(row).click()
        assert page.inner_text("dialog[open] h3:has-text('Layers')") == heading
        page.keyboard.press("Escape")
