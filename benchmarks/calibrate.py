"""How often verdicts are wrong on this machine: calibrate.py [CASE...]

Each trial is a real `benchbook replay` with its default budget. The engine multiplies in 25 equal blocks of
rows, about 1 ms in all, and a slowdown is planted as blocks that it multiplies a second time.
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import chdir, contextmanager, nullcontext
from dataclasses import dataclass
from multiprocessing import Process
from pathlib import Path
from statistics import median
from typing import Any

from benchbook.workflow.base.errors import InputError, exits_cleanly, notify
from benchbook.workflow.report.terminal import print_table

GRID = "operators: [{op: gemm, m: 800, n: 256, k: 256}]\nengines: [blocks.py]\n"
ENGINE = """
import numpy as np

def prepare_gemm(a, b):
    c = np.empty((len(a), b.shape[1]), np.float32)
    blocks = list(zip(np.split(a, 25), np.split(c, 25)))
    blocks += blocks[:{extra}]

    def gemm():
        for rows, out in blocks:
            np.matmul(rows, b, out)
        return c

    return gemm
"""
VERDICTS = ("same", "slower", "faster", "inconclusive", "failed")


@dataclass(frozen=True)
class Case:
    extra_blocks: int
    trials: int
    threshold: str = "5%"
    is_loaded: bool = False


CASES = {
    "unchanged": Case(0, 20),
    "8%": Case(2, 20),
    "unchanged-loaded": Case(0, 10, is_loaded=True),
    "8%-loaded": Case(2, 10, is_loaded=True),
    "4%": Case(1, 20, threshold="2%"),
}


def benchbook(*arguments: str) -> Any:
    command = [str(Path(sys.executable).with_name("benchbook")), *arguments, "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if not done.stdout:
        sys.exit(done.stderr)
    return json.loads(done.stdout)


def load_in_bursts() -> None:
    """Keeps one core busy for half of the time, in bursts of 20 to 500 ms."""
    while True:
        end = time.monotonic() + random.uniform(0.02, 0.5)
        while time.monotonic() < end:
            pass
        time.sleep(random.uniform(0.02, 0.5))


@contextmanager
def loaded() -> Iterator[None]:
    process = Process(target=load_in_bursts, daemon=True)
    process.start()
    yield
    process.kill()


def trials(name: str, record_id: str) -> list[object]:
    case, cells, seconds = CASES[name], [], []
    Path("blocks.py").write_text(ENGINE.format(extra=case.extra_blocks))
    with loaded() if case.is_loaded else nullcontext():
        for _ in range(case.trials):
            start = time.monotonic()
            (cell,) = benchbook("replay", record_id, "--threshold", case.threshold)["cells"]
            seconds.append(time.monotonic() - start)
            cells.append(cell)
            notify(f"{name}: {cell['verdict']}, {cell['ratio']} in {cell['interval']}, {seconds[-1]:.0f} s")
    found, ratios = Counter(cell["verdict"] for cell in cells), [cell["ratio"] or 0 for cell in cells]
    spread = f"{min(ratios):.3f} to {max(ratios):.3f}"
    counts = [found[each] for each in VERDICTS]
    return [name, case.threshold, *counts, spread, f"{median(seconds):.0f} s", f"{max(seconds):.0f} s"]


def main() -> None:
    names = sys.argv[1:] or list(CASES)
    if unknown := [name for name in names if name not in CASES]:
        raise InputError(f"there is no case {unknown[0]}; choose from {', '.join(CASES)}")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("grid.yaml").write_text(GRID)
        Path("blocks.py").write_text(ENGINE.format(extra=0))
        (row,) = benchbook("run", "--configfile", "grid.yaml")
        rows = [trials(name, row["id"]) for name in names]
    heads = ["case", "threshold", *VERDICTS, "ratios", "median trial", "longest"]
    print_table(heads, rows, heads[1:])
    print(f"{row['cpu']}, {row['threads']} threads: a call takes {row['fw_mean_s'] * 1e3:.2f} ms")


if __name__ == "__main__":
    with exits_cleanly():
        main()
