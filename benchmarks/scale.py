"""Times the workflow itself: on large grids and stores, and for each job and repetition of a tiny operator.

    python -P benchmarks/scale.py [--cells 2500 10000] [--engines numpy numba-cpu]

The stores are made up: one measured record is copied to every cell of the grid, with jittered samples.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import chdir, contextmanager
from pathlib import Path
from statistics import median

from benchbook.workflow import SNAKEFILE
from benchbook.workflow.grid.run import Run
from benchbook.workflow.records.schema import Record, Repetition
from benchbook.workflow.records.store import Store, encode_record
from benchbook.workflow.report.terminal import print_table

RUN = ("run", "--configfile", "grid.json")
TINY = {"op": "gemm", "m": 8, "n": 9, "k": 10}
REPETITIONS, JOBS, ROUNDS = 6, 10, 3
# This Snakefile has as many jobs and wildcards as ours, and nothing else.
BARE = """
rule all:
    input: expand("out/local/gemm-{{number}}/batch-none/threads-2", number=range({jobs}))

rule measure:
    output: "out/{{platform}}/{{workload}}/batch-{{batch}}/threads-{{threads}}"
    shell: "touch {{output}}"
"""


def timed(*arguments: str, says: str = "", program: str = "benchbook") -> tuple[float, float]:
    """Runs a command, and returns its seconds and the peak resident MiB of its largest process."""
    command = [str(Path(sys.executable).with_name(program)), *arguments]
    with tempfile.TemporaryFile("w+") as said:
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=said) as process:
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
        said.seek(0)
        if says not in (text := said.read()) or status:
            sys.exit(f"{program} {' '.join(arguments)} did not do as expected:\n{text}")
    return seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


@contextmanager
def folder_with(**grid: object) -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("grid.json").write_text(json.dumps({"operators": [TINY], "engines": ["numpy"]} | grid))
        yield


def measured_record() -> Record:
    with folder_with():
        timed(*RUN)
        return Store().read(sys.exit)[0]


def fill_store(model: Record) -> None:
    def jittered(repetition: Repetition) -> Repetition:
        timing = repetition.timings["fw"]
        samples = tuple(each * random.uniform(0.99, 1.01) for each in timing.samples_s)
        return repetition.changed(timings={"fw": timing.changed(samples_s=samples)})

    store = Store()
    store.records.mkdir(parents=True)
    for job in Run([Path("grid.json")], {}, None).plan.jobs.values():
        for task in job.tasks:
            record = model.changed(cell=task.cell, repetitions=tuple(map(jittered, model.repetitions)))
            name, content = encode_record(record)
            store.path(name).write_bytes(content)


def sweep(cells: int) -> list[Mapping[str, object]]:
    """Returns operators that make each cell a job of its own, which is the hardest case for planning."""
    return [TINY | {"m": list(range(1, cells // 100 + 1)), "n": list(range(1, 101))}]


def dry_runs(cells: int) -> tuple[float, float]:
    """Returns the median seconds of `snakemake -n` on our Snakefile and on a bare one. They take turns."""
    ours = ("--snakefile", str(SNAKEFILE), "--configfile", "grid.json")
    with folder_with(operators=sweep(cells)):
        Path("bare.smk").write_text(BARE.format(jobs=cells))
        rounds = [
            (
                timed("-n", "--cores", "2", *ours, says=f"{cells} to measure", program="snakemake")[0],
                timed("-n", "--cores", "2", "--snakefile", "bare.smk", program="snakemake")[0],
            )
            for _ in range(ROUNDS)
        ]
    return median(each[0] for each in rounds), median(each[1] for each in rounds)


def seconds_per_job() -> float:
    """Measures a job's overhead, as many jobs of one repetition against one job of as many repetitions."""
    apart = {"operators": [TINY | {"m": list(range(1, JOBS + 1))}], "repetitions": 1}
    together = {"repetitions": JOBS}

    def seconds(grid: Mapping[str, object]) -> float:
        with folder_with(**grid):
            return timed(*RUN, "--strict")[0]

    seconds(apart)  # This puts the reference's answers in the cache.
    return median(seconds(apart) - seconds(together) for _ in range(ROUNDS)) / (JOBS - 1)


def commands(cells: int) -> dict[str, tuple[float, float]]:
    with folder_with(operators=sweep(cells)):
        figures = {"dry run, empty store": timed(*RUN, "--dry-run", says=f"{cells} to measure")}
        # Another process fills the store, because a child's peak memory starts from that of its parent.
        subprocess.run([sys.executable, "-P", __file__, "--fill"], check=True, stderr=subprocess.DEVNULL)
        figures["show, no index"] = timed("show", Store().names()[cells // 2][:8])
        for name, arguments in {"list": ("list",), "run, nothing to measure": RUN}.items():
            says = ", 0 to measure" if arguments == RUN else ""
            Path("results/.index").unlink(missing_ok=True)
            figures[f"{name}, no index"] = timed(*arguments, says=says)
            figures[name] = timed(*arguments, says=says)
        return figures


def seconds_per_repetition(engine: str) -> tuple[float, float]:
    """Times a whole run of one repetition, and what each further one adds with its warm-up and samples."""
    with folder_with(engines=[engine]):
        *_, one, many = (
            timed(*RUN, "--again", "--strict", "--", "--config", f"repetitions={count}")[0]
            for count in (1, 1, 1 + REPETITIONS)  # The first run may compile.
        )
    return one, (many - one) / REPETITIONS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cells", type=int, nargs="*", default=[2500, 10_000], help="rounded up to hundreds")
    parser.add_argument("--engines", nargs="*", default=["numpy", "numba-cpu"])
    parser.add_argument("--fill", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.fill:
        fill_store(measured_record())
        return
    if sizes := [100 * -(-cells // 100) for cells in options.cells]:
        columns = [commands(cells) for cells in sizes]
        heads = [f"{cells:,} cells" for cells in sizes]
        rows = [
            [name, *("{:.2f} s, {:.0f} MiB".format(*each[name]) for each in columns)] for name in columns[0]
        ]
        print_table(["command", *heads], rows, heads)
        ours, bare = dry_runs(max(sizes))
        print(f"snakemake -n: {ours:.1f} s, which is {ours / bare:.2f} times a bare Snakefile's {bare:.1f} s")
    if options.engines:
        print(f"a job adds {seconds_per_job():.2f} s to its workers' time")
    for engine in options.engines:
        one, each = seconds_per_repetition(engine)
        print(f"{engine}: {one:.2f} s for a run of one repetition, and {each:.2f} s for each further one")


if __name__ == "__main__":
    main()
