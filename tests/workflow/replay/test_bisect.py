"""Bisection in real repositories. Most tests put the engines' own word in place of timing them."""

import json
import shutil
from pathlib import Path

import pytest
from benchbook.workflow.analysis.comparison import Comparison
from benchbook.workflow.analysis.verdict import Rule, judge_pairs
from benchbook.workflow.engines import authorship, registry, user_code
from benchbook.workflow.records.annotations import Retraction
from benchbook.workflow.records.store import Store
from benchbook.workflow.replay.bisection.journal import Journal, Step
from benchbook.workflow.replay.bisection.versions import CannotRun, Versions
from benchbook.workflow.replay.repository import Repository
from benchbook.workflow.replay.session import Session
from logs import invoke
from making import make_cell, make_record
from repositories import commit, git
from running import CHECKOUT, benchbook, measure, stored

ENGINE = (
    "import time\nfrom helper import SECONDS\ndef gemm(a, b):\n    time.sleep(SECONDS)\n    return a @ b\n"
)


def history(*seconds):
    """Makes a commit for each time. Text stands for itself in the engine's helper."""
    texts = [each if isinstance(each, str) else f"SECONDS = {each}" for each in seconds]
    return [commit({"mine.py": ENGINE, "helper.py": text}, f"Edit {at}") for at, text in enumerate(texts)]


def state():
    paths = [*Path().glob("*.py"), *Path(".git").rglob("*")]
    return {path: path.read_bytes() for path in paths if path.is_file()}


def test_a_users_slowdown_is_found_past_a_broken_commit_and_nothing_is_touched():
    commit({"tune.txt": "0", "mine.py": ENGINE})
    tuned = "SECONDS = float(open('tune.txt').read())"  # The path starts from the working folder.
    commits = [*history(0, "import nowhere", tuned), commit({"tune.txt": "0.03"})]
    (record,) = measure(engines=["mine.py"])
    Path("helper.py").write_text("SECONDS = 0  # an edit that is not committed")
    before = state()
    done = benchbook("bisect", record.id[:6], "--good", "HEAD~3", "--bad", "main", "--budget", 0, "--json")
    answer = json.loads(done.stdout)
    assert (answer["first_bad"], answer["outcome"]) == (commits[3], "found") and answer["ratio"] > 10
    assert "nowhere" in next(each["reason"] for each in answer["steps"] if each["commit"] == commits[1])
    assert state() == before and not list(Path("results/.bisections").iterdir())
    assert {each.software.commit for each in stored()[1:] if each.restored} == set(commits)
    (series,) = json.loads(benchbook("history", "--json").stdout)
    assert [each["id"] for each in series["points"]] == [record.id]


@pytest.fixture
def asked(monkeypatch):
    """Takes each side's time from its helper.py, and lists the commits that were measured."""
    commits = []

    def paired(self, before, after, is_clear):
        if asked_to_stop and len(commits) == asked_to_stop[0]:
            raise KeyboardInterrupt(asked_to_stop.pop())
        commits.append(after.source.software.commit)
        old, new = (
            float(each.source.snapshot.files["user/helper.py"].split(b"=")[1]) for each in (before, after)
        )
        ratios = [new / old * noise for noise in (1, 1.001, 0.999, 1.002, 0.998)]
        return Comparison(before.record, after.record, {"fw": judge_pairs(ratios, Rule())}, before.record)

    asked_to_stop = []
    monkeypatch.setattr(Session, "paired", paired)
    return commits, asked_to_stop


def a_record():
    source = registry.users("mine", "cpu", user_code.from_file(Path("mine.py"), []))
    record = make_record()
    return Store().add(record.changed(cell=record.cell.changed(engine=source.engine))).id


def bisect(good, *more, status=0):
    done = invoke("bisect", a_record(), "--good", good, "--trust", *more, status=status)
    return done.json if "--json" in more else " ".join((done.out + done.err).split())


def test_without_a_slowdown_no_commit_is_named(asked):
    commits = history(1, 2, 1.01)
    answer = bisect(commits[0], "--json")
    assert (answer["first_bad"], answer["outcome"], len(answer["steps"])) == (None, "none", 1)
    assert "There is no slowdown to find." in bisect(commits[0])


def test_a_speed_up_is_found_on_request(asked):
    commits = history(2, 2, 1, 1, 1)
    assert "add --faster" in bisect(commits[0])
    answer = bisect(commits[0], "--faster", "--json")
    assert (answer["first_bad"], answer["ratio"]) == (commits[2], pytest.approx(0.5, 0.01))


def test_an_interrupted_bisection_resumes_and_a_finished_one_starts_afresh(asked):
    measured, stop_after = asked
    commits = history(*[1] * 5, *[1.1] * 6)
    stop_after.append(2)
    assert "the same command resumes" in bisect(commits[0], status=130)
    answer = bisect(commits[0], "--json")
    assert answer["first_bad"] == commits[5] and len(measured) == len(answer["steps"])
    assert f"First slower commit: {commits[5]} Edit 5" in bisect(commits[0])
    assert len(measured) == 2 * len(answer["steps"])


def test_a_step_whose_records_are_retracted_is_measured_again():
    step = Step(commit="b", subject="", against="a", ids=[record_id := "a" * 16])
    Journal(Store(), "question").add(step)
    assert Journal(Store(), "question").find("a", "b") == step
    Store().annotate(Retraction(record=record_id, origin="mine"))
    assert Journal(Store(), "question").find("a", "b") is None


def test_the_search_is_in_this_worktree_wherever_the_engine_was_last_measured(asked, tmp_path, monkeypatch):
    (good,) = history(1)
    git("worktree", "add", "--quiet", str(tmp_path / "other"))
    source = registry.users("mine", "cpu", user_code.from_file(tmp_path / "other/mine.py", []))
    (bad,) = history(2)
    Path("bench").mkdir()
    monkeypatch.chdir("bench")
    authorship.keep(source, Store())
    record = Store().add(make_record(cell=make_cell().changed(engine=source.engine)))
    assert invoke("bisect", record.id, "--good", good, "--json").json["first_bad"] == bad


def test_a_built_in_engine_is_not_bisected_by_another_projects_revisions():
    history(1, 2)
    record = Store().add(make_record(cell=make_cell().changed(engine=registry.built_in("numpy").engine)))
    assert "its commits are benchbook's" in invoke("bisect", record.id, "--good", "HEAD~1", status=2).err


def test_broken_commits_beside_the_slowdown_leave_several_candidates(asked):
    commits = history(1, 1, "def (", 2, 2)
    answer = bisect(commits[0], "--json", status=4)
    assert (answer["first_bad"], answer["candidates"]) == (None, commits[2:4])
    assert "helper.py, line 1" in answer["message"]
    assert "The good commit does not run" in bisect(commits[2], status=5)


def test_bad_revisions_are_named(asked):
    commits = history(1, 2)
    git("checkout", "--quiet", "-b", "side", commits[0])
    side = commit({"other": ""})
    for good, bad, message in [
        ("nope", "main", "has no commit 'nope'"),
        ("^main", "main", "has no commit '^main'"),
        ("--all", "main", "has no commit '--all'"),
        ("main", "main", "the same commit"),
        (commits[1], commits[0], "swap them"),
        (side, "main", "no ancestor"),
    ]:
        assert message in bisect(good, "--bad", bad, status=2)
    assert "has no fwbw" in bisect(commits[0], "--pass", "fwbw", status=2)
    assert "--trust" in invoke("bisect", a_record(), "--good", commits[0], status=2).err
    shutil.rmtree(".git")
    assert "in no git repository" in bisect("main", status=2)
    assert not asked[0]


def versions(tmp_path, file="mine.py", depends=(), build=None):
    code = user_code.from_file(Path(file), [Path(each).resolve() for each in depends])
    return Versions(registry.users("mine", "cpu", code), Repository(Path.cwd()), tmp_path / "copies", build)


def test_a_package_that_is_installed_from_the_working_tree_is_taken_from_each_commit(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path("src").resolve())
    files = {"bench/mine.py": "from fast_pkg.core import gemm", "src/fast_pkg/__init__.py": ""}
    without = commit({"bench/mine.py": files["bench/mine.py"]})
    old, new = (commit(files | {"src/fast_pkg/core.py": f"gemm = {name!r}"}) for name in ("old", "new"))
    found = versions(tmp_path, "bench/mine.py")
    assert found.at(old).snapshot.files["user/fast_pkg/core.py"] == b"gemm = 'old'"
    assert (found.at(old).user_folder / "fast_pkg/core.py").read_text() == "gemm = 'old'"
    today = registry.users("mine", "cpu", user_code.from_file(Path("bench/mine.py"), []))
    assert found.at(new).engine == today.engine
    with pytest.raises(CannotRun, match="imports fast_pkg"):
        found.at(without)


def test_files_that_git_lacks_are_built_or_borrowed(tmp_path, capsys):
    old = commit({"mine.py": "", "k.c": "old", ".gitattributes": "k.c export-ignore"})
    commit({"k.c": "new", "added.h": ""})
    Path("k.so").write_text("today's")
    depends = ["k.c", "added.h", "k.so"]
    borrowed = versions(tmp_path, depends=depends).at(old).snapshot
    assert borrowed.user_files() == ["k.c", "k.so", "mine.py"] and borrowed.files["user/k.so"] == b"today's"
    assert "k.so is not committed" in capsys.readouterr().err
    assert (
        versions(tmp_path, depends=depends, build="cp k.c k.so").at(old).snapshot.files["user/k.so"] == b"old"
    )
    with pytest.raises(CannotRun, match="the build failed: no rule"):
        versions(tmp_path, build="echo no rule >&2; false").at(old)


def test_an_engine_is_followed_to_its_earlier_name(tmp_path):
    old = commit({"kernels/first.py": ENGINE, "kernels/helper.py": "old"})
    commit({"kernels/first.py": None, "mine.py": ENGINE, "helper.py": "new"})
    assert versions(tmp_path).at(old).snapshot.files["user/helper.py"] == b"old"


def test_a_submodule_is_at_the_commits_own_version(tmp_path):
    commit({"core.py": "old"}, folder=str(tmp_path / "library"))
    commit({"mine.py": "import lib.core"})
    git("submodule", "--quiet", "add", str(tmp_path / "library"), "lib")
    old = commit({})
    commit({"core.py": "new"}, folder="lib")
    assert versions(tmp_path).at(old).snapshot.files["user/lib/core.py"] == b"old"


def test_our_own_engine_is_bisected_in_a_clone():
    for name in ("kernels", "platforms", "workflow"):
        shutil.copytree(CHECKOUT / name, name, ignore=shutil.ignore_patterns("__pycache__"))
    git("init", "--quiet")
    git("add", ".")
    good, harmless = commit({}), commit({"README.md": "Words."})
    path = "workflow/engines/numpy_engine.py"
    slow = "\nimport time\n\ndef prepare_gemm(a, b):\n    return lambda: time.sleep(0.03) or a @ b\n"
    bad = commit({path: Path(path).read_text() + slow})
    shutil.rmtree("platforms")  # This name also means the user's own platform files.
    (record,) = measure()
    answer = json.loads(benchbook("bisect", record.id, "--good", good, "--budget", 0, "--json").stdout)
    assert answer["first_bad"] == bad
    assert [(each["commit"], bool(each["ids"])) for each in answer["steps"][:2]] == [
        (bad, True),
        (harmless, False),
    ]
    assert stored()[1].cell.engine.code_hash == record.cell.engine.code_hash
