"""How often `bisect` and `compare` are right on this machine: daily_loop.py [CASE...] [--trials N]

Each trial runs the real commands with their defaults, in a new folder. The engine multiplies in 10 equal
blocks of rows, and a slowdown of 10% is planted as one block that it multiplies a second time.
"""

import argparse
import random
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path
from statistics import median

from benchbook.workflow.base.errors import notify
from benchbook.workflow.report.terminal import print_table
from calibrate import benchbook

COMMITS = 30
ROWS = range(400, 1600, 100)  # The comparison has a cell for each.
ENGINE = """# Edit number {edit}.
import {module} as np

def prepare_gemm(a, b):
    c = np.empty((len(a), b.shape[1]), np.float32)
    blocks = list(zip(np.split(a, 10), np.split(c, 10)))
    blocks += blocks[: len(a) in {slow_rows}]

    def gemm():
        for rows, out in blocks:
            np.matmul(rows, b, out)
        return c

    return gemm
"""

Result = tuple[bool, float, str]  # whether the answer was right, the seconds that it took, and its details


def write(rows: list[int], slow_rows: list[int], edit: int = 0, module: str = "numpy") -> None:
    Path("grid.yaml").write_text(
        f"operators: [{{op: gemm, m: {rows}, n: 256, k: 256}}]\nengines: [blocks.py]\n"
    )
    Path("blocks.py").write_text(ENGINE.format(edit=edit, module=module, slow_rows=slow_rows))


def git(*arguments: str) -> str:
    author = "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"
    return subprocess.check_output(["git", *author, *arguments], text=True).strip()


def bisection(chance: random.Random, has_slowdown: bool) -> Result:
    """The commit that does not import is the middle one, which every bisection tries first.

    The slow commit is any other but the next, which nothing could tell from the broken one.
    """
    broken = COMMITS // 2 - 1
    slow = chance.choice([at for at in range(1, COMMITS) if at not in (broken, broken + 1)])
    git("init", "--quiet")
    commits = []
    for at in range(COMMITS):
        write([800], [800] * (has_slowdown and at >= slow), at, "nunpy" if at == broken else "numpy")
        git("add", "grid.yaml", "blocks.py")
        git("commit", "--quiet", "--message", f"Edit {at}")
        commits.append(git("rev-parse", "HEAD"))
    (row,) = benchbook("run", "--configfile", "grid.yaml")
    start = time.monotonic()
    answer = benchbook("bisect", row["id"], "--good", commits[0], "--bad", commits[-1])
    seconds, named = time.monotonic() - start, answer["first_bad"] and commits.index(answer["first_bad"])
    is_right = named == slow if has_slowdown else answer["outcome"] == "none"
    skipped = sum(bool(step["reason"]) for step in answer["steps"])
    steps = f"{len(answer['steps'])} steps, {skipped} skipped"
    return is_right, seconds, f"{answer['outcome']} {named}, ratio {answer['ratio']:.3f}, {steps}"


def comparison(chance: random.Random) -> Result:
    slow_rows = chance.sample(ROWS, 2)
    for tag, planted in (("before", []), ("after", slow_rows)):
        write(list(ROWS), planted)
        benchbook("run", "--configfile", "grid.yaml", "--tag", tag)
    start = time.monotonic()
    answer = benchbook("compare", "before", "after")
    seconds = time.monotonic() - start
    wanted = [("slower" if rows in slow_rows else "same") for rows in ROWS]
    cells = ", ".join(f"{each['verdict']} {each['ratio']:.3f}" for each in answer["cells"])
    reasons = [each["reason"] for each in answer["cells"] if each["reason"]]
    return [each["verdict"] for each in answer["cells"]] == wanted, seconds, "; ".join([cells, *reasons])


CASES: dict[str, tuple[Callable[[random.Random], Result], int]] = {
    "bisect": (lambda chance: bisection(chance, has_slowdown=True), 10),
    "bisect-unchanged": (lambda chance: bisection(chance, has_slowdown=False), 10),
    "compare": (comparison, 2),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--trials", type=int)
    options, rows = parser.parse_args(), []
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"there is no case {unknown.pop()}")
    for name in options.cases or CASES:
        (trial, count), results = CASES[name], []
        for seed in range(options.trials or count):
            with tempfile.TemporaryDirectory() as folder, chdir(folder):
                results.append(result := trial(random.Random(seed)))
            notify(f"{name}: {'right' if result[0] else 'WRONG'} after {result[1]:.0f} s: {result[2]}")
        rights, seconds, _ = zip(*results, strict=True)
        rows.append([name, len(results), sum(rights), f"{median(seconds):.0f} s", f"{max(seconds):.0f} s"])
    heads = ["case", "trials", "right", "median", "longest"]
    print_table(heads, rows, heads[1:])


if __name__ == "__main__":
    main()
