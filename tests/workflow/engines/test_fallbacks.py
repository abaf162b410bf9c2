"""When cuDNN's fastest algorithm misses the error limits. PyTorch's double makes convolutions 1% off."""

import json

import pytest
from ptx.testing import require_package
from running import benchbook
from with_gpu import measure_on_gpu, outcomes, use_stand_in

CONV = {"op": "conv", "n": 1, "c": 3, "h": 5, "w": 4, "k": 2, "r": 3, "s": 2, "passes": ["fw"]}


@pytest.fixture(autouse=True)
def pytorch():
    require_package("torch")


def test_the_peer_falls_to_the_next_way_that_is_right_and_says_so(monkeypatch):
    use_stand_in(monkeypatch, inexact="autotuned")
    (record,) = measure_on_gpu(engines=["torch-cuda"], operators=[CONV], repetitions=2)
    assert record.status == "ok", outcomes([record])
    assert [each.algorithms["cudnn"] for each in record.repetitions] == ["heuristic"] * 2
    (warning,) = (str(each) for each in record.warnings if each.kind != "busy machine")
    assert warning.startswith("fallback: measured with cuDNN's heuristic choice, since its first way gave")
    # It is under 1%, because so small an output is judged against its typical size.
    assert "y has a relative error of 0.0066," in warning

    # A replay starts where its record ended up. If it must fall further, that is no verdict on the code.
    use_stand_in(monkeypatch, inexact="on")
    replayed = benchbook("replay", record.id, "--stored", "--budget", 1, "--json", status=None)
    (comparison,) = json.loads(replayed.stdout)["cells"]
    assert "algorithm cudnn: heuristic -> off" in comparison["differences"]
    assert comparison["verdict"] == "inconclusive"
    assert "fell back" in comparison["reason"]
