"""Each bad file gets its cause and its remedy, and nothing is written."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from benchbook.workflow.base.errors import InputError
from benchbook.workflow.workloads import onnx as models
from models import FLOAT, classifier, make_model, node, onnx, saved, weights
from running import benchbook, missing, write_grid

LFS = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a21\nsize 102400\n"
MODEL = Path("models/mine.onnx")


@pytest.fixture(autouse=True)
def folder(own_folder):
    MODEL.parent.mkdir()


def planned_network(**entry):
    (cell,) = missing(networks=[{"file": str(MODEL), **entry}], operators=None, batch_sizes=2)
    return cell.problem


def refused(message, **entry):
    with pytest.raises(InputError, match=r"mine\.onnx.*" + message):
        planned_network(**entry)


def with_external_weights(location=None):
    saved(classifier(), MODEL, save_as_external_data=True, location="mine.data", size_threshold=64)
    model = onnx.load(MODEL, load_external_data=False)
    for entry in (entry for tensor in model.graph.initializer for entry in tensor.external_data):
        if location and entry.key == "location":
            entry.value = location
    MODEL.write_bytes(model.SerializeToString())
    return MODEL.with_suffix(".data")


def test_a_file_cut_at_any_byte_is_called_truncated():
    from benchbook.workflow.workloads.onnx.reader import read_model

    whole = classifier().SerializeToString()
    for end in range(1, len(whole)):
        MODEL.write_bytes(whole[:end])
        with pytest.raises(InputError, match=r"truncated.*download or export it again"):
            read_model(MODEL)


def test_damage_anywhere_is_refused_or_read_but_never_a_crash():
    from benchbook.workflow.workloads.onnx.reader import read_model

    whole, outcomes = classifier().SerializeToString(), set()
    for place in range(len(whole)):
        for flip in (0x01, 0x84):
            MODEL.write_bytes(whole[:place] + bytes([whole[place] ^ flip]) + whole[place + 1 :])
            try:
                outcomes.add(bool(read_model(MODEL).problem.layers))
            except InputError:
                outcomes.add("refused")
    assert outcomes == {True, False, "refused"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LFS, "Git LFS pointer.*git lfs pull"),
        ("", "empty"),
        ("PK\3\4", "checkpoint"),
        ("<html>", "not an ONNX"),
    ],
)
def test_another_kind_of_file_is_recognised(content, message):
    MODEL.write_text(content)
    refused(message)


def test_the_command_exits_with_2_and_writes_no_record():
    MODEL.write_text(LFS)
    error = benchbook("run", "--configfile", write_grid(networks=[str(MODEL)]), status=2).stderr
    assert "git lfs pull" in error and not list(Path().glob("results/records/*"))


def test_external_weights_must_be_there_and_whole():
    data = with_external_weights()
    assert planned_network().layers
    data.write_bytes(data.read_bytes()[:-4])
    refused(r"mine\.data is truncated")
    data.write_text(LFS)
    refused(r"mine\.data is a Git LFS pointer")
    data.unlink()
    refused(r"mine\.data is missing; put it beside the model")


@pytest.mark.parametrize("way", ["up", "absolute", "link"])
def test_external_weights_outside_the_folder_are_not_read(way):
    outside = Path("outside.data").absolute()
    data = with_external_weights({"up": "../outside.data", "absolute": str(outside)}.get(way))
    shutil.move(data, outside)
    if way == "link":
        data.symlink_to(outside)
    refused("outside the model's folder.*export the model again")


def test_a_model_and_its_weights_may_both_be_links_into_one_cache():
    Path("blobs").mkdir()
    for index, path in enumerate((with_external_weights(), MODEL)):
        path.symlink_to(path.rename(f"blobs/{index}").absolute())
    assert planned_network().layers


@pytest.mark.parametrize(
    ("nodes", "kind", "message"),
    [
        ([node("Relu", ["x"], ["y"])], onnx.TensorProto.FLOAT16, "input 'x' is float16"),
        ([node("Relu", ["x"], ["y"])], onnx.TensorProto.DOUBLE, "input 'x' is float64"),
        ([node("Cast", ["x"], ["y"], to=onnx.TensorProto.FLOAT16)], FLOAT, "computes in float16"),
        ([node("DynamicQuantizeLinear", ["x"], ["y", "s", "z"])], FLOAT, "is quantised"),
    ],
)
def test_a_model_that_is_not_float32_is_refused(nodes, kind, message):
    saved(make_model(nodes, (1, 4), kind=kind), MODEL)
    refused(message + ".*export the model in float32")


def test_an_unknown_input_size_can_be_given_in_the_grid():
    saved(classifier(("N", 3, "height", "width")), MODEL)
    refused(r"input 'x' is unknown \(\[N, 3, height, width\]\).*input: \[3, 224, 224\]")
    refused(r"its input is \[3, 9, 7\] for each image, not \[4, 9, 7\]", input=[4, 9, 7])
    assert planned_network(input=[3, 9, 7]).layers[0].out_shape == (4, 9, 7)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        (
            [node("Conv", ["x", "w"], ["y"], "stem")],
            r"node 'stem' \(Conv\).*\[4, 2, 3, 3\] where \[4, 3, 3, 3\]",
        ),
        ([node("Relu", ["lost"], ["y"])], "nothing before it gives the tensor 'lost'"),
        ([node("Relu", ["w"], ["y"])], "does not depend on its input"),
        ([node("Mul", ["x", "nan"], ["y"])], "has NaN or infinity"),
    ],
)
def test_a_graph_that_does_not_hold_together_names_the_place(nodes, message):
    saved(make_model(nodes, (1, 3, 8, 8), weights(w=(4, 2, 3, 3)) | {"nan": np.float32("nan")}), MODEL)
    refused(message)


def test_without_the_extra_the_message_names_it(monkeypatch):
    saved(classifier(), MODEL)
    monkeypatch.setattr(models, "find_spec", lambda name: None)
    refused("install benchbook's extra onnx")
