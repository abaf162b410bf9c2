"""The index spares parsing, and never says anything that the files do not."""

import os
from pathlib import Path

import pytest
from benchbook.workflow.analysis.rows import index_of, row
from benchbook.workflow.records import index, store
from benchbook.workflow.records.index import Entry
from benchbook.workflow.records.store import Store
from making import make_record
from running import stored

INDEX = Path("results/.index")


@pytest.fixture
def parsed(monkeypatch):
    """Three indexed records. Gives the names of the files that are parsed from then on."""
    monkeypatch.setattr(index, "_SETTLED_NS", -1)
    for day in (2, 0, 1):
        Store().add(make_record(day=day, times=(1.0, 2.5) if day else ()))
    index_of(Store()).entries(pytest.fail)
    names, read = [], store.read_record
    monkeypatch.setattr(store, "read_record", lambda path: names.append(path.stem) or read(path))
    return names


def assert_true_to_the_files():
    assert index_of(Store()).entries(pytest.fail) == [Entry.of(each, row(each)) for each in stored()]


def test_only_new_files_are_parsed(parsed):
    new = Store().add(make_record(day=-1))
    assert index_of(Store()).entries(pytest.fail)[0].id == new.id
    written = INDEX.stat().st_ino
    assert len(index_of(Store()).entries(pytest.fail)) == 4
    assert parsed == [new.id] and INDEX.stat().st_ino == written
    assert_true_to_the_files()


def test_a_removed_record_is_gone(parsed):
    Store().path(Store().names()[0]).unlink()
    assert len(index_of(Store()).entries(pytest.fail)) == 2
    assert_true_to_the_files()


def test_an_edit_shows_even_with_its_size_and_date_kept(parsed):
    path = Store().path(stored()[-1].id)
    before = path.stat()
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        path.write_text(path.read_text().replace("[2.5]", "[0.5]"))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    for _ in range(2):
        warnings = []
        assert len(index_of(Store()).entries(warnings.append)) == 2
        assert len(warnings) == 1 and "does not match its ID" in warnings[0]


@pytest.mark.parametrize(
    "spoil",
    [
        INDEX.unlink,
        lambda: INDEX.write_bytes(INDEX.read_bytes()[:-9]),
        lambda: INDEX.write_bytes(INDEX.read_bytes().replace(b"2.5", b"0.5").replace(b"1.75", b"0.75")),
        lambda: (INDEX.unlink(), INDEX.mkdir()),
    ],
    ids=["deleted", "cut short", "edited", "not writable"],
)
def test_a_spoilt_index_costs_only_time(parsed, spoil):
    spoil()
    index_of(Store()).entries(pytest.fail)
    assert len(parsed) == 3
    assert_true_to_the_files()


def test_other_code_builds_its_own_rows(parsed, monkeypatch):
    monkeypatch.setattr(index, "code_digest", lambda: b"edited")
    index_of(Store()).entries(pytest.fail)
    assert len(parsed) == 3


def test_a_file_that_may_still_change_unseen_is_not_indexed(monkeypatch):
    monkeypatch.setattr(index, "_SETTLED_NS", 10**12)
    Store().add(make_record())
    assert len(index_of(Store()).entries(pytest.fail)) == 1 and not INDEX.exists()


def test_helpers_parse_a_large_store_and_leave_damaged_files_to_be_named(parsed, monkeypatch):
    monkeypatch.setattr(index, "_FILES_FOR_A_HELPER", 1)
    monkeypatch.setattr(index, "allowed_cpus", lambda: (0, 1))
    INDEX.unlink()
    Store().path("junk").write_text("{")
    warnings = []
    found = index_of(Store()).entries(warnings.append)
    assert parsed == ["junk"] and len(warnings) == 1
    Store().path("junk").unlink()
    assert found == [Entry.of(each, row(each)) for each in stored()]
