"""Users' GPU engines, honest and not: on the real GPU where there is one, and otherwise on the stand-in."""

from textwrap import dedent

from running import TINY, write_engine
from with_gpu import has_gpu, measure_on_gpu, outcomes, python, use_any_gpu, use_stand_in

NUMBA = """
from numba import cuda

@cuda.jit
def product(a, b, c):
    i, j = cuda.threadIdx.x, cuda.threadIdx.y
    total = np.float32(0)
    for p in range(a.shape[1]):
        total += a[i, p] * b[p, j]
    c[i, j] = total

def multiply(a, b, stream=0):
    c = cuda.device_array((a.shape[0], b.shape[1]), np.float32)
    product[1, c.shape, stream](a, b, c)
    return c
"""
PREPARED = """
def prepare_gemm(a, b, stream):
    c, chosen = multiply(a, b), {}
    def run():
        product[1, c.shape, chosen](a, b, c)
        return c
    return run
"""
CUPY = '''
import cupy

CODE = """
extern "C" __global__ void product(const float *a, const float *b, float *c, int k, int down, int across) {
    int i = threadIdx.x, j = threadIdx.y;
    float total = 0;
    for (int p = 0; p < k; p++) total += a[i * k + p] * b[p * blockDim.y + j];
    c[i * down + j * across] = total;
}
extern "C" __global__ void copy(const float *a, float *b) { b[threadIdx.x] = a[threadIdx.x]; }
"""
PRODUCT, COPY = cupy.RawKernel(CODE, "product"), cupy.RawKernel(CODE, "copy")
OTHER = cupy.cuda.Stream(non_blocking=True)

def output(a, b):
    return cupy.empty((a.shape[0], b.shape[1]), cupy.float32)

def multiply(a, b, c):
    PRODUCT((1,), c.shape, (a, b, c, *(cupy.int32(n) for n in (a.shape[1], *(s // 4 for s in c.strides)))))
    return c

def copy(a, b):
    COPY((1,), (a.shape[0] * a.shape[1],), (a, b))
    return b
'''
# Half of its work is on another stream, reads none of the inputs, and fills a buffer for the other half.
HALF_ELSEWHERE = """
def prepare_gemm(a, b, stream):
    c, packed, staged = output(a, b), copy(b, cupy.empty(b.shape, "f")), cupy.empty(b.shape, "f")
    def run():
        with {stream}:
            copy(packed, staged)
        {wait}
        return multiply(a, staged, c)
    return run
"""


def measured(library, sources, **keys):
    engines = [write_engine(name, library + dedent(text), device="cuda") for name, text in sources.items()]
    return measure_on_gpu(engines=engines, **keys)


def ways(records):
    assert {each.status for each in records} == {"ok"}, outcomes(records)
    return [tuple(each.repetitions[0].algorithms[key] for key in ("arrays", "launch")) for each in records]


def warned(record, start):
    return next(each for each in map(str, record.warnings) if each.startswith(start))


def test_numba_is_captured_on_the_stream_that_it_takes_and_otherwise_launched_from_python(monkeypatch):
    use_any_gpu(monkeypatch)
    sources = {
        "plain": "gemm = multiply",
        "allocating": "def prepare_gemm(a, b, stream): return lambda: multiply(a, b, stream)",
        "prepared": PREPARED.format("stream"),
    }
    records = measured(NUMBA, sources, operators=[TINY | {"trans_a": True}])
    assert ways(records) == [("numba", "from Python"), ("numba", "from Python"), ("numba", "graph")]
    assert "allocates through numba" in warned(records[1], "launch included")
    assert "takes `stream`" in warned(records[0], "launch included")


def test_a_launch_on_another_stream_than_the_one_given_is_never_timed_as_a_graph(monkeypatch):
    use_any_gpu(monkeypatch)
    own, default = measured(NUMBA, {"own": PREPARED.format("cuda.stream()"), "default": PREPARED.format(0)})
    assert own.status == "failed" and "its graph is empty" in own.reason
    assert ways([default]) == [("numba", "from Python")]
    assert "STREAM_CAPTURE_IMPLICIT" in warned(default, "launch included")


def test_results_may_be_new_and_strided_and_the_stream_may_be_the_engines_own(monkeypatch):
    use_any_gpu(monkeypatch, "cupy")
    sources = {
        "transposed": "def gemm(a, b): return multiply(a, b, output(b.T, a.T).T)",
        "temporary": "def gemm(a, b): return multiply(a, copy(b, cupy.empty(b.shape, 'f')), output(a, b))",
        "own": """
            OTHER.use()
            def gemm(a, b):
                with OTHER:
                    return multiply(a, b, output(a, b))
            """,
    }
    assert ways(measured(CUPY, sources)) == [("cupy", "graph")] * 3


def test_honest_work_that_no_graph_can_hold_is_timed_whole_from_python(monkeypatch):
    use_any_gpu(monkeypatch, "cupy")
    sources = {
        "elsewhere": """
            def gemm(a, b):
                with OTHER:
                    return multiply(a, b, output(a, b))
            """,
        "waiting": """
            def gemm(a, b):
                c = multiply(a, b, output(a, b))
                cupy.cuda.get_current_stream().synchronize()
                return c
            """,
        "half": HALF_ELSEWHERE.format(stream="OTHER", wait="OTHER.synchronize()"),
        "unnamed": HALF_ELSEWHERE.format(stream="cupy.cuda.Stream(null=True)", wait=""),
    }
    records = measured(CUPY, sources)
    assert ways(records) == [("cupy", "from Python")] * 4
    causes = ["its graph is empty", "capturing it gave", "capturing it gave", "capturing it gave"]
    for record, cause in zip(records, causes, strict=True):
        assert cause in warned(record, "launch included")
    if not has_gpu():  # each kernel takes 0.1 s there
        assert [round(each.values("fw")[0], 1) for each in records] == [0.1, 0.1, 0.2, 0.2]


def test_a_graph_that_holds_less_than_the_work_has_no_time(monkeypatch):
    use_any_gpu(monkeypatch, "cupy")
    sources = {
        "half": """
            def prepare_gemm(a, b, stream):
                c, spare = output(a, b), cupy.empty(b.shape, "f")
                def run():
                    copy(b, spare)
                    with OTHER:
                        return multiply(a, b, c)
                return run
            """,
        "relaxed": """
            from cuda.bindings import driver
            def prepare_gemm(a, b, stream):
                c, staged = output(a, b), cupy.empty(b.shape, "f")
                def run():
                    with OTHER:
                        copy(b, staged)
                    _, mode = driver.cuThreadExchangeStreamCaptureMode(driver.CUstreamCaptureMode(2))
                    OTHER.synchronize()
                    driver.cuThreadExchangeStreamCaptureMode(mode)
                    return multiply(a, staged, c)
                return run
            """,
        "remembers": """
            kept = {}
            def gemm(a, b):
                if not kept:
                    kept["c"] = multiply(a, b, output(a, b))
                return copy(kept["c"], output(a, b))
            """,
        "stale": """
            kept = {}
            def prepare_gemm(a, b):
                if not kept:
                    kept["b"] = copy(b, cupy.empty(b.shape, "f"))
                return lambda: multiply(a, kept["b"], output(a, b))
            """,
        "host": "def gemm(a, b): return np.zeros((8, 9), 'f')",
    }
    records = measured(CUPY, sources)
    causes = ["part of its work is not on the stream"] * 2 + ["on a timed call", "far larger than usual"]
    causes += ["arrays on the GPU"]
    for record, cause in zip(records, causes, strict=True):
        assert record.status == "failed" and cause in record.reason, outcomes([record])


def test_every_call_of_a_long_graph_must_do_work(monkeypatch):
    use_stand_in(monkeypatch, kernel_s=1e-3)
    source = """
        from cuda.bindings import driver
        seen = set()
        def prepare_gemm(a, b):
            c = output(a, b)
            def run():
                _, capturing, number, *_ = driver.cuStreamGetCaptureInfo(cupy.cuda.get_current_stream().ptr)
                if not (capturing and int(number) in seen):
                    multiply(a, b, c)
                seen.add(int(number))
                return c
            return run
        """
    idle, honest = measured(
        CUPY, {"idle": source, "honest": "def gemm(a, b): return multiply(a, b, output(a, b))"}
    )
    assert idle.status == "failed" and "call 2 of a graph of 3 put no work" in idle.reason
    timing = honest.repetitions[0].timings["fw"]
    assert timing.calls_per_sample == 3 and 1e-3 < timing.value < 1.3e-3


def test_pytorch_may_return_views_and_tensors_that_need_gradients(monkeypatch):
    use_any_gpu(monkeypatch, "torch")
    source = """
        import torch
        def conv2d(x, w):
            y = torch.conv2d(x, torch.nn.Parameter(w))
            return torch.stack([y, y], -1)[..., 1]
        def conv2d_backward(x, w, dy):
            dx = torch.nn.grad.conv2d_input(x.shape, w, dy)
            return dx, torch.nn.grad.conv2d_weight(x, w.shape, dy), dy.sum((0, 2, 3))
        """
    conv = {"op": "conv", "n": 2, "c": 16, "h": 6, "w": 5, "k": 16, "r": 3, "s": 2, "bias": False}
    records = measured("", {"mine": source}, operators=[conv | {"passes": ["fw", "bw", "fwbw"]}])
    assert ways(records) == [("torch", "graph")]


def test_a_kernel_that_names_no_stream_stays_in_order_with_pytorchs_work(monkeypatch):
    use_any_gpu(monkeypatch, "torch", "cupy")
    source = """
        import torch
        BENCHBOOK_ARRAYS = "torch"
        def gemm(a, b):
            doubled, c = a + a, a.new_empty((a.shape[0], b.shape[1]))
            multiply(*map(cupy.asarray, (doubled, b, c)))  # on the default stream, as <<<grid, block>>> is
            return c / 2
        """
    assert ways(measured(CUPY, {"extension": source})) == [("torch", "from Python")]


def test_cupy_is_captured_without_nvidias_bindings(monkeypatch):
    use_any_gpu(monkeypatch, "cupy")
    source = """
        import cupy
        sys.modules["cuda.bindings"] = None
        from benchbook.kernels.cuda import driver
        from benchbook.workflow.engines.gpu_libraries import Cupy
        gpu, library, counts = driver.current(), Cupy(), []
        def work():
            counts.extend([cupy.empty((9,), "f").shape, driver.captured_so_far(library.handle)])
        library.capture(work)
        answer([*counts, driver.blocking_stream() > 2])
        """
    assert python(source) == [[9], 0, True]


def test_an_engine_that_needs_numbas_arrays_gets_them_whatever_it_imports(monkeypatch):
    use_any_gpu(monkeypatch, "cupy")
    gemm = """
        def gemm(a, b):
            assert {check}
            a, b = cupy.asarray(a), cupy.asarray(b)
            return multiply(a, b, output(a, b))
        """
    sources = {
        "tried": gemm.format(check="a.is_c_contiguous()"),
        "named": "BENCHBOOK_ARRAYS = 'numba'\n" + dedent(gemm.format(check=True)),
        "misnamed": "BENCHBOOK_ARRAYS = 'jax'\n" + dedent(gemm.format(check=True)),
    }
    *records, misnamed = measured(CUPY, sources)
    assert ways(records) == [("numba", "from Python")] * 2
    assert "BENCHBOOK_ARRAYS must be one of numba, torch, cupy, not 'jax'" in misnamed.reason


def test_an_engine_that_calls_our_kernels_gets_those_of_its_snapshot(monkeypatch):
    use_any_gpu(monkeypatch)
    source = """
        from benchbook.kernels import cuda
        assert "code-" in sys.modules[cuda.gemm.__module__].__file__
        def gemm(a, b):
            return cuda.gemm(a, b)
        """
    assert ways(measured("", {"ours": source})) == [("numba", "from Python")]
