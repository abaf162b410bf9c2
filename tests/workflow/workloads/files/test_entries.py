"""What a grid's `workloads` and `params` mean. None of this runs a user's code."""

from pathlib import Path

import pytest
from benchbook.workflow.base.errors import InputError
from benchbook.workflow.base.values import decoded
from benchbook.workflow.grid.config import load_grid
from benchbook.workflow.grid.targets import narrowed
from making import make_cell
from running import missing, write_engine
from workload_files import SOFTMAX, module, workloads_of, write_workload


def grid_of(text):
    Path("grid.yaml").write_text(text)
    return load_grid([Path("grid.yaml")])


def identity(entry):
    (workload,) = workloads_of(entry)
    return make_cell(problem=workload.problem).workload_id


def test_a_list_is_a_sweep_and_the_default_networks_are_off():
    found = workloads_of(write_workload(SOFTMAX + "\nraise SystemExit", rows=[2, 4], cols=3))
    assert [each.name for each in found] == ["work-rows2-cols3", "work-rows4-cols3"]
    named = workloads_of(write_workload(SOFTMAX, name="soft-max", rows=[2, 4], cols=3))
    assert [(each.name, each.problem.function) for each in named] == [
        ("soft-max-rows2", "soft_max"),
        ("soft-max-rows4", "soft_max"),
    ]


def test_values_arrive_as_people_type_them():
    write_workload("\ndef inputs(rng, shape, **more): ...\ndef reference(): ...")
    keys = "shape: [2, 3], n: 1e3, eps: 1e-5, scale: 2.0, causal: True, bias: None, tile: [[8, 8]]"
    (workload,) = grid_of(f"workloads: [{{file: work.py, {keys}, mode: \"'no'\", fn: max}}]").workloads
    numbers = {"shape": (2, 3), "n": 1000, "eps": 1e-5, "scale": 2.0, "tile": (8, 8)}
    right = numbers | {"causal": True, "bias": None, "mode": "no", "fn": "max"}
    assert repr(decoded(workload.problem.keys)) == repr(dict(sorted(right.items())))


def test_a_constant_that_is_a_list_is_swept_by_a_list_of_lists():
    source = module("return x") + "n, size = 4, (3, 3)\nboth = (n,) + size\n"
    found = workloads_of(write_workload(source, size=[5, 5], both=[[1], [2, 3]], n=[7]))
    assert [decoded(each.problem.keys) for each in found] == [
        {"both": (1,), "n": 7, "size": (5, 5)},
        {"both": (2, 3), "n": 7, "size": (5, 5)},
    ]


def test_the_identity_is_the_code_and_the_keys_but_not_the_name():
    first = identity(write_workload(SOFTMAX, rows=2, cols=3))
    assert identity(write_workload(SOFTMAX, "other.py", name="x", cols=3, rows=2)) == first
    Path("saved.py").write_bytes(b"\xef\xbb\xbf" + Path("work.py").read_bytes().replace(b"\n", b"\r\n"))
    assert identity({"file": "saved.py", "rows": 2, "cols": 3}) == first
    assert identity(write_workload(SOFTMAX, rows=2, cols=4)) != first
    entry = write_workload(SOFTMAX + "import helper", rows=2, cols=3)
    Path("helper.py").write_text("a = 1")
    second = identity(entry)
    Path("helper.py").write_text("a = 2")
    assert len({first, second, identity(entry)}) == 3


@pytest.mark.parametrize(
    ("source", "keys", "message"),
    [
        ("\n\ndef inputs(rng): ...", {}, "work.py, line 3: it does not define `reference`"),
        ("\nclass Model: ...\ndef get_inputs(): ...", {}, "line 2: it does not define `get_init_inputs`"),
        ("\ndef inputs(rng:", {}, "work.py, line 2: "),
        ("\ndef inputs(): ...\nreference = 1", {}, "line 2: `inputs` must take a NumPy Generator"),
        ("\ndef inputs(rng, n): ...\nreference = 1", {}, "work.py, line 2: `inputs` needs a value for n"),
        (SOFTMAX, {"row": 3}, "unknown key 'row'; did you mean 'rows'"),
        (SOFTMAX, {"rows": []}, "rows must not be empty"),
        (SOFTMAX, {"rows": {"a": 1}}, "a value is a number, a word or a list"),
        (SOFTMAX, {"rows": "no"}, "rows: no would be passed as text; write true or false"),
        (SOFTMAX, {"rows": ["2**10"]}, "write a plain number"),
        (SOFTMAX, {"rows": "(4", "5)": 1}, r"or a list such as \[4, 5\]"),
        (SOFTMAX, {"rows": None}, "no value is given"),
        (module("return x") + "batch_size = 1", {"batch": 2}, "did you mean 'batch_size'"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(source, keys, message):
    with pytest.raises(InputError, match=f"grid.yaml, line 1: .*{message}"):
        workloads_of(write_workload(source, **keys))


def test_each_combination_of_params_and_each_dtype_is_a_cell():
    mine = write_engine("mine", "", params={"tile": [[8, 4]], "block": [64, 128]})
    cells = missing(engines=[mine], dtypes=["FP32", "torch.bfloat16", "bf16"])
    assert [(cell.engine.name, cell.engine.family, cell.dtype) for cell in cells] == [
        (f"mine[block={block},tile=8x4]", "mine", dtype)
        for dtype in ("float32", "bfloat16")
        for block in (64, 128)
    ]
    assert len({cell.point for cell in cells}) == 4 and len({cell.workload_id for cell in cells}) == 1


def test_a_cell_target_names_one_setting_or_all():
    write_workload(SOFTMAX)
    write_engine("mine", "")
    grid = grid_of("workloads: work.py\nengines: [numpy, {file: mine.py, params: {block: [1, 2]}}]")
    assert list(narrowed(grid, "local", "work", None, "mine%5Bblock%3D2%5D").engines) == ["mine[block=2]"]
    assert list(narrowed(grid, "local", "work", None, "mine").engines) == ["mine[block=1]", "mine[block=2]"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dtypes: [int8]", "unknown dtype 'int8'"),
        ("engines: [{name: numpy, params: {a: 1}}]", "takes no options"),
        ("engines: [{file: mine.py, params: {a-b: 1}}]", "cannot be the name of a keyword argument"),
        ("engines: [{file: mine.py, params: {a: []}}]", "a must not be empty"),
        ("workloads: [model.onnx]", "goes under `networks`"),
    ],
)
def test_bad_axes_are_refused(text, message):
    write_engine("mine", "")
    with pytest.raises(InputError, match=message):
        grid_of(text)
