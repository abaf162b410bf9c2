"""Platform files, and platforms on this machine."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from benchbook.kernels.cuda import toolchain
from benchbook.platforms.probe import allowed_cpus
from benchbook.workflow import load_results
from benchbook.workflow.base.errors import InputError
from benchbook.workflow.engines.cuda_support import CudaDevice
from benchbook.workflow.grid import cells, probing
from benchbook.workflow.grid.platform import cpu_list, minutes, read_platform
from benchbook.workflow.replay.place import place_of
from making import make_cell, make_record, make_settings
from running import (
    BIN,
    CHECKOUT,
    benchbook,
    measure,
    missing,
    planned,
    stored,
    write_engine,
    write_grid,
    write_platform,
)

needs_two_cpus = pytest.mark.skipif(len(allowed_cpus()) < 2, reason="needs to pin to one of two CPUs")
REPORTER = """
import json
with open("seen", "a") as file:
    print(json.dumps([sorted(os.sched_getaffinity(0)), os.environ.get("TILE")]), file=file)
gemm = np.matmul
"""


def read(text):
    Path("p.yaml").write_text(text)
    return read_platform(Path("p.yaml"))


def seen():
    return [json.loads(line) for line in Path("seen").read_text().splitlines()]


@pytest.mark.parametrize("text", ["0-3,8", "[8, 0, 1-3]", "'0-2, 2-3 ,8'", "['0-3,8']"])
def test_a_cpu_set_in_any_form(text):
    assert cpu_list(read(f"cpus: {text}").cpus) == "0-3,8"


def test_times_as_slurm_reads_them_and_with_units():
    texts = ["90", "89:30", "1:30:00", "0-1:30", "0-01:29:01", "90m", "90 min", "1.5h"]
    assert set(map(minutes, texts)) == {90}
    assert (minutes("2-0"), minutes("1-12"), minutes("2d")) == (2880, 2160, 2880)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("cpus: 3-1", "line 1: cpus: 3-1 must be in rising order"),
        ("cpus: all", "as in 0-3,8, not 'all'"),
        ("cpus: []", "as in 0-3,8"),
        ("cpus: 0-99999999", "below 65536"),
        ("cpus: 0-1\nthreads: 4", "line 2: threads: is 4, but cpus names only 2"),
        ("gpu: A100", "an index or a UUID"),
        ("gpu: 0\nslurm: {gpus: 1}", "gpu: slurm.gpus chooses the GPU too"),
        ("gpu: 0\nenvironment: {CUDA_VISIBLE_DEVICES: ''}", "CUDA_VISIBLE_DEVICES chooses the GPU too"),
        ("environment:\n  OMP_NUM_THREADS: 4", "line 2: environment.OMP_NUM_THREADS: .* from `threads`"),
        ("environment: {A=B: 1}", "cannot be an environment variable"),
        ("environment: {A: [1]}", "environment.A: must be a valid string"),
        ("environment: A=1", "environment: must be a valid dictionary"),
        ("slurm:\n  partiton: a", "line 2: slurm.partiton: .* did you mean 'partition'"),
        ("slurm: gpu", "slurm: expected keys and values"),
        ("slurm: {partition: a b}", "a name without spaces"),
        ("slurm: {gpus: 0}", "a count, or a model and a count"),
        ("slurm: {time: soon}", "slurm.time: expected a time such as"),
        ("slurm: {time: 0}", "slurm.time: expected a time such as"),
        ("slurm: {memory: lots}", "a size such as"),
        ('slurm: {extra: "--a=\'"}', "slurm.extra: No closing quotation"),
    ],
)
def test_a_mistake_is_named(text, cause):
    with pytest.raises(InputError, match=f"p.yaml.*{cause}"):
        read(text)


def test_the_examples_and_their_comments_are_valid():
    paths = sorted((CHECKOUT / "platforms/examples").glob("*.yaml"))
    assert [bool(read_platform(path).slurm) for path in paths] == [True, True, False]
    text = (CHECKOUT / "platforms/local.yaml").read_text().replace("#   gpus: 1\n", "")
    settings = [line[2:] for line in text.splitlines() if line.startswith("# ") and not line[2].isupper()]
    everything = read("\n".join(line for line in settings if ": " in line or line.endswith(":")))
    assert all(everything.model_dump(exclude={"description"}).values())


def test_a_blank_key_is_absent_unless_it_decides_where_cells_run():
    assert read("description: x\nenvironment:\n  # A: b") == read("description: x")
    for text, cause in [
        ("slurm:\n  # partition: a", "write `slurm: {}`"),
        ("remote:", "write `remote: true`"),
        ("remote: false\nslurm: {}", "a platform with `slurm` is remote"),
    ]:
        with pytest.raises(InputError, match=cause):
            read(text)


@needs_two_cpus
def test_one_core_against_all_in_one_grid_and_in_a_replay():
    last = allowed_cpus()[-1]
    platforms = ["local", write_platform("small", cpus=last, environment={"TILE": 4})]
    whole, small = measure(
        platforms=platforms, threads=None, cores=2, engines=[write_engine("mine", REPORTER)]
    )
    assert seen() == [[list(allowed_cpus()), None], [[last], "4"]]
    assert (whole.cell.threads, whole.settings.cpus, whole.settings.environment.get("TILE")) == (
        2,
        None,
        None,
    )
    assert (small.cell.threads, small.settings.cpus, small.settings.environment["TILE"]) == (1, (last,), "4")
    assert (small.machine.affinity, small.fingerprint) == (1, whole.fingerprint)

    Path("platforms/small.yaml").rename("elsewhere.yaml")
    said = benchbook("replay", small.id, "--budget", 1, status=4).stdout
    assert "put them in platforms/small.yaml" in said
    assert seen()[-1] == [[last], None] and stored()[-1].settings.cpus == (last,)


def test_a_replay_takes_variables_only_from_the_users_own_file():
    settings = make_settings().changed(environment=cells.recorded_environment({"LD_PRELOAD": "x.so"}))
    record = make_record(cell=make_cell(platform="fast"), settings=settings)
    assert place_of(record).variables == {} and place_of(record).environment != settings.environment
    write_platform("fast", environment={"LD_PRELOAD": "x.so"})
    assert place_of(record).variables == {"LD_PRELOAD": "x.so"}
    assert place_of(record).environment == settings.environment
    place = place_of(record.changed(settings=settings.changed(cpus=(60_000,))))
    assert place.cpus is None


def test_only_a_change_of_what_runs_measures_again():
    measure(platforms=[write_platform("mine")])
    assert not missing(platforms=[write_platform("mine", description="words", environment={})])
    assert missing(platforms=[write_platform("mine", environment={"TILE": 8})])
    assert missing(platforms=[write_platform("mine", cpus=0)])


@needs_two_cpus
def test_cpus_that_are_not_there_are_a_skip():
    platforms = [write_platform("far", cpus="60000-60001"), write_platform("small", cpus=allowed_cpus()[0])]
    far, small = measure(platforms=platforms, threads=[2])
    assert f"CPUs 60000-60001, but only {cpu_list(allowed_cpus())} may be used" in far.reason
    assert small.reason == "2 threads are asked for, but the platform's CPU set allows 1"
    assert not missing(platforms=platforms, threads=[2])


def test_each_platform_has_its_own_gpu(monkeypatch, capsys):
    gpus = {
        "1": CudaDevice("Second GPU", (9, 0), 13),
        "GPU-0a": "it sees no GPU",
    }
    monkeypatch.setattr(cells, "gpu_under", lambda variables: gpus[variables["CUDA_VISIBLE_DEVICES"]])
    monkeypatch.setattr(toolchain, "installed_cuda", lambda: 13)
    platforms = [write_platform("second", gpu=1), write_platform("gone", gpu="GPU-0a")]
    run = planned(platforms=platforms, engines=["numba", "numba-cuda"])
    tasks = [task for job in run.plan.jobs.values() for task in job.tasks]
    assert [(task.cell.platform, task.cell.engine.name, task.cell.gpu, task.obstacle) for task in tasks] == [
        ("second", "numba-cuda", "Second GPU", None),
        ("gone", "numba-cpu", None, None),
        ("gone", "numba-cuda", None, "it sees no GPU"),
    ]
    chosen = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": "1"}
    assert tasks[0].variables == chosen and chosen.items() <= tasks[0].settings.environment.items()
    said = capsys.readouterr().err
    assert "numba means numba-cpu on gone: it sees no GPU" in said and " here" not in said


def test_the_gpu_is_asked_for_under_the_platforms_variables():
    before = dict(os.environ)
    answer = probing.gpu_under({"CUDA_VISIBLE_DEVICES": ""})
    assert "NVIDIA driver" in answer and dict(os.environ) == before


def test_the_docs_way_without_a_shared_disk(tmp_path):
    *_, there, home = re.findall(r"```sh\n(.*?)```", (CHECKOUT / "docs/platforms.md").read_text(), re.DOTALL)
    (lab := tmp_path / "lab").mkdir()
    shutil.copy(write_grid(), lab)
    variables = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"}
    subprocess.run(["bash", "-ec", there], cwd=lab, env=variables | {"XDG_CONFIG_HOME": str(lab)}, check=True)
    shutil.copy(lab / "lab.zip", ".")
    measure()
    subprocess.run(["bash", "-ec", home], env=variables, check=True)
    assert sorted(load_results()["platform"]) == ["lab", "local"]
