"""The whole workflow on a GPU: the real one where there is one, and otherwise the stand-in."""

import csv
import json
from pathlib import Path

from networks import SMALL_NETWORK
from running import CHECKOUT, TINY, benchbook, snakemake, stored, write_grid
from with_gpu import mark_as_rehearsal, measure_on_gpu, outcomes, use_any_gpu

CONV = {"op": "conv", "n": 1, "c": 3, "h": 5, "w": 4, "k": 2, "r": 3, "s": 2, "passes": ["fw", "bw", "fwbw"]}
EVERY_KIND = {
    "networks": [str(SMALL_NETWORK)],
    "batch_sizes": [2],
    "operators": [
        TINY | {"trans_a": True},
        {"op": "gemm_bin", "m": 9, "n": 7, "k": 70},
        {"op": "reduce", "shape": [5, 7], "axis": 0},
        CONV,
    ],
}


def test_the_main_job_gives_checked_rows_that_replay(monkeypatch):
    use_any_gpu(monkeypatch)
    mark_as_rehearsal()
    write_grid(engines=["numba"], repetitions=2, **EVERY_KIND)
    said = snakemake("results/summary.csv", "--configfile", "grid.yaml").stderr
    assert "engine numba means numba-cuda here" in said

    records = stored()
    assert [(each.status, each.checked) for each in records] == [("ok", True)] * 5, outcomes(records)
    with Path("results/summary.csv").open() as table:
        rows = list(csv.DictReader(table))
    assert {(row["id"], row["engine"], row["type"]) for row in rows} == {
        (each.id, "numba-cuda", "cuda") for each in records
    }
    for record in records:
        assert record.cell.gpu in [gpu.name for gpu in record.machine.gpus]
        assert [each.timings["fw"].gpu.sm_mhz > 0 for each in record.repetitions] == [True, True]
        assert record.repetitions[0].algorithms["compiler"].startswith("NVVM 1")

    (network,) = (each for each in records if each.cell.problem.op == "network")
    assert {check.kind for check in network.repetitions[0].checks} == {"output", "gradient"}
    assert {"conv", "pool", "logits"} <= set(network.repetitions[0].timings["fwbw"].layers_s)
    assert "0 to measure" in snakemake("results/summary.csv", "--configfile", "grid.yaml").stderr

    (product,) = (each for each in records if each.cell.problem.op == "gemm")
    for options in (["--stored"], []):
        # Other tests may be using a real GPU, so any verdict will do as long as it has a ratio.
        replayed = benchbook("replay", product.id, *options, "--budget", 1, "--json", status=None)
        (comparison,) = json.loads(replayed.stdout)["cells"]
        assert comparison["outputs_agree"] and comparison["ratio"] > 0
    assert {each.replay_of for each in stored()} == {None, product.id}


def test_pytorch_runs_every_kind_of_workload_in_graphs_and_gives_no_layer_times(monkeypatch):
    use_any_gpu(monkeypatch, "torch")
    records = measure_on_gpu(engines=["torch-cuda"], **EVERY_KIND)
    assert [each.status for each in records] == ["ok"] * 5, outcomes(records)
    for repetition in (each.repetitions[0] for each in records):
        assert repetition.algorithms["launch"] == "graph"
        assert not any(timing.layers_s for timing in repetition.timings.values())


def test_each_example_gets_its_own_arrays_and_is_timed_in_a_graph(monkeypatch):
    use_any_gpu(monkeypatch, "torch", "triton", "cupy")
    examples = {
        "torch_gemm": "torch",
        "cupy_gemm": "cupy",
        "numba_cuda_gemm": "numba",
        "triton_reduce": "torch",
    }
    engines = [{"file": str(CHECKOUT / f"examples/gpu/{name}.py"), "device": "cuda"} for name in examples]
    records = measure_on_gpu(engines=engines[:3], operators=[TINY | {"trans_a": True}])
    records += measure_on_gpu(
        engines=engines[3:], operators=[{"op": "reduce", "shape": [2, 9, 3], "axis": 1}]
    )
    assert [each.status for each in records] == ["ok"] * 4, outcomes(records)
    ways = [each.repetitions[0].algorithms for each in records]
    assert [(each["arrays"], each["launch"]) for each in ways] == [
        (name, "graph") for name in examples.values()
    ]


def test_a_cold_sample_is_one_call(monkeypatch):
    use_any_gpu(monkeypatch)
    (record,) = measure_on_gpu(engines=["numba-cuda"], cold_cache=True)
    assert record.status == "ok", outcomes([record])
    assert (record.settings.cold_cache, record.settings.method.measuring) == (True, 4)
    assert record.repetitions[0].timings["fw"].calls_per_sample == 1
