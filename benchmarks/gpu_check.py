"""Everything that needs a GPU, in stages of at most 8 minutes each. `docs/gpu.md` describes them.

It needs no network, and starts on the standard library alone. Wheels in .whl/ are added for the run.
"""

import argparse
import os
import selectors
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
PYTHON = sys.executable
STAGE_LIMIT_S = 460  # This leaves time to install the wheels, and to end a step that overruns.
FIRST_TABLE_S = 165
_GRACE_S = 5
_INCONCLUSIVE = 4  # the exit status of an inconclusive replay
_REHEARSAL_PATIENCE = 10  # A rehearsal interprets the kernels, so every time limit is this many times longer.
_BENCHBOOK = "import sys; from benchbook.workflow.cli import main; sys.exit(main())"
_SMALL_NETWORK = CHECKOUT / "tests/support/small_network.yaml"

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Step:
    name: str
    command: Command
    limit_s: float  # The stage's own limit may end the step sooner.
    passing: tuple[int, ...] = (0,)
    interim: Command = ()  # This shows the rows so far, if the step is still running after FIRST_TABLE_S.


class Stage:
    """Runs steps in a folder of its own, and keeps its log and a bundle of its records up to date."""

    def __init__(self, name: str, into: Path, work: Path, rehearsal: bool) -> None:
        numbered = (name if number == 1 else f"{name}-{number}" for number in count(1))
        stem = next(each for each in numbered if not (into / f"{each}.log").exists())
        self.name, self.work, self.rehearsal = name, work, rehearsal
        self._log, self._bundle = into / f"{stem}.log", into / f"{stem}.zip"
        self._patience = _REHEARSAL_PATIENCE if rehearsal else 1
        self._started, self._bundled = time.monotonic(), 0
        self.failed: list[str] = []
        self._stores = (work / "results", work / "results/side-by-side")
        for store in self._stores if rehearsal else ():
            store.mkdir(parents=True)
            (store / "rehearsal").touch()

    def records(self) -> list[Path]:
        return sorted(self._stored("records/[!.]*.json"), key=lambda path: path.stat().st_mtime)

    def _stored(self, pattern: str) -> list[Path]:
        """Finds files in the stores without entering a job's temporary folders, which may vanish mid-walk."""
        return [path for store in self._stores for path in store.glob(pattern)]

    def say(self, text: str) -> None:
        self._write(f"== {self.name}, {self._elapsed():.0f} s: {text}\n".encode())

    def run(self, step: Step) -> None:
        self.say(step.name)
        deadline = min(self._elapsed() + step.limit_s * self._patience, STAGE_LIMIT_S * self._patience)
        status = self._execute(step.command, deadline, step.interim) if deadline > self._elapsed() else None
        if status not in step.passing:
            self.failed.append(step.name)
            self.say(f"{step.name} FAILED: " + ("out of time" if status is None else f"status {status}"))

    def _execute(self, command: Command, deadline: float, interim: Command = ()) -> int | None:
        """Runs a command, and returns its exit status, or None if it ran out of time."""
        stand_in: Command = [PYTHON, CHECKOUT / "tests/support/stand_in"] if self.rehearsal else []
        with (
            subprocess.Popen(
                [*stand_in, *command],
                cwd=self.work,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                process_group=0,
            ) as process,
            selectors.DefaultSelector() as selector,
        ):
            assert process.stdout
            selector.register(process.stdout, selectors.EVENT_READ)
            try:
                while self._elapsed() < deadline:
                    has_ended = process.poll() is not None
                    if selector.select(0.5) and (output := os.read(process.stdout.fileno(), 1 << 16)):
                        self._write(output)
                    elif has_ended:
                        return process.returncode
                    else:
                        with suppress(subprocess.TimeoutExpired):
                            process.wait(0.1)
                    self._keep_records()
                    if interim and self._elapsed() > FIRST_TABLE_S:
                        self.say("the rows so far")
                        self._execute(interim, deadline)
                        interim = ()
                return None
            finally:
                _end(process)
                self._keep_records()

    def _keep_records(self) -> None:
        """Packs the records so far into a bundle that `benchbook import` takes."""
        if len(records := self.records()) == self._bundled:
            return
        draft = self._bundle.with_name(f".{self._bundle.name}")
        with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as bundle:
            for path in (*records, *self._stored("sources/[!.]*.zip")):
                bundle.write(path, f"{path.parent.name}/{path.name}")
        draft.replace(self._bundle)
        self._bundled = len(records)

    def _write(self, output: bytes) -> None:
        with self._log.open("ab") as log:
            log.write(output)
        sys.stdout.buffer.write(output)
        sys.stdout.flush()

    def _elapsed(self) -> float:
        return time.monotonic() - self._started


def _end(process: "subprocess.Popen[bytes]") -> None:
    """Interrupts a step before killing it, so that pytest prints the failures that it has found so far."""
    for number in (signal.SIGINT, signal.SIGKILL):
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, number)
            process.wait(_GRACE_S)


_COMPILE = Step("compile every kernel", [PYTHON, CHECKOUT / "benchmarks/precompile.py"], 90)
_SNAKEMAKE: Command = [PYTHON, "-m", "snakemake", "-s", CHECKOUT / "Snakefile"]
_PYTEST: Command = [PYTHON, "-m", "pytest", "--verbose", "--tb=short", "-p", "no:cacheprovider"]


def main_job(stage: Stage) -> Iterator[Step]:
    """Runs the default grid. Its cuda cells come first, so that their table does not wait for the CPU's."""
    job: Command = [*_SNAKEMAKE, "--cores", "4", "results/summary.csv"]
    small = [f"networks={_SMALL_NETWORK}", "repetitions=1"] if stage.rehearsal else []
    benchbook = [PYTHON, "-c", _BENCHBOOK]
    yield _COMPILE
    on_gpu = [*job, "--config", "engines=numba-cuda", *small]
    yield Step("the cuda rows", on_gpu, 330, interim=[*benchbook, "list"])
    yield Step("every row is ok", [PYTHON, "-c", _EVERY_ROW_IS_OK], 30)
    for record in stage.records()[-1:]:
        replay = [*benchbook, "replay", record.stem, "--stored", "--budget", "15"]
        yield Step("replay", replay, 60, passing=(0, _INCONCLUSIVE))
    yield Step("the whole default grid", [*job, *(["--config", *small] if small else [])], STAGE_LIMIT_S)


_EVERY_ROW_IS_OK = """
import sys
from benchbook.workflow.records.store import Store
records = Store().read(print)
for each in records:
    if not each.checked:
        print(each.cell.title, each.status, each.reason, each.log or "", sep="\\n")
sys.exit(not (records and all(each.checked for each in records)))
"""


def table(stage: Stage) -> Iterator[Step]:
    """Runs config/gpu.yaml in parts, so that each prints its table even if the next is cut off."""
    script: Command = [PYTHON, CHECKOUT / "benchmarks/side_by_side.py", CHECKOUT / "config/gpu.yaml"]
    yield _COMPILE
    if stage.rehearsal:
        small = [f"networks={_SMALL_NETWORK}", "operators=[{op: gemm, m: 8, n: 8, k: 8}]", "batch_sizes=2"]
        yield Step("a small grid", [*script, *small, "repetitions=1", "num_batches=2"], 90)
        return
    yield Step("operators", [*script, "networks=[]"], 90)
    yield Step("batch 5", [*script, "operators=[]", "batch_sizes=5"], 240)
    yield Step("batch 128", [*script, "operators=[]", "batch_sizes=128"], STAGE_LIMIT_S)


def tests(stage: Stage) -> Iterator[Step]:
    pytest = [*_PYTEST, "--numprocesses", "auto", "--maxprocesses", "12"]
    yield _COMPILE
    kernels = _tests(
        "ptx", *(f"kernels/cuda/test_{name}.py" for name in ("engine", "library", "sequences", "tiles"))
    )
    yield Step("kernels", [*pytest, *kernels], 180)
    workflow = _tests("workflow/measure/test_on_gpu.py", "workflow/engines/test_users_on_gpu.py")
    yield Step("workflow", [*pytest, *workflow], STAGE_LIMIT_S)


def sanitizer(stage: Stage) -> Iterator[Step]:
    if not shutil.which("compute-sanitizer"):
        stage.say("compute-sanitizer is not on the PATH")
        stage.failed.append("compute-sanitizer is missing")
        return
    yield _COMPILE
    for tool in ("memcheck", "racecheck"):
        options = ["--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no"]
        kernels = _tests(*(f"kernels/cuda/test_{name}.py" for name in ("engine", "sequences", "tiles")))
        yield Step(tool, ["compute-sanitizer", *options, *_PYTEST, *kernels], 210)


def _tests(*paths: str) -> list[Path]:
    return [CHECKOUT / "tests" / path for path in paths]


STAGES: dict[str, Callable[[Stage], Iterator[Step]]] = {
    "main": main_job,
    "table": table,
    "tests": tests,
    "sanitizer": sanitizer,
}


def default_stages() -> list[str]:
    """Leaves out the sanitizer's stage if the tool is missing. Asking for that stage by name then fails."""
    if shutil.which("compute-sanitizer"):
        return list(STAGES)
    print("compute-sanitizer is not on the PATH, so its stage is left out.", flush=True)
    return [name for name in STAGES if name != "sanitizer"]


def expose(site: Path) -> None:
    """Makes the checkout and the wheels importable for the steps, and their commands runnable."""
    if wheels := sorted(CHECKOUT.glob(".whl/*.whl")):
        install = [PYTHON, "-m", "pip", "install", "--quiet", "--no-index", "--no-deps", "--no-compile"]
        if subprocess.run([*install, "--target", site, *wheels], check=False).returncode:
            version = f"{sys.version_info.major}.{sys.version_info.minor}"
            sys.exit(f"error: .whl does not install; remove it, or run make gpu-wheels GPU_PYTHON={version}")
    (site / "bin").mkdir(parents=True, exist_ok=True)
    (site / "benchbook").symlink_to(CHECKOUT)
    (site / "bin/benchbook").write_text(f'#!/bin/sh\nexec "{PYTHON}" -c "{_BENCHBOOK}" "$@"\n')
    (site / "bin/benchbook").chmod(0o755)
    for name, first in (("PYTHONPATH", site), ("PATH", site / "bin")):
        os.environ[name] = os.pathsep.join(filter(None, [str(first), os.environ.get(name)]))
    if (nvcc := shutil.which("nvcc")) and "CUDA_PATH" not in os.environ:  # NVVM may be in its toolkit alone
        os.environ.setdefault("CUDA_HOME", str(Path(nvcc).resolve().parents[1]))
    os.environ.update(PYTHONSAFEPATH="1", PYTHONUNBUFFERED="1", BENCHBOOK_REQUIRE_GPU="1")


def run_stages(names: Sequence[str], into: Path, scratch: Path, rehearsal: bool) -> bool:
    """Runs the stages, and returns whether all of them passed."""
    into.mkdir(parents=True, exist_ok=True)
    verdicts = []
    for number, name in enumerate(names):
        (work := scratch / f"{number}-{name}").mkdir()
        stage = Stage(name, into, work, rehearsal)
        for step in STAGES[name](stage):
            stage.run(step)
        verdicts.append(f"failed in {', '.join(stage.failed)}" if stage.failed else "passed")
        stage.say(verdicts[-1])
    print(*(f"{name}: {verdict}" for name, verdict in zip(names, verdicts, strict=True)), sep="\n")
    print(f"Logs and records are in {into}.")
    return set(verdicts) == {"passed"}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "stages", nargs="*", metavar="STAGE", help=f"any of {', '.join(STAGES)}; all by default"
    )
    parser.add_argument(
        "--into", type=Path, default=Path("results/gpu-check"), help="the folder for the logs"
    )
    parser.add_argument("--rehearse", action="store_true", help="use small grids on the stand-in for a GPU")
    options = parser.parse_args()
    if unknown := [name for name in options.stages if name not in STAGES]:
        parser.error(f"there is no stage {unknown[0]!r}; the stages are {', '.join(STAGES)}")
    stages = options.stages or default_stages()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as scratch:
        expose(Path(scratch, "site-packages"))
        return not run_stages(stages, options.into, Path(scratch), options.rehearse)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
