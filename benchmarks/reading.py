"""Measures how the time to read another tool's file grows with its size, for real results and for junk.

It also measures how long `benchbook import` takes to refuse a file with too many results, and its memory.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from benchbook.workflow.base.errors import InputError
from benchbook.workflow.exchange.importing import MAX_RESULTS, read_file
from benchbook.workflow.exchange.readers.reading import Hints

COUNTS = (2_000, 20_000)
_DARKNET = "Matrix Multiplication 64x{0} * {0}x363, TA=0, TB=0: 0.030000 s, 45.178497 GFLOPS\n"
_TRIAL = "BenchmarkTools.Trial:\n" + "".join(
    f"{name} time: 4.0 us\n" for name in ("minimum", "median", "mean", "maximum")
)
_STARTS = (
    'All raw files |\nMatrix Multiplication 1 ConvolutionalLayer{ Input size: N = Range (min "benchmarks": ['
)

TEXTS: dict[str, Callable[[int], str]] = {
    "CSV rows": lambda count: (
        "platform,op,m,n,k,time_ms\n" + "".join(f"A,gemm,{size + 1},8,8,0.5\n" for size in range(count))
    ),
    "darknet lines": lambda count: "".join(_DARKNET.format(size + 1) for size in range(count)),
    "BenchmarkTools trials": lambda count: _TRIAL * count,
    "Google benchmarks": lambda count: json.dumps(
        {"benchmarks": [{"name": f"b{at}", "real_time": 1, "time_unit": "ns"} for at in range(count)]}
    ),
    "Other lines around one Julia trial": lambda count: "make[1]: Entering directory\n" * 10 * count + _TRIAL,
    "One line of the formats' first words": lambda count: _STARTS + _STARTS.partition("\n")[2] * count,
    "One line of digits and spaces": lambda count: _STARTS + "9" * 200 * count + " " * 200 * count + "x",
}

_WITH_RESULTS = 4  # The first so many texts have as many results as they are asked for.
_IMPORT = """
import atexit, pathlib, re
from benchbook.workflow.cli import main
status = pathlib.Path("/proc/self/status")
atexit.register(lambda: print(re.findall(r"VmHWM:\\s*(\\d+)", status.read_text())[0]))
main()
"""


def seconds(text: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log")
        path.write_text(text)
        start = time.process_time()
        with suppress(InputError):
            read_file(path, Hints())
        return time.process_time() - start


def refusal(text: str) -> tuple[float, float]:
    """Returns the seconds and the peak MiB that the command takes to refuse the text. It needs Linux."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "log").write_text(text)
        command, start = [sys.executable, "-P", "-c", _IMPORT, "import", "log"], time.perf_counter()
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        assert f"limit of {MAX_RESULTS:,} results" in done.stderr, done.stderr
        return time.perf_counter() - start, int(done.stdout) / 1024


def main() -> None:
    seconds(_TRIAL)  # The first call builds pydantic's validators.
    print(f"| File | MB | CPU seconds | {COUNTS[1] // COUNTS[0]} times as much takes |\n|---|---|---|---|")
    for title, make in TEXTS.items():
        small, large = map(make, COUNTS)
        short, long = seconds(small), seconds(large)
        print(f"| {title} | {len(large) / 1e6:.1f} | {long:.2f} | {long / short:.1f} times as long |")
    print("\n| Refused file | Results | MB | Seconds | Peak MiB |\n|---|---|---|---|---|")
    for title, make in list(TEXTS.items())[:_WITH_RESULTS]:
        for count in (MAX_RESULTS + 1, 5 * MAX_RESULTS):
            took, peak = refusal(text := make(count))
            print(f"| {title} | {count:,} | {len(text) / 1e6:.1f} | {took:.1f} | {peak:.0f} |")


if __name__ == "__main__":
    main()
