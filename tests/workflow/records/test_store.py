import errno
import json
import os
import subprocess
import sys

import jsonschema
import pytest
import yaml
from benchbook.workflow.analysis.rows import index_of
from benchbook.workflow.base.errors import BenchbookError, InputError
from benchbook.workflow.engines.snapshot import Snapshot
from benchbook.workflow.records.identity import content_id
from benchbook.workflow.records.schema import FORMAT
from benchbook.workflow.records.store import Store, read_record
from logs import DEEPCL, read
from making import make_record
from running import CHECKOUT, stored

FIXTURES = CHECKOUT / "tests" / "fixtures"
SCHEMA = CHECKOUT / "docs" / "record.schema.json"


def test_an_id_is_text_to_yaml_and_spreadsheets():
    for record_id in map(content_id, range(500)):
        assert len(record_id) == 16 and record_id[0] in "abcdef" and int(record_id, 16)
        assert yaml.safe_load(record_id) == record_id


def test_a_record_survives_reformatting():
    record = Store().add(make_record())
    path = Store().path(record.id)
    text = json.dumps(json.loads(path.read_text()), indent=4, sort_keys=True)
    for content in (
        text.replace("\n", "\r\n").encode("utf-8-sig"),
        text.replace("1.0\n", "1\n").encode("utf-16"),
    ):
        path.write_bytes(content)
        assert stored() == [record]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[:100], "cut short"),
        (lambda text: "", "cut short"),
        (lambda text: "[" * 100_000, "cut short"),
        (lambda text: "[" * 600 + "]" * 600, "nested too deeply"),
        (lambda text: text.replace('"me"', r'"a\ud800"'), "not Unicode"),
        (lambda text: text.replace("[1.0]", "[1.7e308]"), "out of range"),
        (lambda text: "[]", "not a benchbook record"),
        (lambda text: text.replace("[1.0]", "[0.5]"), "does not match its ID"),
        (lambda text: text.replace(f'"format": {FORMAT}', '"format": 99'), "its format is 99"),
    ],
)
def test_a_damaged_record_is_named_and_passed_over(damage, cause):
    store = Store()
    good, bad = store.add(make_record(day=1)), store.path(store.add(make_record()).id)
    bad.write_text(damage(bad.read_text()))
    warnings = []
    assert store.read(warnings.append) == [good]
    assert len(warnings) == 1 and str(bad) in warnings[0] and cause in warnings[0]
    with pytest.raises(InputError, match=cause):
        index_of(store).find(bad.stem)


def test_a_copy_of_a_record_is_the_same_record():
    store = Store()
    record = store.add(make_record())
    store.path(f"{record.id} (1)").write_bytes(store.path(record.id).read_bytes())
    assert stored() == [record] == [index_of(store).find(record.id[:5].upper())]


def test_an_unknown_or_ambiguous_id_lists_candidates():
    store = Store()
    ids = sorted(store.add(make_record(day=day)).id for day in range(7))
    first, second = next((a, b) for a in ids for b in ids if a < b and a[0] == b[0])
    with pytest.raises(InputError, match=f"ambiguous: .*{first}.*{second}"):
        index_of(store).find(first[0])
    with pytest.raises(InputError, match=f"similar: .*{first}"):
        index_of(store).find(first[:8] + "zz")


def test_a_full_disk_leaves_the_store_as_it_was(monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    record = Store().add(make_record())
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(BenchbookError, match="No space left"):
        Store().add(make_record(day=1))
    assert list(Store().records.iterdir()) == [Store().path(record.id)]


def test_a_damaged_snapshot_is_refused_and_then_rewritten():
    snapshot = Snapshot.of("adapter", {}, {"engine/a.py": b"x = 1"})
    path = Store().source_path(snapshot.hash)
    Snapshot.of("adapter", {}, {"engine/a.py": b"x = 2"}).save(path)
    with pytest.raises(BenchbookError, match="does not match its hash"):
        Snapshot.read(path)
    snapshot.save(path)
    assert Snapshot.read(path) == snapshot


def test_the_published_schema_is_current():
    current = subprocess.check_output([sys.executable, "-m", "benchbook.workflow.records.schema"])
    assert json.loads(current) == json.loads(SCHEMA.read_text()), "run `make schema`"


def holds(dumped, written):
    """Whether all that was written is there. Fields that were added later come with their defaults."""
    if isinstance(written, dict):
        return all(key in dumped and holds(dumped[key], value) for key, value in written.items())
    if isinstance(written, list):
        return len(dumped) == len(written) and all(map(holds, dumped, written))
    return dumped == written


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_records_of_every_format_open_whole(version):
    paths = sorted((FIXTURES / f"format-{version}" / "records").glob("*.json"))
    known = json.loads((FIXTURES / f"format-{version}" / "expected.json").read_text())
    keys = json.loads((FIXTURES / f"format-{version}" / "keys.json").read_text())
    assert [path.stem for path in paths] == sorted(known)
    for path in paths:
        record, data = read_record(path), json.loads(path.read_text())
        assert holds(record.model_dump(mode="json"), data)
        assert (record.format, record.key) == (version, keys[record.id])
        assert {"workload_id": record.cell.workload_id, "fingerprint": record.machine.fingerprint} == known[
            record.id
        ]
        jsonschema.validate(data, json.loads(SCHEMA.read_text()))


@pytest.mark.parametrize(
    "changes",
    [
        {"origin": "mine"},
        {"imported": None},
        {"status": "failed"},
        {"settings": make_record().settings},
        {"repetitions": make_record().repetitions},
    ],
)
def test_an_import_cannot_pass_for_a_measurement(changes):
    with pytest.raises(ValueError, match="record"):
        read(DEEPCL).records[0].changed(**changes)
