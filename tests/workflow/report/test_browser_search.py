"""What the page's search finds, and what it must not."""

from dataclasses import replace
from pathlib import Path

from benchbook.kernels.problems import Gemm
from benchbook.workflow.records.schema import Project
from benchbook.workflow.records.store import Store
from making import make_cell, make_record
from showing import make_import, make_tag
from variants import make_engine, make_timed, of_a_model
from visiting import NEEDS_CHROMIUM, column, search, written

pytestmark = NEEDS_CHROMIUM

COMMIT = "5e5ab50c" + "d" * 32


def model(name, batch, engine="numba-cpu", seconds=0.011, sequence=None, dtype="float32", **cell):
    fields = of_a_model(batch, sequence, dtype, name)
    network = fields["problem"]
    fields["problem"] = replace(network, layers=(replace(network.layers[0], name=name),))
    return make_timed(seconds, engine, **fields, **cell)


def test_a_search_finds_what_rows_display_and_nothing_else(visit):
    ours = model("alexnet", 50)
    software = ours.software.changed(project=Project(commit=COMMIT, dirty=False))
    theirs = make_import("caffe2", Gemm(7, 7, 7), "overfeat", min_s=0.013)
    records = {
        "alexnet5": model("alexnet", 5, seconds=0.113),
        "alexnet50": ours.changed(software=software),
        "resnet50": model("resnet50", 1, "onnxruntime-cpu", threads=5),
        "resnet501": model("ResNet-501", 8, make_engine(block=64, scale=1.5)),
        "bert": model("bert-base", 8, sequence=128, dtype="bfloat16"),
        "vgg": model("vgga", 128, make_engine(block=640, scale=15), dtype="float16"),
        "imported": theirs.changed(source="ck", imported=theirs.imported.changed(alias="9f00d5aa")),
        "failed": make_record([], cell=make_cell("broken"), reason="the output could not be checked"),
    }
    ids = {name: Store().add(record).id for name, record in records.items()}
    Store().annotate(make_tag("Größe-2", [records["bert"].changed(id=ids["bert"])]))
    checked = "alexnet5 alexnet50 resnet50 resnet501 bert vgg"
    expected = {
        **dict.fromkeys(["AlexNet batch 5", "batch 5", "5 batch alex", "batch alexnet 5"], "alexnet5"),
        **dict.fromkeys(["alexnet, batch size 5", "batch=5", "113 ms", "alexnet -batch 50"], "alexnet5"),
        **dict.fromkeys(["ResNet-50", "resnet50", "resnet 50", "5 threads", "runtime"], "resnet50"),
        **dict.fromkeys(["Collective Knowledge", "knowledge collective", "unchecked", "9f00d"], "imported"),
        **dict.fromkeys(["resnet501", "block=64", "scale=1.5", "resnet -onnxruntime"], "resnet501"),
        **dict.fromkeys(["sequence 128", "seq 128 batch 8", "bfloat16", "größe-2", "BERT base"], "bert"),
        **dict.fromkeys(["VGG-A", "float16", "batch 128", "scale=15"], "vgg"),
        **dict.fromkeys(["failed", "could not", ids["failed"][:6].upper()], "failed"),
        **dict.fromkeys(["checked", "✓ checked", "-unchecked -failed"], checked),
        **dict.fromkeys(["resnet5", "batch 2", "alexnet resnet", "(a+)*[zz"], ""),
        "5": "alexnet5 resnet50",  # by batch size and threads, and not by the digits of a commit or an ID
        COMMIT[:7]: "alexnet50",
    }
    page = visit(written(Path()))
    names, found = {record_id: name for name, record_id in ids.items()}, {}
    for query in expected:
        search(page, query)
        found[query] = {names[each] for each in page.locator("#results td > code").all_text_contents()}
    assert found == {query: set(each.split()) for query, each in expected.items()}

    search(page, "collective")
    assert column(page, "Workload") == ["overfeat"]
    assert "from Collective Knowledge" in page.inner_text("#results tbody")
