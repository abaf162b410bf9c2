"""A Julia trial gets a shape only when the log proves it, and never shares a workload with another size."""

import pytest
from benchbook.kernels.problems import Reduce
from logs import read

TRIAL = """\
BenchmarkTools.Trial: 500 samples with 1 evaluation.
 Range (min … max):  40.000 μs … 120.000 μs  ┊ GC (min … max): 0.00% … 0.00%
 Time  (median):     44.000 μs               ┊ GC (median):    0.00%
 Time  (mean ± σ):   48.000 μs ±   4.000 μs  ┊ GC (mean ± σ):  0.00% ± 0.00%

 Memory estimate: 496 bytes, allocs estimate: 1.
"""  # noqa: RUF001
SMALL, LARGE = "a = rand(Float32, 10, 20);", "a = rand(Float32, 300, 400);"
SUM = "@benchmark sum($a, dims=1)"


def prompted(*inputs):
    """Types each input at a prompt. A trial stands for itself."""
    return "".join(
        each if each == TRIAL else "julia> " + each.replace("\n", "\n       ") + "\n" for each in inputs
    )


def unprompted(*inputs):
    return "\n".join(inputs)


def workloads(text):
    reading = read(text)
    assert not reading.unreadable
    return [each.cell.workload for each in reading.records]


styles = pytest.mark.parametrize("style", [prompted, unprompted])


@styles
@pytest.mark.parametrize(
    "code",
    [
        "a = a'",
        "a = load()",
        "a += b",
        "a, b = b, a",
        "(b, a) = pair",
        "(; a) = settings",
        "b = a = load()",
        "b = (a = load())",
        "f((a = load()))",
        "ready && (a = load())",
        "global a = load()",
        "const a = load()",
        "a::Matrix = load()",
        "a =\nload()",
        "a = rand(Float32, 10, 20) *\nb",
        "a = rand(Float32, 10, 20)'",
        "a = rand(Float32, 10,\nlength(b))",
        "a = rand(Float32, 10, 20)" + " " * 2000 + "* b",
        "b = [" + "1, " * 2000 + "]; a = load()",
        's = "#"; a = load()',
        "c = '\"'; a = load()",
        "#= a remark =# a = load()",
        "if false\n" + LARGE + "\nend",
        "for n in 1:3\nglobal a = rand(Float32, n, n)\nend",
        "try; " + LARGE + " catch; end",
        "@time " + LARGE,
        '@load "saved.jld2"',
        "@unpack a = settings",
        'include("other.jl")',
        "eval(code)",
        "exit()",
        "function reset()\nglobal a = load()\nend; reset()",
        "inner() = (global a = load()); outer() = inner(); outer()",
        "reset = () -> (global a = load()); reset()",
        "macro reset()\nesc(:(a = load()))\nend; @reset",
        "sum(x; dims) = 0",
        "function Base.sum(x::Matrix; dims)\n0\nend",
        "sum = prod",
        "using Other: sum",
        "using CUDA: rand; " + SMALL,
        "rand(T, m, n) = 0; " + SMALL,
    ],
    ids=lambda code: code[:40],
)
def test_code_that_is_not_followed_leaves_no_shape(code, style):
    first, second = read(style(SMALL, SUM, TRIAL, code, SUM, TRIAL)).records
    assert (first.cell.problem, second.cell.problem.op) == (Reduce((20, 10), 1), "other")


@styles
@pytest.mark.parametrize(
    "code",
    [
        "b = f(a, dims=1)",
        "a == b",
        "a .= 0",
        "a[1, 1] = 0",
        "fill!(a, 0)",
        "@time f(a)",
        "a′ = rand(Float32, 3, 4)",  # noqa: RUF001
        "äa = rand(Float32, 3, 4)",
        "# " + LARGE,
        f"#= #= nested =#\n{LARGE}\n=#",
        f's = "; {LARGE}"',
        f's = """\n{LARGE}\n"""',
        f"function f(b)\n{LARGE}\n[x for x in a if x > a[end]]\nend",
        "f(a) = (a = a')",
        "using Statistics: mean",
        "import Pkg",
    ],
)
def test_code_that_cannot_change_a_shape_keeps_it(code, style):
    assert workloads(style(SMALL, code, SUM, TRIAL)) == ["sum-20x10-axis1"]


@pytest.mark.parametrize(
    "between",
    [
        f"julia> {LARGE}\nERROR: OutOfMemoryError()\n",
        "   _       _ _(_)_     |  Documentation: https://docs.julialang.org\n",
        "me@box:~/work$ julia --threads 4\n",
        "[...]\n",
        "# ...\n",
        "julia> ...\n",
        "[...snip...]\n",
        "[... 200 lines omitted ...]\n",
        "(200 lines omitted)\n",
        ". . .\n",
        "And with a 3000x4000 array:\n",
        "# same with a of size 3000 by 4000\n",
        "julia> size(a)\n(3000, 4000)\n",
        "julia> @show size(a);\nsize(a) = (3000, 4000)\n",
        "julia> a\n10×20 Matrix{Float64}:\n",
        "julia> sum(a, dims=1)\n1×4000 Matrix{Float32}:\n",
        "Then I set a = ones(5, 5), and got:\n",
        f"# julia> {LARGE}\n",
        f'"""\njulia> {LARGE}\n"""\n',
    ],
)
def test_an_error_a_restart_a_gap_or_another_size_leaves_no_shape(between):
    assert workloads(prompted(SMALL) + between + prompted(SUM, TRIAL)) == ["sum($a, dims=1)"]


@pytest.mark.parametrize(
    "between",
    [
        "That is a 10x20 array, and it is 2x faster.\n",
        f"# 300x400 comes later\njulia> {LARGE.replace('a =', 'b =')}\n",
        f"# in tiles of 2x2\njulia> {SMALL}\n",
        "julia> size(a)\n(10, 20)\n",
        "julia> sum(a, dims=2)\n10×1 Matrix{Float32}:\n",
        "julia> f(a)\n3×3 Matrix{Float32}:\n",
        "julia> function f(x)\n# ...\nend\n",
        "julia> @code_warntype f(a)\nMethodInstance for f(::Matrix{Float32})\n  from f(a) @ Main REPL[1]:1\n"
        "Arguments\n  #self#::Core.Const(f)\n  a::Matrix{Float32}\nBody::Float32\n"
        "1 ─      (a = Main.g(a))\n│   %2 = Main.sum(a)::Float32\n└──      return %2\n",
    ],
)
def test_words_and_answers_that_agree_keep_the_shape(between):
    assert workloads(prompted(SMALL) + between + prompted(SUM, TRIAL)) == ["sum-20x10-axis1"]


@pytest.mark.parametrize(("size", "name"), [(20, "sum-20x10-axis1"), (4000, "unnamed timing 1")])
def test_the_value_that_btime_returns_checks_the_shape(size, name):
    printed = f"  4.000 μs (1 allocation: 1 KiB)\n1×{size} Matrix{{Float32}}:\n"
    assert workloads(prompted(SMALL, "@btime sum($a, dims=1)") + printed) == [name]


@styles
@pytest.mark.parametrize(
    "code",
    [
        "const a = rand(Float32, 32, 400)",
        "global a = rand(Float32, 32, 400)",
        "const N = 32; a = rand(Float32, N, 400)",
        "m, n = 32, 400; a = rand(Float32, m, n)",
        "m = 400; m, n = 32, 1*m; a = rand(Float32, m, n)",
        "b, a = rand(3, 4), rand(Float32, 32, 400)",
        "T = Float32; a = rand(T, 32, 400)",
        "a = Array{Float32}(undef, 32, 400)",
        "T = Float32; a = Matrix{T}(undef, 32, 400)",
        "a = Array(CUDA.rand(32, 400))",
        "n = 4; a = rand(Float32, 2n^2, 100n)",
        "a = rand(Float32, 1<<5, 1 << 2*100)",
    ],
)
def test_each_way_to_make_an_array(code, style):
    (record,) = read(style(code, SUM, TRIAL)).records
    assert (record.cell.workload, record.cell.engine.device) == ("sum-400x32-axis1", None)


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (f"{SUM} evals=1", "sum-20x10-axis1"),
        (f"{SUM} samples=10 seconds = 0.5", "sum-20x10-axis1"),
        ("@benchmark sum($(a), dims=1)", "sum-20x10-axis1"),
        ("@benchmark(sum($a, dims=1), evals=1)", "sum-20x10-axis1"),
        ("@benchmark Statistics.mean($a, dims=1)", "mean-20x10-axis1"),
        ("@benchmark Other.mean($a, dims=1)", "Other.mean($a, dims=1), a: float32 10x20"),
        ("@benchmark sum(a, dims=1) setup=(a=f()) evals=1", "sum(a, dims=1) setup=(a=f()) evals=1"),
    ],
)
def test_each_way_to_write_a_reduction(call, name):
    assert workloads(prompted(SMALL, call, TRIAL)) == [name]


@styles
def test_a_function_with_other_numbers_in_it_may_have_other_sizes(style):
    bodies = ["x*rand(20, 10)", "x*rand(20, 10000)", "@fastmath 1*x*rand(20, 10)"]
    log = style(SMALL, *(each for body in bodies for each in (f"f(x) = {body}", "@benchmark f($a)", TRIAL)))
    assert workloads(log) == ["f($a), a: float32 10x20" + case for case in ("", ", case 2", "")]


@pytest.mark.parametrize(
    "prose", ["Here's what I get for it (if that helps:", "for the small one:", 'So, 5" of it.', "[ Info: x"]
)
def test_prose_opens_no_block_or_string(prose):
    assert workloads(unprompted(prose, SMALL, SUM, TRIAL)) == ["sum-20x10-axis1"]


@styles
@pytest.mark.parametrize(
    "code",
    ["push!(a, 1)", "resize!(a, 9)", "grow!(a)", "b = a; pop!(b)", "more(x) = append!(x, x); more(a)"],
)
def test_a_vector_may_change_its_size_in_place(code, style):
    log = style("a = rand(Float32, 50)", SUM, TRIAL, code, SUM, TRIAL, code, SUM, TRIAL)
    assert workloads(log) == ["sum-50-axis0", "sum($a, dims=1)", "sum($a, dims=1), case 2"]


@styles
def test_a_local_array_is_not_the_global_one(style):
    in_let = f"let a = rand(Float32, 300, 400)\n{SUM}\nend"
    in_setup = "@benchmark sum(a, dims=1) setup=(a = load())"
    assert workloads(style(SMALL, in_setup, TRIAL, in_let, TRIAL, in_let.replace("300", "5"), TRIAL)) == [
        "sum(a, dims=1) setup=(a = load())",
        "sum($a, dims=1)",
        "sum($a, dims=1), case 2",
    ]


@styles
def test_a_begin_block_has_no_scope_of_its_own(style):
    assert workloads(style(SMALL, f"begin\n{LARGE}\n{SUM}\nend", TRIAL)) == ["sum-400x300-axis1"]


@styles
@pytest.mark.parametrize(
    ("first", "second", "timed"),
    [
        ("x = load(1)", "x = load(2)", "f($x)"),
        ("x = load()", "x = load()", "f($x)"),
        ("x = load()", "x.weights = rand(9)", "f($x)"),
        ("n = 1", "n = 2", "f(2n)"),
        ("f() = sum(x); x = rand(3)", "x = rand(4)", "f()"),
        ("f() = sum(rand(3))", "f() = sum(rand(4))", "f()"),
        ('include("small.jl")', 'include("large.jl")', "f()"),
        ('include("model.jl"); N = 10', "N = 10000", "f(1)"),
        ("N = 10", "N = 10000", "f()"),
        ('f = "a.bin"', 'f = "b.bin"', 'read("$f")'),
        ('g(n) = read("$f", n); f = "a.bin"', 'f = "b.bin"', "g(1)"),
        ("rand(3);", "rand(4);", "f(ans)"),
        ("# 100 rows", "# with 900 rows", "f(x)"),
    ],
)
def test_data_that_may_differ_gets_a_workload_of_its_own(first, second, timed, style):
    call = f"@benchmark {timed}"
    assert workloads(style(first, call, TRIAL, second, call, TRIAL)) == [timed, f"{timed}, case 2"]


@styles
def test_trials_on_the_same_data_share_a_workload(style):
    call = "@benchmark f($x, $a)"
    log = style("x = load()", SMALL, call, TRIAL, "y = g(x)", "f(p, q) = p", SMALL, call, TRIAL)
    assert workloads(log) == ["f($x, $a), a: float32 10x20"] * 2


def test_a_keyword_argument_assigns_nothing():
    log = prompted("a = cu(rand(3, 4));") + "Here is f(a, dims=1) again:\n"
    log += prompted("@benchmark f(a, dims=1)", TRIAL, "@benchmark sum(a, dims=1)", TRIAL)
    assert [(each.cell.workload, each.cell.engine.device) for each in read(log).records] == [
        ("f(a, dims=1), a: float32 3x4", "cuda"),
        ("sum-4x3-axis1", "cuda"),
    ]


def test_an_unknown_size_is_stated_as_an_assumption():
    assert "another file" in read(prompted("a = load()", SUM, TRIAL)).assumptions[0]
    assert not read(prompted(SMALL, SUM, TRIAL)).assumptions


def test_names_stay_as_a_log_grows():
    parts = [prompted("a = load()", SUM, TRIAL), prompted("for n in 1:2\ndisplay(@benchmark f(n))\nend")]
    parts += [TRIAL, TRIAL, prompted("a = a'", SUM, TRIAL)]
    names = ["sum($a, dims=1)", "unnamed trial 2", "unnamed trial 3", "sum($a, dims=1), case 2"]
    for count in (3, 4, 5):
        assert workloads("".join(parts[:count])) == names[: count - 1]


def test_sizes_may_be_named_numbers():
    assert workloads(prompted("n = 2^5", "a = zeros(Float32, (2*n, 1_000))", SUM, TRIAL)) == [
        "sum-1000x64-axis1"
    ]
    assert workloads(prompted("n = 7", "@benchmark sum(rand(n))", TRIAL)) == ["sum(rand(n)), n: 7"]


def test_a_printed_number_is_no_assignment():
    log = prompted("n = 7;", "report()") + "n = 5\n" + prompted("a = rand(Float32, n, n);", SUM, TRIAL)
    assert workloads(log) == ["sum($a, dims=1)"]


def test_a_printed_list_of_shapes_belongs_to_its_own_name():
    listed = prompted("ds = sizes()") + "2-element Vector{Tuple{Int64, Int64}}:\n (3, 4)\n (5, 6)\n"
    use = prompted("a = rand(Float32, ds[2]...);", SUM, TRIAL)
    assert workloads(listed + use) == ["sum-6x5-axis1"]
    for log in (
        listed.replace("ds", "other"),
        listed + prompted("reverse!(ds);"),
        listed + prompted("ds = f();"),
    ):
        assert workloads(log + use) == ["sum($a, dims=1)"]


@pytest.mark.parametrize(
    "array",
    [
        "CUDA.rand(30, 40)",
        "CUDA.randn(Float32, (30, 40))",
        "CUDA.zeros(30, 40)",
        "CUDA.ones(Float32, 30, 40)",
        "CUDA.fill(1.5f0, 30, 40)",
        "cu(rand(30, 40))",
        "rand(30, 40) |> cu",
        "CuArray(rand(Float32, 30, 40))",
        "CuArray{Float32}(rand(30, 40))",
        "CuArray{Float32, 2}(undef, 30, 40)",
    ],
)
@pytest.mark.parametrize(
    "timed", ["CUDA.@sync {}", "CUDA.@sync({})", "CUDA.@sync blocking=true {}", "begin {}; synchronize() end"]
)
def test_cuda_arrays_are_ours(array, timed):
    (record,) = read(
        prompted(f"x = {array};", "@benchmark " + timed.format("sum($x; dims=2)"), TRIAL)
    ).records
    assert record.cell.problem == Reduce((40, 30), 0) and not record.imported.assumptions
    assert (record.cell.engine.name, record.cell.engine.device) == ("cuda.jl", "cuda")


@pytest.mark.parametrize(
    ("array", "about"),
    [
        ("CuArray(rand(30, 40))", ", x: float64 30x40"),
        ("CUDA.fill(1.5, 30, 40)", ", x: float64 30x40"),
        ("CUDA.rand(Float16, 30, 40)", ", x: float16 30x40"),
        ("CUDA.rand(Int32, 30, 40)", ""),
        ("cu(load())", ""),
    ],
)
def test_another_cuda_array_is_not_ours_but_is_on_the_gpu(array, about):
    (record,) = read(prompted(f"x = {array};", "@benchmark sum($x, dims=2)", TRIAL)).records
    assert (record.cell.workload, record.cell.engine.device) == (f"sum($x, dims=2){about}", "cuda")


def test_the_minimum_of_a_launch_is_not_the_time_of_the_kernel():
    log = prompted("a = CUDA.rand(30, 40);", SUM, TRIAL)
    for sync in ("", "CUDA.@sync "):
        log += f"julia> @btime {sync}sum($a, dims=1);\n  4.000 μs (9 allocations: 1 KiB)\n"
    trial, launch, waited = read(log).records
    assert trial.cell.problem == waited.cell.problem == Reduce((40, 30), 1)
    assert "without CUDA.@sync" in trial.imported.assumptions[0]
    assert launch.cell.workload == "sum($a, dims=1), a: float32 30x40, launch only"
