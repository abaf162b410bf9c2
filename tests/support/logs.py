"""Made-up files in other tools' formats, and the command line run within the test's own process."""

import io
import json
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import pytest
from benchbook.workflow.cli import main
from benchbook.workflow.exchange.importing import read_file
from benchbook.workflow.exchange.readers.reading import Hints
from running import CHECKOUT

SAMPLES = CHECKOUT.parent / "shared" / "samples"
needs_samples = pytest.mark.skipif(not SAMPLES.is_dir(), reason="needs ../shared/samples")

DARKNET = """\
Matrix Multiplication 20x50 * 50x100, TA=1, TB=0: 0.002000 s, 1.020000 GFLOPS
Matrix Multiplication 20x50 * 50x100, TA=1, TB=0: 0.002000 s, 1.020000 GFLOPS
Matrix Multiplication 8x9 * 9x7, TA=0, TB=0: 0.000000 s, inf GFLOPS
Matrix Multiplication 8x9 * 9x7, TA=0, TB=0: 3.1e-14 SSE
"""

LAYER = (
    "ConvolutionalLayer{ LayerDimensions{ inputPlanes=2 inputImageSize=10 numFilters=4 filterSize=3 "
    "outputImageSize=8 padZeros=0 biased=1 skip=0} LINEAR }"
)
DEEPCL = f"{LAYER}, forward: 12.5ms\n{LAYER}, backward: 40ms\n"

CONV = """\
Options:
  Input size: N = 2, C = 3, H = 10, W = 12
  Output size: N = 2, K = 5, OH = 8, OW = 10
  Filter size: K = 5, C = 3, R = 3, S = 3
  Number of iterations: 2
Calculating...(iter=0) 0.000400 sec
Calculating...(iter=1) 0.000464 sec
Result: VALID
Avg. throughput: 0.100000 GFLOPS
"""

JULIA = """\
julia> a = randn(Float32, 30, 2000); k = KnetArray(a);
julia> @benchmark sum(k, 1)
BenchmarkTools.Trial:
  memory estimate:  16 bytes
  --------------
  minimum time:     7.000 μs (0.00% GC)
  median time:      8.000 μs (0.00% GC)
  mean time:        9.500 μs (0.00% GC)
  maximum time:     1.250 ms (0.00% GC)
  --------------
  samples:          900
  evals/sample:     4
julia> @benchmark sort(x)
BenchmarkTools.Trial: 50 samples with 2 evaluations per sample.
 Range (min … max):  900.000 ns …   3.000 μs  ┊ GC (min … max): 0.00% … 0.00%
 Time  (median):       1.100 μs               ┊ GC (median):    0.00%
 Time  (mean ± σ):     1.200 μs ± 250.000 ns  ┊ GC (mean ± σ):  0.00% ± 0.00%
"""  # noqa: RUF001

CK_HEADS = (
    "All raw files,Type,DNN engine,Network,Batch size,Num batches,FWBW time (sec.),FW time (sec.),Chars"
)
CK_HEADS += ",Platform,CPU,GPGPU,OS,Fail?,User,Replay"


def ck_table(between=" |\n"):
    engine, place = "Some Caffe2 framework (blas, cpu)\n(v1)", ["Box", "Chip", "", "Linux"]
    timed = ["1) 0123456789abcdef", "cpu", engine, "caffe2-benchmark-mlp", "2", "7"]
    timed += ["0.250\n(0.300 ± 0.020)\n4 repetitions", "", "", *place, "No", "team", ""]
    failed = [
        "2) fedcba9876543210",
        "cpu",
        engine,
        "tinynet",
        "2",
        "7",
        "",
        "",
        "",
        *place,
        "Yes",
        "team",
        "",
    ]
    rows = (CK_HEADS.split(","), timed, failed)
    if between == "\t":
        return "".join("\t".join(row) + "\n" for row in rows)
    return "".join("| " + between.join(row) + between for row in rows)


def gbench(*entries, **context):
    runs = [
        {"name": "copy/8", "real_time": time, "time_unit": "us", "run_type": "iteration"} for time in (2, 4)
    ]
    context = {"date": "2024-03-01T12:00:00+01:00", "host_name": "secret-host", "num_cpus": 8} | context
    return json.dumps({"context": context, "benchmarks": list(entries) or runs}, indent=1) + "\n"


CSV = """\
platform,op,name,m,n,k,c,h,w,r,s,shape,axis,trans_b,time_ms
Büro,gemm,,1200,16,32,,,,,,,,true,0.058
Büro,conv,stem,,2,4,3,9,9,3,3,,,,1234.5
Büro,reduce,,,,,,,,,,10x20,0,,2
"""

TEXTS = {
    "darknet": DARKNET,
    "deepcl": DEEPCL,
    "conv": CONV,
    "julia": JULIA,
    "ck": ck_table(),
    "gbench": gbench(),
    "csv": CSV,
}


def write(content, name="log.txt"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path(name)


def read(content, **hints):
    return read_file(content if isinstance(content, Path) else write(content), Hints(**hints))


@dataclass
class Done:
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def invoke(*arguments, status=0):
    out, err = io.StringIO(), io.StringIO()
    with (
        patch.object(sys, "argv", ["benchbook", *map(str, arguments)]),
        redirect_stdout(out),
        redirect_stderr(err),
        pytest.raises(SystemExit) as stopped,
    ):
        main()
    assert status in (None, stopped.value.code), out.getvalue() + err.getvalue()
    return Done(out.getvalue(), err.getvalue())
