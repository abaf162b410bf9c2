"""Tags and retractions: in the store, in commands and in bundles."""

from datetime import timedelta
from pathlib import Path

import pytest
from benchbook.kernels.problems import Gemm
from benchbook.workflow import load_results, load_samples
from benchbook.workflow.base import archives
from benchbook.workflow.records.annotations import Tag
from benchbook.workflow.records.store import Store
from logs import invoke
from making import START, make_paired_run, make_version
from running import CHECKOUT, tabulate


@pytest.fixture(autouse=True)
def own_origin(monkeypatch, own_folder):
    monkeypatch.setenv("BENCHBOOK_ORIGIN", "mine")


def add(code=1, size=8, seconds=1.0, **changes):
    times = [seconds * each for each in (1, 1.01, 0.99)]
    return Store().add(make_version(code, times, day=code, problem=Gemm(size, 8, 8)).changed(**changes))


def tag(name, *records, origin="mine", **more):
    Store().annotate(Tag(name=name, origin=origin, records=[each.id for each in records], **more))


def listed(*options):
    return [each["id"] for each in invoke("list", "--json", *options).json]


def elsewhere(monkeypatch, name):
    (folder := Path.cwd().parent / name).mkdir(exist_ok=True)
    monkeypatch.chdir(folder)
    monkeypatch.setenv("BENCHBOOK_ORIGIN", name)


def test_a_tag_moves_even_after_a_clock_that_ran_ahead():
    first, second = add(1), add(2)
    tag("before", first, date=START + timedelta(days=9999))
    tag("before", second)
    assert listed("--tag", "before") == [second.id]
    assert "did you mean 'before'" in invoke("list", "--tag", "Befor", status=2).err
    invoke("tags", "--remove", "before")
    assert Store().tags(pytest.fail) == [] and len(listed()) == 2


def test_your_own_tag_wins_over_a_colleagues_and_an_id_over_both():
    own, theirs, third = add(1), add(2, seconds=2), add(3, seconds=4)
    tag("base", theirs, origin="theirs")
    assert listed("--tag", "base") == [theirs.id]
    assert "only they can" in invoke("tags", "--remove", "base", status=2).err
    tag("base", third, origin="third")
    assert "base@theirs, base@third" in invoke("list", "--tag", "base", status=2).err
    tag("base", own)
    assert (listed("--tag", "base"), listed("--tag", "base@third")) == ([own.id], [third.id])
    tag(theirs.id[:6], third)
    done = invoke("compare", "base", theirs.id[:6], "--stored", "--json", status=3)
    assert done.json["cells"][0]["new_id"] == theirs.id and "@mine" in done.err


def test_a_retracted_record_is_hidden_everywhere_but_kept_and_can_come_back():
    good, bad = add(1), add(2, seconds=9)
    content = Store().path(bad.id).read_bytes()
    tag("old", good), tag("new", bad)
    assert "--why" in invoke("retract", bad.id, status=2).err
    invoke("retract", bad.id, "no such record", "--why", "x", status=2)
    assert listed() == [good.id, bad.id]
    invoke("retract", bad.id[:8], "--why", "the fan was off")
    assert (listed(), listed("--retracted")) == ([good.id], [bad.id])
    assert [row["id"] for row in tabulate([good, bad]).rows] == [good.id]
    assert bad.id not in {*load_results(records=True)["id"], *load_samples(records=True)["id"]}
    assert bad.id not in Path("results/records.csv").read_text() + invoke("history", "--json").out
    for command in (["compare", good.id, bad.id], ["replay", bad.id], ["compare", "old", "new"]):
        assert "the fan was off" in invoke(*command, status=2).err
    assert "the fan was off" in invoke("show", bad.id).out
    invoke("export", "--format", "gbench", "-o", "g.json")
    assert bad.id not in Path("g.json").read_text()
    invoke("report", "-o", "table.tex")
    assert "1.00" in Path("table.tex").read_text() and "9.00" not in Path("table.tex").read_text()
    invoke("retract", "--undo", "--tag", "new")
    assert listed() == [good.id, bad.id] and Store().path(bad.id).read_bytes() == content


def test_annotations_travel_in_bundles_and_an_old_bundle_undoes_nothing(monkeypatch):
    first, second, third = add(1), add(2), add(3)
    tag("before", first, second, note="naïve loop")
    tag("private", second, third, note="not for sending")
    invoke("retract", second.id, "--why", "the fan was off")
    invoke("export", "--tag", "before", "-o", "../old.zip")
    files = archives.unpack(Path("../old.zip"), 1 << 30)
    table, _, marked = files["summary.md"].decode().partition("## Retracted")
    assert second.id not in table and second.id in marked and "the fan was off" in marked
    assert not any(b"not for sending" in each for each in files.values())
    invoke("retract", second.id, "--undo")
    tag("before", first)
    invoke("export", "-o", "../new.zip")

    elsewhere(monkeypatch, "colleague")
    said = invoke("import", "../old.zip").out
    assert "naïve loop" in said and "the fan was off" in said
    assert (listed("--tag", "before"), listed("--retracted")) == ([first.id], [second.id])
    assert "naïve loop" in invoke("show", first.id).out
    invoke("import", "../new.zip", "../old.zip")
    assert (listed("--tag", "before"), listed("--retracted")) == ([first.id], [])


def test_a_baseline_passes_over_what_its_bundle_retracts(monkeypatch):
    invoke("retract", add().id, "--why", "wrong clock")
    invoke("export", "-o", "../all.zip")
    elsewhere(monkeypatch, "runner")
    assert "has no record with a time" in invoke("replay", "--baseline", "../all.zip", status=2).err


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda text: None, "missing or edited"),
        (lambda text: text.replace(b"false", b"true"), "missing or edited"),
        (lambda text: text[:20], "damaged"),
        (lambda text: text.replace(b'"format": 1', b'"format": 7'), "upgrade"),
    ],
)
def test_a_bundle_that_lost_a_retraction_is_refused_whole(monkeypatch, edit, cause):
    invoke("retract", add().id, "--why", "wrong clock")
    invoke("export", "-o", "../all.zip")
    files = archives.unpack(Path("../all.zip"), 1 << 30)
    (name,) = (each for each in files if each.startswith("retractions/"))
    files[name] = edit(files[name])
    Path("../all.zip").write_bytes(archives.pack({key: each for key, each in files.items() if each}))
    elsewhere(monkeypatch, "colleague")
    assert cause in invoke("import", "../all.zip", status=2).err and not Path("results").exists()


def test_a_damaged_annotation_is_reported_and_costs_no_other():
    record = add()
    tag("before", record)
    Path("results/tags/cut.json").write_text('{"name": ')
    done = invoke("tags")
    assert "before" in done.out and "cut.json: it is damaged" in done.err


def test_old_code_that_ran_again_does_not_stand_for_a_colleagues_cell():
    own, theirs, older = add(1), add(3, origin="theirs"), make_version(2, problem=Gemm(8, 8, 8))
    again = [each.changed(origin="theirs") for each in make_paired_run(theirs, older, 2)]
    assert {row["id"] for row in tabulate([own], again).rows} == {own.id, theirs.id}


def test_the_annotations_of_bundle_format_2_open_whole():
    invoke("import", CHECKOUT / "tests/fixtures/bundle-format-2.zip")
    store = Store()
    ((name, note, records),) = [(each.name, each.note, each.records) for each in store.tags(pytest.fail)]
    assert (name, note, set(records)) == ("before", "The first try.", set(store.names()))
    assert [each.why for each in store.retractions(pytest.fail).values()] == ["The machine was busy."]
