"""Runs KernelBench's problems, unchanged but for their sizes, and counts the rows of each kind.

    git clone https://github.com/ScalingIntelligence/KernelBench
    python benchmarks/kernelbench.py KernelBench/KernelBench/level[12]/*.py --into kb

With --planted, each problem gets two engines of its own: a `ModelNew` that is right, and one with a fault.
"""

import argparse
import ast
import json
import re
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from itertools import cycle
from pathlib import Path
from typing import Any

import pandas as pd

_MOST = {
    "batch": 4,
    "groups|heads": 4,
    "channels|^features$": 16,
    "depth|^D$": 12,
    "height|width|^[HW]$": 16,
    "^(dim[123]|[ijl])$": 32,
    "": 128,
}
# These problems need two sizes to fit together that their files state apart.
_COUPLED = {
    "100_HingeLoss": {"batch_size": 128},
    "80_conv_standard_2D_square_input_asymmetric_kernel___dilated____padded__": {"width": 32},
    "3_ConvTranspose3d_Sum_LayerNorm_AvgPool_GELU": {"out_channels": 32},
    "34_ConvTranspose3d_LayerNorm_GELU_Scaling": {"out_channels": 32},
}
_FAULTS = {
    "is 0.1% too large": "y = y * 1.001 if y.is_floating_point() else y + 1",
    "leaves out the last element": "y = y.contiguous().clone(); y.view(-1)[-1] = 0 if y.view(-1)[-1] else 1",
    "rounds to float16": "y = y.half().float() if y.is_floating_point() else y.flip(0)",
    "returns its first answer ever after": "y = self.__dict__.setdefault('first', y).clone()",
}
_WRONG = """

class ModelNew(Right):
    def forward(self, *arguments):
        y = super().forward(*arguments)
        {fault}
        return y
"""


def reduced_sizes(path: Path) -> dict[str, Any]:
    """Caps the file's constants. Those that it derives from others are left to follow."""
    constants: dict[str, Any] = {}
    for statement in ast.parse(path.read_bytes()).body:
        if isinstance(statement, ast.Assign):
            with suppress(NameError):
                exec(ast.unparse(statement), {"__builtins__": {}}, found := dict[str, Any]())
                constants |= found

    def capped(key: str, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(capped(key, each) for each in value)
        most = next(size for words, size in _MOST.items() if re.search(words, key))
        return min(value, most) if type(value) is int else value

    sizes = {key: capped(key, value) for key, value in constants.items() if capped(key, value) != value}
    return sizes | _COUPLED.get(path.stem, {})


def run(folder: Path, problems: list[Path], engines: list[Any], dtypes: list[str]) -> pd.DataFrame:
    names = [f"{path.parent.name}-{path.stem}" for path in problems]
    entries = [
        {"file": str(path), "name": name, **reduced_sizes(path)}
        for name, path in zip(names, problems, strict=True)
    ]
    grid = {"workloads": entries, "engines": engines, "dtypes": dtypes, "repetitions": 1, "threads": 1}
    (folder / "grid.yaml").write_text(json.dumps(grid, indent=1))
    command = [str(Path(sys.executable).with_name("benchbook")), "run", "--configfile", "grid.yaml"]
    with (folder / "run.log").open("a") as log:
        status = subprocess.run(command, cwd=folder, stdout=log, stderr=log).returncode
    if status > 1:
        sys.exit(f"the run ended with status {status}; see {folder / 'run.log'}")
    return pd.read_csv(folder / "results/summary.csv")


def planted(folder: Path, problem: Path, fault: str) -> list[dict[str, str]]:
    text = problem.read_text()
    (folder / "right.py").write_text(re.sub(r"\bModel\b", "ModelNew", text))
    (folder / "wrong.py").write_text(
        re.sub(r"\bModel\b", "Right", text) + _WRONG.format(fault=_FAULTS[fault])
    )
    return [{"file": "right.py"}, {"file": "wrong.py"}]


def report(table: pd.DataFrame) -> None:
    for (engine, dtype), rows in table.groupby(["engine", "dtype"]):
        is_weak = rows["warnings"].astype(str).str.contains("weak check")
        kinds = Counter(rows["status"].where(~rows["checked"], "checked"))
        print(f"{engine}, {dtype}: {dict(kinds)}, of which {is_weak.sum()} are marked as a weak check")
        for row in rows[~rows["checked"] | is_weak].itertuples():
            print(f"  {row.workload!s}: {row.status!s}: {row.warnings if row.checked else row.reason!s}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", type=Path, nargs="+")
    parser.add_argument("--into", type=Path, required=True, help="a folder for the grids and their results")
    parser.add_argument("--engines", nargs="+", default=["torch-cpu"])
    parser.add_argument("--dtypes", nargs="+", default=["float32"])
    parser.add_argument("--planted", action="store_true")
    given = parser.parse_args()
    given.into.mkdir(parents=True, exist_ok=True)
    problems = [path.resolve() for path in given.problems]
    if given.planted:
        engines = (planted(given.into, path, fault) for path, fault in zip(problems, cycle(_FAULTS)))
        tables = [
            run(given.into, [path], each, given.dtypes) for path, each in zip(problems, engines, strict=True)
        ]
        report(pd.concat(tables, ignore_index=True))
    else:
        report(run(given.into, problems, given.engines, given.dtypes))


if __name__ == "__main__":
    main()
