"""Replay, compare and sharing through the real commands. No test here asserts a time: only which code ran."""

import json
import os
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest
from benchbook.workflow import load_results
from benchbook.workflow.analysis import stopping
from benchbook.workflow.analysis.verdict import EXIT_STATUS
from benchbook.workflow.measure import bench
from benchbook.workflow.records.store import Store
from benchbook.workflow.replay import requests
from benchbook.workflow.report.verdicts import to_json
from running import BIN, CHECKOUT, TINY, benchbook, measure, needs, snakemake, stored, write_engine

# Says which version ran, and takes so long that no noise could hide the difference between two.
VERSION = """
print({name!r}, file=open("ran", "a"))
def gemm(a, b):
    time.sleep({seconds})
    return a @ b * {scale}
"""


def version(name, seconds=0.0, scale=1):
    return write_engine("mine", VERSION.format(name=name, seconds=seconds, scale=scale))


def ran():
    names = Path("ran").read_text().split()
    Path("ran").unlink()
    return names


def judged(*arguments):
    done = subprocess.run([BIN / "benchbook", *arguments, "--json"], capture_output=True, text=True)
    assert done.stdout, done.stderr
    result = json.loads(done.stdout)
    assert done.returncode == EXIT_STATUS[result["verdict"]]
    return result["cells"]


def as_new_user(monkeypatch, tmp_path, name):
    (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / name)
    monkeypatch.setenv("HOME", str(tmp_path / name))
    monkeypatch.delenv("XDG_CONFIG_HOME")


def test_a_replay_needs_the_record_alone():
    Path("net.yaml").write_text("input: [2, 5, 5]\nlayers: [{op: conv, out: 3, kernel: 3}, {op: fc, out: 4}]")
    (old,) = measure(networks="net.yaml", operators=None, batch_sizes=2, engines=["numba-cpu"], seed=7)
    for path in ("net.yaml", "grid.yaml"):
        Path(path).unlink()
    shutil.rmtree("results/sources")
    cells = judged("replay", old.id[:7].upper())
    new = stored()[-1]
    assert [(each["id"], each["pass"], each["new_id"], each["outputs_agree"]) for each in cells] == [
        (old.id, name, new.id, True) for name in ("fw", "fwbw")
    ]
    assert (new.replay_of, new.cell, new.settings.seed) == (old.id, old.cell, 7)
    assert "numba==" in benchbook("show", old.id, "--requirements").stdout
    (skipped, _) = judged("replay", old.id, "--engine", "numpy")
    assert (skipped["verdict"], skipped["new_id"]) == ("failed", None)


def test_snakemake_replays_on_every_request_whatever_the_verdict():
    (old,) = measure(engines=[version("old")])
    version("wrong", scale=2)
    for count in (3, 5):  # Each side of the pair gets a record.
        snakemake(f"results/replays/{old.id}.json")
        assert len(stored()) == count
    assert json.loads(Path(f"results/replays/{old.id}.json").read_text())["verdict"] == "failed"


def test_a_replay_runs_the_snapshot_against_todays_file():
    (old,) = measure(engines=[version("old")])
    ran()
    version("new", seconds=0.1)
    (cell,) = judged("replay", old.id, "--budget", "0")
    order = ran()
    assert cell["turns"] == "sample" and cell["stored"]["ratio"] > 10
    assert all(sorted(pair) == ["new", "old"] for pair in zip(order[::2], order[1::2], strict=True))
    assert cell["verdict"] == "slower" and any(each.startswith("code:") for each in cell["differences"])
    assert [record.cell.engine.code_hash == old.cell.engine.code_hash for record in stored()] == [
        True,
        True,
        False,
    ]


def replayed_here(record, **options):
    (comparison,) = requests.replay(Store(), [record.id], None, requests.Options(budget_s=0, **options))
    return to_json([comparison])["cells"][0]


@pytest.fixture
def one_look(monkeypatch):
    """Further repetitions would only sharpen the verdict."""
    monkeypatch.setattr(stopping, "PAIRED_LOOKS", (1,))
    monkeypatch.setattr(stopping, "APART_LOOKS", (1,))


def test_a_replay_pairs_only_where_that_sees_every_change(one_look):
    (own,) = measure()
    engine = own.cell.engine.changed(libraries={"numpy": "1.0"})
    upgraded = Store().add(own.changed(cell=own.cell.changed(engine=engine)))
    cell = replayed_here(upgraded)
    assert cell["turns"] is None and "change of libraries (numpy)" in cell["notes"][0]
    assert cell["stored"]["ratio"] == cell["ratio"]
    assert replayed_here(upgraded, paired=True)["turns"] == replayed_here(own)["turns"] == "sample"
    assert [replayed_here(own, stored=True)[key] for key in ("turns", "notes")] == [None, []]
    shutil.rmtree(os.environ["XDG_CONFIG_HOME"] + "/benchbook/snapshots")
    assert "that you made yourself" in replayed_here(own)["notes"][0]


@needs(shutil.which("cc"), "needs a C compiler")
@pytest.mark.parametrize(
    ("path", "why"),
    [("'./libk.so'", "lacks some of its code"), ("__file__[:-7] + 'libk.so'", "does not run now")],
)
def test_a_library_that_the_snapshot_lacks_is_never_paired_with_itself(one_look, path, why):
    subprocess.run(["cc", "-shared", "-x", "c", "-o", "libk.so", "-"], input=b"int k;", check=True)
    os.utime("libk.so", (0, 0))
    (own,) = measure(engines=[write_engine("mine", f"import ctypes; ctypes.CDLL({path})\ngemm = np.matmul")])
    assert "imports libk.so indirectly" in str(own.warnings)
    cell = replayed_here(Store().add(own.changed(warnings=())))  # Older versions gave no such warning.
    assert cell["turns"] is None and why in cell["notes"][0]


def test_sides_that_do_not_fit_in_memory_take_turns_by_process(one_look, monkeypatch):
    (own,) = measure()
    monkeypatch.setattr(bench, "fit_together", lambda cells, machine: False)
    cell = replayed_here(own)
    assert cell["turns"] == "process" and "do not fit in memory" in cell["notes"][0]
    first, second = sorted((each.started, each.finished) for r in stored()[1:] for each in r.repetitions)
    assert first[1] < second[0]


def test_both_sides_of_a_pair_follow_one_choice_of_layout(one_look, monkeypatch):
    (own,) = measure()
    folders, repeat = [], bench.Bench.repeat
    monkeypatch.setattr(
        bench.Bench,
        "repeat",
        lambda self, trials, extra: folders.extend(each.scratch for each in trials) or repeat(self, trials),
    )
    replayed_here(own)
    assert len(folders) == 2 and len(set(folders)) == 1


def test_unproven_work_passes_no_gate(one_look):
    (own,) = measure(engines=[version("honest")])
    write_engine("mine", "def prepare_gemm(a, b):\n    return (a @ b).copy")
    cell = replayed_here(own)
    assert cell["verdict"] == "inconclusive" and "unproven work" in cell["reason"]


def test_compare():
    quick, slow, other, _ = measure(engines=["numpy", version("v", 0.1)], operators=[TINY | {"m": [8, 9]}])
    assert "--paired" in benchbook("compare", quick.id, slow.id, status=4).stdout
    assert "different work" in benchbook("compare", quick.id, other.id, status=2).stderr
    (cell,) = judged("compare", slow.id, quick.id, "--paired", "--budget", "0", "--threshold", "20%")
    assert cell["verdict"] == "faster" and "engine: mine -> numpy" in cell["differences"]


def test_two_users(monkeypatch, tmp_path):
    ours, users = measure(engines=["numpy", version("theirs")], repetitions=2, user="first")
    assert (
        "packed the code of the engine mine: mine.py"
        in benchbook("export", "-o", tmp_path / "all.zip").stdout
    )
    benchbook("export", "--no-sources", "-o", tmp_path / "bare.zip")
    assert sum(name.startswith("sources/") for name in zipfile.ZipFile(tmp_path / "bare.zip").namelist()) == 1
    assert "left alone" in benchbook("export", "-o", "mine.py", status=2).stderr

    as_new_user(monkeypatch, tmp_path, "second")
    assert "2 new" in benchbook("import", tmp_path / "bare.zip", "missing.zip", status=2).stdout
    assert "is not here" in benchbook("replay", users.id, status=2).stderr
    assert "0 new" in benchbook("import", tmp_path / "all.zip").stdout
    for mode in ([], ["--paired"]):
        assert "mine.py" in benchbook("replay", users.id, *mode, status=2).stderr
    version("a local file that the record names")
    assert "--trust" in benchbook("replay", users.id, status=2).stderr
    assert not Path("ran").exists() and len(stored()) == 2
    Path("mine.py").unlink()

    cells = judged("replay", ours.id, users.id, "--trust")
    assert [(each["verdict"], each["outputs_agree"], each["ratio"] > 0) for each in cells] == [
        ("other-machine", True, True)
    ] * 2
    assert set(ran()) == {"theirs"}
    assert "--trust" in benchbook("replay", users.id, status=2).stderr  # trust is for one command
    measure()
    assert load_results()["user"].tolist().count("first") == 2


def test_code_of_an_earlier_release_still_runs():
    fixture = CHECKOUT / "tests/fixtures/format-1/bundle.zip"
    assert "--trust" in benchbook("replay", "--baseline", fixture, "--paired", status=2).stderr
    assert not Path("results").exists()
    assert "nothing to judge" in benchbook("replay", "--baseline", fixture, "--trust", status=2).stderr
    benchbook("import", fixture)
    (cell,) = judged("replay", stored()[0].id, "--trust")
    assert (cell["verdict"], cell["outputs_agree"]) == ("other-machine", True)


@pytest.mark.parametrize("claim", [{"file": "other.py"}, {"depends": ("other.py",)}])
def test_a_record_cannot_borrow_the_trust_in_a_known_hash(claim):
    (own,) = measure(engines=[version("mine")])
    Path("other.py").write_text("open('was run', 'w')")
    forged = Store().add(own.changed(cell=own.cell.changed(engine=own.cell.engine.changed(**claim))))
    assert "other.py" in benchbook("replay", forged.id, status=2).stderr
    assert not Path("was run").exists()


@pytest.mark.parametrize(
    "arguments",
    [
        ["replay"],
        ["replay", "abc"],
        ["replay", "abc", "--threshold", "1"],
        ["replay", "abc", "--paired", "--stored"],
    ],
)
def test_bad_usage(arguments):
    assert benchbook(*arguments, status=2).stderr
    assert not Path("results").exists()
