"""What benchbook makes of the inputs that real exports declare."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from benchbook.workflow.base.errors import InputError
from benchbook.workflow.workloads.definitions import definition_of
from making import make_cell, make_inputs
from models import classifier, encoder, graph_model, onnx, read, saved, steps, weights
from running import missing

IDS = np.int64
CASES = {
    "names that the exporter made up": (
        {"tokens": (IDS, ["tokens_dynamic_axes_1", "tokens_dynamic_axes_2"]), "mask": (IDS, [None, None])},
        {"tokens": (3, 7), "mask": (3, 7)},
    ),
    "the sequence first": ({"x": ["time", "batch", 4]}, {"x": (7, 3, 4)}),
    "inputs without a batch axis": (
        {"x": ["N", "s", 4], "position_ids": (IDS, ["s"]), "table": [5, 4], "scale": [], "on": (bool, [1])},
        {"x": (3, 7, 4), "position_ids": (7,), "table": (5, 4), "scale": (), "on": (1,)},
    ),
    "a fixed batch": (
        {"ids": (IDS, [1, "length"]), "style": [1, 6], "speed": [1]},
        {"ids": (3, 7), "style": (3, 6), "speed": (1,)},
    ),
    "a decoder with a past": (
        {
            "input_ids": (IDS, ["batch_size", "sequence_length"]),
            "attention_mask": (IDS, ["batch_size", "past_sequence_length + 1"]),
            "encoder_attention_mask": (IDS, ["batch_size", "encoder_sequence_length"]),
            "past_key_values.0.key": ["batch_size", 2, "past_sequence_length", 4],
        },
        {
            "input_ids": (3, 1),
            "attention_mask": (3, 8),
            "encoder_attention_mask": (3, 7),
            "past_key_values.0.key": (3, 2, 7, 4),
        },
    ),
}


def taking(inputs):
    return graph_model(steps(f"y = Abs {next(iter(inputs))}"), inputs)


def drawn(model, batch=3, draw=0, **keys):
    network, path = read(model, batch, **keys)
    assert definition_of(network).is_sound(("fw",))
    return make_inputs(network, 0, draw, path)


@pytest.mark.parametrize("case", CASES)
def test_open_sizes_become_the_batch_and_the_sequence(case):
    inputs, shapes = CASES[case]
    assert {name: x.shape for name, x in drawn(taking(inputs), sequence=7).items()} == shapes


def test_tokens_fill_their_own_table_and_every_row_is_partly_masked():
    inputs = drawn(encoder(), batch=20, sequence=64)
    assert (inputs["input_ids"].min(), inputs["input_ids"].max()) == (0, 49)
    assert set(inputs["token_type_ids"].flat) == {0, 1}
    mask = inputs["attention_mask"]
    assert mask[:, :32].all() and not mask[:, -1].any() and (np.diff(mask) <= 0).all()
    assert np.array_equal(inputs["input_ids"], drawn(encoder(), batch=20, sequence=64)["input_ids"])
    assert not np.array_equal(inputs["input_ids"], drawn(encoder(), 20, draw=1, sequence=64)["input_ids"])


def test_a_decoder_sees_its_new_token_at_the_position_after_its_past():
    more = {"position_ids": (IDS, ["batch_size", "sequence_length"]), "use_cache_branch": (bool, [1])}
    inputs = drawn(taking(CASES["a decoder with a past"][0] | more), sequence=7)
    assert inputs["attention_mask"][:, -1].all() and not inputs["attention_mask"][:, 0].any()
    assert inputs["position_ids"].tolist() == [[7]] * 3 and inputs["use_cache_branch"].all()


def test_lengths_fit_the_sequence_and_bytes_are_pixels():
    model = taking({"x": ["b", "t"], "x_lengths": (IDS, ["b"]), "image": (np.uint8, ["b", 30, 30])})
    inputs = drawn(model, batch=8, sequence=10)
    assert 5 <= inputs["x_lengths"].min() < inputs["x_lengths"].max() == 10 and inputs["image"].max() == 255


def cells(model, given=None, **grid):
    entry = {"file": str(saved(model, "mine.onnx"))} | ({"input": given} if given else {})
    return missing(networks=[entry], operators=None, engines=["onnxruntime-cpu"], batch_sizes=2, **grid)


def test_only_a_model_with_an_open_sequence_takes_the_grids_lengths():
    assert sorted(cell.sequence_length for cell in cells(encoder(), sequence_lengths=[8, 16])) == [8, 16]
    fixed = taking({"ids": (IDS, ["batch", 12])})
    assert [cell.sequence_length for cell in cells(fixed, sequence_lengths=[8, 16])] == [None]


DETECTOR = {"pixels": ["batch", 3, "height", "width"], "pixel_mask": (IDS, ["batch", "height", "width"])}


@pytest.mark.parametrize("given", [[3, 8, 6], {"pixels": [3, 8, 6]}])
def test_a_size_from_the_grid_holds_for_every_input_that_shares_its_name(given):
    (cell,) = cells(taking(DETECTOR), given)
    assert [each.shape for each in cell.problem.model.inputs] == [("batch", 3, 8, 6), ("batch", 8, 6)]


@pytest.mark.parametrize(
    ("inputs", "given", "message"),
    [
        (DETECTOR, None, r"'pixels' is unknown \(\[batch, 3, height, width\]\).*\{pixels: \[3, 224, 224\]\}"),
        ({"mel": ["batch", "features", "frames"]}, None, r"'mel' is unknown.*input: \[64, 64\]"),
        (DETECTOR, {"pixel": [3, 8, 8]}, "names 'pixel', but its inputs are pixels, pixel_mask"),
        (DETECTOR, {"pixels": [4, 8, 8]}, r"without the batch is not \[4, 8, 8\]"),
        (DETECTOR, {"pixels": [3, 0, 8]}, "input.*pixels"),
        (DETECTOR, [8], r"no input has 1 sizes"),
        ({"text": (object, ["batch"])}, None, "'text' is string; benchbook makes only arrays of numbers"),
    ],
)
def test_an_input_that_cannot_be_made_is_refused_with_the_remedy(inputs, given, message):
    with pytest.raises(InputError, match=message):
        cells(taking(inputs), given)


UNFIT = "the input {!r}, which is not a batch of tokens, sequences or images"


@pytest.mark.parametrize(
    ("lines", "inputs", "lacking"),
    [
        (["c = MatMul a b", "y = Sin c"], {"a": [2, 3], "b": [3, 4]}, (UNFIT.format("b"), "Sin")),
        (["b = Add a a", "y = Gather w b"], {"a": (IDS, [2, 3])}, ("Gather of computed indices",)),
        (["b = MatMul a w", "y = Sin b"], {"a": ["b", "s", 3]}, ("Sin",)),
        (["y = Neg a"], {"a": (IDS, [2, 3])}, ("the output 'y', which no layer computes",)),
        (["y = Relu a"], {"a": []}, (UNFIT.format("a"),)),
    ],
)
def test_the_reason_for_having_no_layers_names_the_operator(lines, inputs, lacking):
    network, _ = read(graph_model(steps(*lines), inputs, constants=weights(w=(3, 4))))
    assert (network.model.lacking, network.layers) == (lacking, ())


def test_a_model_of_one_image_is_recorded_as_the_last_release_recorded_it():
    network, _ = read(classifier(activation="Erf"))
    unnamed = make_cell(problem=replace(network, model=replace(network.model, nodes=())))
    assert unnamed.workload_id == make_cell(problem=network).workload_id
    problem = unnamed.model_dump(exclude_defaults=True)["problem"]
    assert problem.keys() == {"batch", "input_shape", "layers", "inference", "model"}
    assert problem["model"].keys() == {"sha256", "operators", "lacking", "name"}
    assert (network.input_shape, network.model.lacking) == ((3, 8, 8), ("Erf",))


@pytest.mark.parametrize("change", [{"shape": ("sequence+x",)}, {"shape": (-1,)}, {"dtype": "object"}])
def test_a_record_with_an_impossible_input_is_not_sound(change):
    network, _ = read(encoder())
    first, *others = network.model.inputs
    model = replace(network.model, inputs=(replace(first, **change), *others))
    assert not definition_of(replace(network, model=model)).is_sound(("fw",))


def test_a_record_is_described_without_onnx():
    code = f"""
import sys
sys.modules[{onnx.__name__!r}] = None
from benchbook.kernels.problems import *
from benchbook.workflow.workloads.definitions import definition_of
it = definition_of({read(encoder(), 2)[0]!r})
print(it.label(), it.least_bytes(), it.flops(), it.is_sound(("fw",)), len(it.sizes()))
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout == f"14 ONNX nodes, batch 2, sequence 128 {3 * 2 * 128 * 8} 0 True 3\n"
