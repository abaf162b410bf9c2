"""The stages of `make gpu-check`: their limits, and what a failed or cut-off one leaves behind."""

import os
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import gpu_check
import psutil
import pytest
from gpu_check import Stage, Step, run_stages

A_RECORD_THEN_A_HANG = """
import os, pathlib, time
folder = pathlib.Path("results/records")
folder.mkdir(parents=True)
(folder / "first.json").write_text("{}")
print("hanging as", os.getpid(), flush=True)
time.sleep(600)
"""


def script(name, source, limit_s=60, **more):
    return Step(name, [sys.executable, "-c", source], limit_s, **more)


@pytest.fixture
def check(monkeypatch, tmp_path):
    """Runs made-up stages. It gives whether all passed, and the logs by name."""

    def run(**stages):
        monkeypatch.setattr(gpu_check, "STAGES", {n: lambda _, s=steps: s for n, steps in stages.items()})
        (scratch := tmp_path / f"scratch-{len(list(tmp_path.iterdir()))}").mkdir()
        passed = run_stages(list(stages), tmp_path / "out", scratch, rehearsal=False)
        return passed, {path.stem: path.read_text() for path in (tmp_path / "out").glob("*.log")}

    return run


def test_a_failure_hides_neither_the_next_step_nor_the_next_stage(check, capfd):
    passed, logs = check(
        one=[script("broken", "raise SystemExit('no luck')"), script("sound", "print('went on')")],
        two=[script("sound", "print('so did this')")],
    )
    assert not passed
    assert "no luck" in logs["one"] and "broken FAILED: status 1" in logs["one"] and "went on" in logs["one"]
    assert "so did this" in logs["two"]
    assert "one: failed in broken\ntwo: passed\n" in capfd.readouterr().out


def test_a_second_run_keeps_the_log_of_the_first(check):
    check(one=[script("early", "")])
    passed, logs = check(one=[script("late", "")])
    assert passed and "early" in logs["one"] and "late" in logs["one-2"]


def test_a_step_that_hangs_is_ended_and_the_next_runs(check):
    passed, logs = check(one=[script("hang", A_RECORD_THEN_A_HANG, 3), script("next", "print('went on')")])
    assert not passed and "hang FAILED: out of time" in logs["one"] and "went on" in logs["one"]
    assert not psutil.pid_exists(int(logs["one"].partition("hanging as")[2].split()[0]))


def test_a_stage_keeps_its_limit_whatever_its_steps_ask_for(check, monkeypatch):
    assert gpu_check.STAGE_LIMIT_S < 8 * 60
    monkeypatch.setattr(gpu_check, "STAGE_LIMIT_S", 1)
    _, logs = check(one=[script("hang", A_RECORD_THEN_A_HANG, 600), script("next", "print('went on')")])
    assert "next FAILED: out of time" in logs["one"] and "went on" not in logs["one"]


def test_a_slow_main_job_shows_the_rows_so_far(check, monkeypatch):
    assert gpu_check.FIRST_TABLE_S < 3 * 60
    monkeypatch.setattr(gpu_check, "FIRST_TABLE_S", 0)
    waiting = "import os, time\nwhile not os.path.exists('shown'): time.sleep(0.05)"
    interim = [sys.executable, "-c", "print('three rows'); open('shown', 'w')"]
    passed, logs = check(one=[script("slow", waiting, interim=interim)])
    assert passed and logs["one"].count("three rows") == 1


def test_a_run_that_is_killed_leaves_its_log_and_records(tmp_path):
    source = f"""
import sys
from pathlib import Path
sys.path.append({str(Path(gpu_check.__file__).parent)!r})
from gpu_check import Stage, Step
stage = Stage("one", Path.cwd(), Path.cwd(), rehearsal=False)
stage.run(Step("hang", [sys.executable, "-c", {A_RECORD_THEN_A_HANG!r}], 60))
"""
    with subprocess.Popen([sys.executable, "-c", source], cwd=tmp_path, stdout=subprocess.PIPE) as run:
        step = int(next(line for line in run.stdout if line.startswith(b"hanging as")).split()[-1])
        while not (tmp_path / "one.zip").exists():
            with pytest.raises(subprocess.TimeoutExpired):
                run.wait(0.05)
        run.kill()
    os.kill(step, signal.SIGKILL)
    assert "hanging as" in (tmp_path / "one.log").read_text()
    assert zipfile.ZipFile(tmp_path / "one.zip").namelist() == ["records/first.json"]


@pytest.mark.parametrize("name", gpu_check.STAGES)
def test_the_files_that_a_stage_runs_exist(name, tmp_path, monkeypatch):
    monkeypatch.setattr(gpu_check.shutil, "which", lambda _: True)
    steps = gpu_check.STAGES[name](Stage(name, tmp_path, tmp_path, rehearsal=False))
    paths = [part for step in steps for part in step.command if isinstance(part, Path)]
    assert len(paths) > 1 and [path for path in paths if not path.exists()] == []


def test_a_missing_sanitizer_fails_only_when_its_stage_is_asked_for(tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert gpu_check.default_stages() == ["main", "table", "tests"]
    assert "left out" in capfd.readouterr().out
    assert not run_stages(["sanitizer"], tmp_path / "out", tmp_path, rehearsal=False)
    (tmp_path / "compute-sanitizer").touch(0o755)
    assert gpu_check.default_stages() == ["main", "table", "tests", "sanitizer"]


def test_a_jobs_folder_that_vanishes_does_not_end_the_stage(check, monkeypatch):
    scandir = os.scandir

    def scandir_too_late(path):
        if isinstance(path, str | Path) and Path(path).name == ".runs":
            Path(path).rmdir()
        return scandir(path)

    monkeypatch.setattr(os, "scandir", scandir_too_late)
    source = "import os; os.makedirs('results/.runs'); os.mkdir('results/records')"
    passed, logs = check(one=[script("job", source + "; open('results/records/a.json', 'w')")])
    assert passed and "FAILED" not in logs["one"]
