"""Writes the results page and reads it in a browser. The scripts here serve both Chromium and Firefox."""

import base64
import gzip
import re
from importlib.util import find_spec
from pathlib import Path

import pytest
from benchbook.workflow.records.store import Store
from benchbook.workflow.report.page import build
from browser import CHROMIUM, settle
from running import needs

NEEDS_CHROMIUM = needs(CHROMIUM and find_spec("playwright"), "needs chromium on PATH, and playwright")
HOSTILE = "</script><img src=x onerror=alert(1)><a href='x'>%{y}&lt;"

# Lists the charts' texts that end in an ellipsis, reach past their chart, or lie in a legend that scrolls.
CUT_LABELS = """() => [...document.querySelectorAll(".chart")].flatMap((chart) => {
  const frame = chart.getBoundingClientRect();
  const scrolls = chart.querySelector(".legend .scrollbar")?.getAttribute("height") > 0;
  return [...chart.querySelectorAll("text")].filter((text) => {
    const { left, right, top, bottom, width } = text.getBoundingClientRect();
    const beyond = Math.max(frame.left - left, right - frame.right, frame.top - top, bottom - frame.bottom);
    return width && (beyond > 1 || text.textContent.includes("…") || (scrolls && text.closest(".legend")));
  }).map((text) => `${chart.ariaLabel}: ${text.textContent}`);
})"""

# Lists the heads of the table's columns that are wholly in view.
HEADS_IN_VIEW = """() => {
  const frame = document.querySelector("#results").parentElement;
  const edge = frame.getBoundingClientRect().left + frame.clientLeft + frame.clientWidth + 1;
  return [...frame.querySelectorAll("th")]
    .filter((head) => head.offsetWidth && head.getBoundingClientRect().right <= edge)
    .map((head) => head.textContent);
}"""


def written(folder, records=(), **options):
    """Adds the records to the store in a folder, and returns the path of its page."""
    store = Store(folder / "results")
    for record in records:
        store.add(record)
    build.write_page(store, folder / "report.html", pytest.fail, **options)
    return (folder / "report.html").resolve()


def part(name, page=Path("results/report.html")):
    """Unpacks one part of a page, without a browser."""
    content = re.search(f'id="part-{name}">([^<]*)', page.read_text())[1]
    return gzip.decompress(base64.b64decode(content))


def column(page, head):
    index = page.locator("#results th").all_inner_texts().index(head)
    cells = page.locator(f"#results tbody td:nth-child({index + 1}):not(.dt-empty)")
    return [text.split("\n")[0] for text in cells.all_inner_texts()]


def sort_by(page, head, direction):
    """DataTables sorts a moment after the click, so this waits for it."""
    page.get_by_role("columnheader", name=head).click()
    page.locator(f"th[aria-sort={direction}]", has_text=head).wait_for()


def search(page, text):
    page.get_by_label("Search").fill(text)
    page.keyboard.press("Enter")


def open_view(page, name):
    page.get_by_role("tab", name=name).click()
    settle(page)


def traces(page, title):
    """What plotly was given for the first card of this title."""
    return (
        page.locator(".card", has=page.get_by_role("heading", name=title, exact=True))
        .locator(".chart")
        .first.evaluate("e => e.data")
    )
