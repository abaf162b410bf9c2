import json
import os
import re
import stat
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
from benchbook.workflow.base import archives
from benchbook.workflow.base.errors import BenchbookError, InputError
from benchbook.workflow.engines.snapshot import Snapshot
from benchbook.workflow.exchange import bundle
from benchbook.workflow.exchange.bundle import pack_bundle, read_bundle
from benchbook.workflow.records.schema import FORMAT
from benchbook.workflow.records.store import Store
from benchbook.workflow.report.requirements import requirements
from making import make_cell, make_record
from networks import every_layer
from running import CHECKOUT

SNAPSHOT = Snapshot.of("user_cpu", {}, {"user/mine.py": b"raise SystemExit('imported code was run')"})


@pytest.fixture
def files():
    theirs = Store(Path("theirs"))
    records = [theirs.add(make_record()), theirs.add(make_record([], log="a log"))]
    return archives.unpack(pack_bundle(theirs, records, {SNAPSHOT.hash: SNAPSHOT}, b"table"), 1 << 20)


def zipped(files):
    with zipfile.ZipFile("bundle.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return Path("bundle.zip")


def held():
    return {str(path): path.read_bytes() for path in Path("results").rglob("*") if path.is_file()}


def a_record(files):
    return next(name for name in files if name.startswith("records/"))


def test_importing_is_idempotent_in_any_order(files):
    assert [name.split("/")[0] for name in files] == [
        "bundle.json",
        "logs",
        "records",
        "records",
        "sources",
        "summary.md",
    ]
    Path("raw file.txt").write_bytes(files[a_record(files)])
    assert [
        read_bundle(path).merge_into(Store()) for path in (Path("raw file.txt"), zipped(files), zipped(files))
    ] == [1, 1, 0]
    whole = held()
    Path("results", a_record(files)).write_text("damaged")
    assert read_bundle(zipped(files)).merge_into(Store()) == 1
    assert held() == whole and len(whole) == 3


@pytest.mark.parametrize("separator", ["/", "\\"], ids=["Finder", "Explorer"])
def test_a_bundle_that_was_zipped_again(files, separator):
    again = {f"my bundle/{name}".replace("/", separator): content for name, content in files.items()}
    again |= {
        f"__MACOSX/my bundle/records/._{Path(a_record(files)).name}": b"\0\5",
        "my bundle/records/": b"",
    }
    again |= {"my bundle/.DS_Store": b"\0", "my bundle/records/Thumbs.db": b"\0"}
    assert read_bundle(zipped(again)) == read_bundle(zipped(files))


def link():
    entry = zipfile.ZipInfo("records/link.json")
    entry.external_attr = (stat.S_IFLNK | 0o777) << 16
    return entry


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda f: f | {a_record(f): f[a_record(f)].replace(b'"me"', b'"you"')}, "does not match its ID"),
        (lambda f: f | {a_record(f): f[a_record(f)][:200]}, "cut short"),
        (lambda f: {k: v for k, v in f.items() if k != a_record(f)}, "which is missing"),
        (lambda f: f | {"bundle.json": b'{"format": 99}'}, "its format is 99"),
        (lambda f: f | {"bundle.json": b"[]"}, "bundle.json is damaged"),
        (lambda f: f | {"../escape": b""}, "leads out of it"),
        (lambda f: f | {"/etc/escape": b""}, "leads out of it"),
        (lambda f: f | {"C:\\escape": b""}, "leads out of it"),
        (lambda f: f | {link(): b"/etc/passwd"}, "is a link"),
        (lambda f: f | {"zeros": bytes(3 << 20)}, "past the limit of 2 MiB"),
        (
            lambda f: f | {f"sources/{SNAPSHOT.hash}.zip": archives.pack({"a": b""})},
            "does not match its hash",
        ),
        (lambda f: f | {f"sources/{SNAPSHOT.hash}.zip": archives.pack({"../a": b""})}, "leads out of it"),
        (lambda f: {"photo.jpg": b""}, "not a benchbook bundle"),
    ],
)
def test_a_bad_bundle_is_refused_whole(files, monkeypatch, spoil, cause):
    monkeypatch.setattr(bundle, "MAX_BUNDLE_BYTES", 2 << 20)
    with pytest.raises(InputError, match=f"bundle.zip: .*{re.escape(cause)}"):
        read_bundle(zipped(spoil(files)))


def test_a_truncated_bundle_is_refused(files):
    os.truncate(zipped(files), 500)
    with pytest.raises(InputError, match="not a whole zip"):
        read_bundle(Path("bundle.zip"))


def test_shapes_that_do_not_fit_are_refused():
    network, theirs = every_layer(2), Store(Path("theirs"))

    def imported(problem):
        record = make_record([], cell=make_cell(problem=problem, passes=("fw", "fwbw")))
        return read_bundle(theirs.path(theirs.add(record).id))

    assert imported(network).records
    wrong = replace(network.layers[1], out_shape=(8, 50, 80))
    for problem in (
        replace(network, layers=(network.layers[0], wrong, *network.layers[2:])),
        replace(network, batch=0),
    ):
        with pytest.raises(InputError, match="do not fit together"):
            imported(problem)


def test_a_full_disk_imports_nothing(files, monkeypatch):
    room = iter([True, True, False])

    def sync(_):
        if not next(room):
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", sync)
    with pytest.raises(BenchbookError, match="No space left"):
        read_bundle(zipped(files)).merge_into(Store())
    assert not held()


def test_requirements_are_plain_pins():
    engine = make_cell().engine.changed(libraries={"numba": "0.68.1", "x": "1\n--index-url elsewhere"})
    lines = "\n".join(requirements(make_record(cell=make_cell().changed(engine=engine)))).splitlines()
    assert [line for line in lines if not line.startswith("#")] == ["numba==0.68.1"]


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_bundles_of_every_format_open_whole(version):
    folder = CHECKOUT / "tests" / "fixtures" / f"format-{version}"
    opened = read_bundle(folder / "bundle.zip")
    assert opened.records.keys() <= json.loads((folder / "expected.json").read_text()).keys()
    measured = [record for record in opened.records.values() if not record.imported]
    files = {record.cell.problem.code for record in measured if record.cell.problem.op == "file"}
    assert {record.cell.engine.code_hash for record in measured} | files == opened.snapshots.keys()
