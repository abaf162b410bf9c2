"""Times the default grid with empty caches, as a new user meets it. Several checkouts take turns.

    python benchmarks/first_run.py [CHECKOUT...] [--rounds 1]

Each checkout needs its own .venv, as `make .venv/installed` makes it. The default is this one.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def run_grid(checkout: Path, folder: Path) -> tuple[float, float]:
    """Returns the seconds until the store has a record, and until the command has ended."""
    command = [f"{checkout}/.venv/bin/snakemake", "--snakefile", f"{checkout}/Snakefile", "--cores", "4"]
    variables = os.environ | {"BENCHBOOK_CACHE": str(folder / "cache")}
    with tempfile.TemporaryFile("w+") as said:
        start = time.perf_counter()
        with subprocess.Popen(command, cwd=folder, env=variables, stdout=said, stderr=said) as process:
            while process.poll() is None and not any(folder.glob("results/records/*.json")):
                time.sleep(0.1)
            first_s = time.perf_counter() - start
        total_s = time.perf_counter() - start
        if process.returncode:
            said.seek(0)
            sys.exit(f"the run of {checkout} failed:\n{said.read()}")
    return first_s, total_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkouts", type=Path, nargs="*", default=[Path(__file__).parents[1]])
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()
    for _ in range(options.rounds):
        for checkout in options.checkouts:
            with tempfile.TemporaryDirectory() as folder:
                first_s, total_s = run_grid(checkout.resolve(), Path(folder))
                _, again_s = run_grid(checkout.resolve(), Path(folder))
            print(
                f"{checkout}: first row {first_s:.1f} s, all {total_s:.0f} s, again {again_s:.1f} s",
                flush=True,
            )


if __name__ == "__main__":
    main()
