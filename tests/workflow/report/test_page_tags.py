"""Which tags, verdicts and tagged records go into the page. test_browser_tags.py has what it shows."""

import json
from pathlib import Path

import pytest
from benchbook.workflow.records.annotations import Retraction
from benchbook.workflow.records.schema import FALLBACK
from benchbook.workflow.records.store import Store
from benchbook.workflow.report.page import build, tags
from showing import make_tag, make_version
from visiting import part

PAGE = Path("report.html")


def page_data():
    said = build.write_page(Store(), PAGE, pytest.fail)
    return json.loads(part("data", PAGE)), said


def test_of_many_tags_the_newest_are_compared_first(monkeypatch):
    store = Store()
    for day in range(6):
        store.annotate(
            make_tag(f"v{day}", [store.add(make_version("work", 1, 1.0, "abcdef"[day], day))], day)
        )
    for name, value in {"MOST_TAGS": 5, "NEWEST_TAGS": 3, "MOST_JUDGED": 12}.items():
        monkeypatch.setattr(tags, name, value)
    data, said = page_data()
    assert [each["label"] for each in data["tags"]] == ["v1", "v2", "v3", "v4", "v5"]
    pairs = [each["old"] + each["new"] for each in data["comparisons"]]
    assert pairs == ["v4v5", "v3v5", "v3v4", "v2v5", "v1v5", "v5v4"]
    assert "The oldest 1 of 6 tags" in said and "14 of the 20 ordered pairs" in said


def test_a_large_page_drops_tagged_records_late_and_still_judges_them(monkeypatch):
    store = Store()
    records = [store.add(make_version("work", 1, 1.0 + day, "abcdef"[day], day)) for day in range(6)]
    store.annotate(make_tag("same", records[:1], origin="theirs"), make_tag("same", records[1:2], 1))
    monkeypatch.setattr(build, "MOST_ROWS", 4)
    data, _ = page_data()
    assert {row["id"] for row in data["rows"]} == {records[at].id for at in (0, 1, 4, 5)}
    first = data["comparisons"][0]
    assert (first["old"], first["new"], first["verdict"]) == ("same@theirs", "same@mine", "slower")


def test_a_fallback_on_one_side_withdraws_the_verdict_as_it_does_in_the_command():
    store, new = Store(), make_version("work", 1, 2.0, "b", 1)
    repetitions = tuple(each.changed(algorithms={FALLBACK: "float64"}) for each in new.repetitions)
    store.annotate(make_tag("old", [store.add(make_version("work", 1, 1.0, "a", 0))]))
    store.annotate(make_tag("new", [store.add(new.changed(repetitions=repetitions))], 1))
    (verdict,) = page_data()[0]["comparisons"][0]["verdicts"]
    assert verdict["verdict"] == "inconclusive" and "fell back" in verdict["reason"]


def test_a_store_of_only_retracted_records_says_so():
    record = Store().add(make_version("work", 1, 1.0, "a", 0))
    Store().annotate(Retraction(origin="mine", record=record.id))
    assert "1 retracted record" in build.write_page(Store(), PAGE, pytest.fail)
    assert "none but retracted ones" in PAGE.read_text() and record.id not in PAGE.read_text()
