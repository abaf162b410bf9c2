import re
from pathlib import Path

import pytest
from benchbook.workflow.base.errors import InputError
from benchbook.workflow.grid.config import READY_GRIDS, GridFile, grid_path, load_grid
from running import CHECKOUT

CLEAN = "networks: [alexnet]\nbatch_sizes: [5]\nengines: [numba-cpu]\nnum_batches: 1000\n"
IMPOSSIBLE = "{op: conv, n: 3, c: 3, h: 256, w: 256, k: 3, r: 128, s: 128, pad: 5, dilation: 4}"


def load(content, overrides=None):
    Path("grid.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_grid([Path("grid.yaml")], overrides)


def essence(grid):
    return grid.workloads, list(grid.engines), list(grid.platforms), grid.options.num_batches


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        b"\xfe\xff" + CLEAN.encode("utf-16-be"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("[alexnet]", "[AlexNet, alexnet]").replace("numba-cpu", "Numba_CPU, numba-cpu"),
        CLEAN.replace("[5]", "5").replace("[alexnet]", "alexnet"),
        CLEAN.replace("[5]", '["5", 5.0, 05]'),
        CLEAN.replace("1000", "1e3"),
        "---\n<<: {batch_sizes: 7, platforms: Local}\n" + CLEAN.replace("1000", "1_000"),
    ],
    ids=range(9),
)
def test_a_grid_as_people_save_it(content):
    assert essence(load(content)) == essence(load(CLEAN))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            "seed: 1\nbatchsizes: 5",
            "grid.yaml, line 2: batchsizes: unknown key 'batchsizes'; did you mean 'batch_sizes'",
        ),
        (
            "networks:\n- mlp\n- alexnte",
            "line 3: networks: unknown network 'alexnte'; did you mean 'alexnet'",
        ),
        ("engines: tocrh-cpu", "did you mean 'torch-cpu'"),
        ("platforms: lcoal", "did you mean 'local'"),
        ("operators: darknet-gem", "did you mean 'darknet-gemm'"),
        ("batch_sizes: [1, 0]", "batch_sizes: must be greater than or equal to 1"),
        ("batch_sizes: 2.5", "expected a whole number, not '2.5'"),
        ("batch_sizes: true", "expected a whole number"),
        ("batch_sizes: 1e999999999", "too large"),
        ("batch_sizes: 1, 5", "a list needs brackets"),
        ("batch_sizes: []", "must not be empty"),
        ("batch_size:", "did you mean 'batch_sizes'"),
        ("timeout_s: .nan", "timeout_s: must"),
        ("seed: 1\nseed: 2", "line 2: the key 'seed' is already given on line 1"),
        ("networks: [[alexnet, mlp]]", "line 1: networks: expected a name"),
        ("networks:\n- mlp\n-\n", "networks: expected a name"),
        ("networks: []", "names no network, operator or workload file"),
        ("networks: [~nobody9/net.yaml]", "there is no file ~nobody9"),
        ("networks: [gone.yaml]", "there is no file gone.yaml"),
        ("engines: [{name: mine, file: gone.py}]", "there is no file gone.py"),
        ("engines: [{name: numpy, file: grid.yaml}]", "numpy is a built-in engine"),
        ("networks:\n\t- mlp", "line 2: not valid YAML"),
        ("", "the file is empty"),
        ("- mlp", "expected `key: value` lines"),
        (b"user: Jos\xe9\n", "save the file as UTF-8"),
        (
            f"operators: [{IMPOSSIBLE}]",
            "height is 509 (kernel 128, dilation 4), but the padded input's is only 266",
        ),
        ("operators: [{op: gemm, m: 1, n: 1}]", "operators.k: this key is required"),
        ("operators: [{op: gemm, m: 1, n: 1, k: 1, passes: bw}]", "gemm has only the pass fw"),
        ("operators: [{op: reduce, shape: [4, 5], axis: 2}]", "has no axis 2"),
        ("operators: [[1]]", "expected a name, or keys and values"),
        ("#" * (1 << 20) + "\nseed: 1", "limit of 1 MiB"),
        ("a: &a 1\nb: [" + "*a, " * 1001 + "]", "limit of 1000 YAML aliases"),
        ("a: &a [*a]", "aliases expand past the limit"),
        (
            "a0: &a0 1\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(9)),
            "expand past",
        ),
        ("a: " + "[" * 50, "nested deeper"),
        (f"batch_sizes: {list(range(1, 300))}\nthreads: {list(range(1, 300))}", "limit of 100000 cells"),
        (f"operators: [{{op: gemm, m: &s {list(range(1, 100))}, n: *s, k: *s}}]", "limit of 100000"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_mistakes_are_named(content, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load(content)


def test_a_grid_of_operators_runs_no_network():
    grid = load(
        "operators:\n- {op: gemm, m: [2, 3], n: 4, k: 5, trans_a: true}\n"
        "- {op: reduce, name: r, shape: [[2, 3], [4, 5]], axis: -1}\n"
        "- {op: conv, n: 1, c: 8, h: 9, w: 9, k: 8, r: 1, s: 7, pad_w: 3, bias: true, passes: [bw, fw]}"
    )
    names = [
        "gemm-m2-n4-k5-ta",
        "gemm-m3-n4-k5-ta",
        "r-shape2x3",
        "r-shape4x5",
        "conv-1x8x9x9-k8-1x7-p0x3-bias",
    ]
    assert [workload.name for workload in grid.workloads] == names
    assert (grid.workloads[2].problem.axis, grid.workloads[4].passes) == (1, ("fw", "bw"))


def test_paths_are_relative_to_the_file_that_names_them():
    Path("sub folder").mkdir()
    Path("sub folder/net.yaml").write_text("input: 4\nlayers: [{op: fc, out: 2}]")
    Path("sub folder/grid.yaml").write_text("networks: net.yaml\nuser: no")
    grid = load_grid([Path("sub folder/grid.yaml")], {"batch_sizes": 3})
    assert [(each.name, each.problem.batch) for each in grid.workloads] == [("net", 3)]
    assert grid.options.user == "no"


def test_the_default_grid_file_spells_out_the_defaults():
    assert load_grid([CHECKOUT / "config/config.yaml"]).options.model_dump() == GridFile().model_dump()


@pytest.mark.parametrize("name", READY_GRIDS)
def test_ready_grids_load_by_name(name):
    assert load_grid([grid_path(Path(name))]).workloads


@pytest.mark.parametrize("key", GridFile.model_fields)
def test_a_key_whose_items_are_commented_out_is_absent(key):
    other = "seed: 3" if key != "seed" else "repetitions: 2"
    Path("blank.yaml").write_text(f"{key}:\n  # - something\n{other}")
    Path("absent.yaml").write_text(other)
    blank, absent = (load_grid([Path(name)]) for name in ("blank.yaml", "absent.yaml"))
    assert (blank.options, blank.workloads) == (absent.options, absent.workloads)
