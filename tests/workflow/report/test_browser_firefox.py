"""The page in headless Firefox: whatever depends on a browser's layout, history, focus or downloads."""

from importlib.util import find_spec

import pytest
from benchbook.workflow.records.store import Store
from firefox import FIREFOX, firefox
from running import needs
from showing import before_and_after, wide_store
from visiting import CUT_LABELS, HEADS_IN_VIEW, written

pytestmark = [
    needs(FIREFOX and find_spec("marionette_driver"), "needs firefox on PATH, and marionette-driver"),
    pytest.mark.filterwarnings("ignore:'telnetlib' is deprecated"),  # The driver imports it for Android.
]

TAB, ENTER, ESCAPE, DOWN = "\ue004", "\ue006", "\ue00c", "\ue015"  # WebDriver's codes for these keys


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    with firefox(tmp_path_factory.mktemp("firefox")) as tab:
        yield tab


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    before_and_after(Store(folder / "results"))
    return written(folder, wide_store())


def workloads(tab):
    return [text.strip() for text in tab.texts("#results tbody a")]


@pytest.mark.parametrize("width", [1280, 390])
def test_every_view_is_drawn_whole(tab, wide, width):
    tab.open(wide, width=width)
    assert width < 1280 or {"BW time", "Status", "Platform"} <= set(tab.evaluate(HEADS_IN_VIEW))
    for view in ("engines", "settings", "scaling", "layers", "roofline", "history", "proxy", "compare"):
        tab.click(f"#tab-{view}")
        assert tab.texts("#verdicts .badge" if view == "compare" else ".chart .point"), view
        assert tab.evaluate(CUT_LABELS) == []
        assert tab.evaluate("() => document.documentElement.scrollWidth") <= width, view
    assert tab.texts("#verdicts .badge") == ["failed", "slower", "faster", "same"]


def test_searching_sorting_and_opening_a_row_by_keyboard_and_going_back(tab, wide):
    tab.open(wide, "tag=before")
    everything = workloads(tab)
    tab.evaluate("() => focus()")
    tab.press(TAB, ENTER)
    assert [text.strip() for text in tab.texts("#results a:focus-visible")] == everything[:1]

    tab.press("/", "-broke -dropped", DOWN)
    assert workloads(tab) == ["slowed", "sped", "steady"]
    for direction in ("ascending", "descending"):
        tab.click("#results th")
        tab.wait_until(f"document.querySelector('th[aria-sort={direction}]')")
    tab.press("/", DOWN, DOWN, ENTER)
    tab.wait_until("document.querySelector('dialog[open] .chart .point')")
    assert tab.texts("dialog h2") == ["sped, float32"] and tab.texts(".tag-note") == ["before the new tiles"]
    tab.press(ESCAPE)
    tab.wait_until("!location.hash.includes('record')")

    for ending in ("sort=workload", "-dropped", "tag=before"):
        tab.evaluate("() => history.back()")
        tab.wait_until(f"location.hash.endsWith({ending!r})")
    tab.settle()
    assert workloads(tab) == everything


def test_a_short_id_opens_a_record_whose_file_and_chart_can_be_saved(tab, wide):
    store = Store(wide.parent / "results")
    record_id = store.tags(pytest.fail)[0].records[0]
    tab.open(wide, f"record={record_id[:8]}")
    tab.wait_until("document.querySelector('dialog[open] .modebar-btn')")
    tab.click(".actions button:not(.primary)")
    saved = tab.folder / f"{record_id}.json"
    tab.wait_until(lambda: saved.exists() and saved.read_bytes() == store.path(record_id).read_bytes())

    tab.click("dialog .modebar-btn")
    chart = tab.folder / f"samples-slowed-float32-mine-forward-{record_id}.svg"
    tab.wait_until(lambda: chart.exists() and "repetition" in chart.read_text())
