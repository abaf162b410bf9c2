"""The index spares parsing, and never says anything that the files do not."""

import os
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from benchbook.workflow.analysis.rows import index_of, row
from benchbook.workflow.base.files import PACKAGE
from benchbook.workflow.records import index, store
from benchbook.workflow.records.index import Entry, Index
from benchbook.workflow.records.store import Store
from benchbook.workflow.report.frames import to_csvs
from benchbook.workflow.report.latex import to_latex
from benchbook.workflow.report.markdown import to_markdown
from making import make_record
from running import stored
from showing import every_view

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


def edit_with_sql():
    with closing(sqlite3.connect(INDEX)) as database, database:
        assert database.execute("UPDATE entries SET status = 'skipped'").rowcount == 3


@pytest.mark.parametrize(
    "spoil",
    [
        INDEX.unlink,
        lambda: INDEX.write_bytes(INDEX.read_bytes()[:-9]),
        lambda: INDEX.write_bytes(INDEX.read_bytes().replace(b"2.5", b"0.5").replace(b"1.75", b"0.75")),
        lambda: (INDEX.unlink(), INDEX.mkdir()),
        edit_with_sql,
        lambda: INDEX.write_bytes(b""),
        lambda: INDEX.write_bytes(b"0" * 64 + b"\n[]"),
    ],
    ids=["deleted", "cut short", "edited", "not writable", "edited with SQL", "empty", "older format"],
)
def test_a_spoilt_index_costs_only_time(parsed, spoil):
    spoil()
    index_of(Store()).entries(pytest.fail)
    assert len(parsed) == 3
    assert_true_to_the_files()


def test_an_unusable_temporary_folder_costs_only_time(parsed, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "absent")
    assert_true_to_the_files()


def test_values_keep_their_types(parsed):
    values = [True, False, 1, 0, 1.0, 0.1 + 0.2, 1e22, 5e-324, 2**63, None, "", "1", "true", "a\0'\"\n µ 🙂"]
    odd = {f"key {at}": value for at, value in enumerate(values)}
    INDEX.unlink()
    for _ in range(2):
        assert repr(Index(Store(), lambda _: odd).entries(pytest.fail)[0].row) == repr(odd)
    assert len(parsed) == 3


def test_the_digest_covers_all_code_that_makes_rows_and_tables(monkeypatch):
    for record in every_view():
        Store().add(record)
    called = set()
    sys.setprofile(lambda frame, *_: called.add(frame.f_code.co_filename))
    try:
        rows = [Entry.of(each, row(each)).row for each in stored()]
        to_csvs(rows, rows), to_markdown(rows), to_latex(rows)
    finally:
        sys.setprofile(None)
    ours = {path for name in called if (path := Path(name).resolve()).is_relative_to(PACKAGE)}
    ours = {
        path for path in ours if path.relative_to(PACKAGE).parts[0] in ("kernels", "platforms", "workflow")
    }
    assert {"operators", "layers"} <= {path.parent.name for path in ours}
    hashed = set()
    monkeypatch.setattr(Path, "read_bytes", lambda path: hashed.add(path) or b"")
    index.code_digest.__wrapped__()
    assert ours <= hashed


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
