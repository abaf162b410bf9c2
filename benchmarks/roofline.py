"""Prints each layer's time in a forward pass beside its roofline: roofline.py [NETWORK@BATCH...]

A layer's roofline is the longer of two times: that of its multiply-adds at the machine's FMA peak, and that
of its weights at the copy peak. Winograd, FFT and Strassen count the products and the weights that they
really have. Their transforms, exponentials and all the maps count as free, so no kernel reaches it.
"""

import sys
from statistics import median
from typing import cast

from balance import loaded
from benchbook.kernels.cpu.conv.convolution import Work
from benchbook.kernels.cpu.runtime.plan import allowed_threads
from benchbook.kernels.problems import Layer, Network
from benchbook.workflow.base.errors import exits_cleanly
from benchbook.workflow.measure import peaks
from benchbook.workflow.records.schema import Peaks
from benchbook.workflow.report.terminal import print_table
from benchbook.workflow.report.text import duration
from benchbook.workflow.workloads import catalogue
from benchbook.workflow.workloads.network import weights_read

NETWORKS = ("resnet18", "resnet50", "mobilenet-v2", "bert-base", "gpt2-small", "vit-b16")
CASES = [f"{name}@{batch}" for name in NETWORKS for batch in (1, 8)]
ROUNDS = 21


def direct_work(layer: Layer, batch: int) -> Work:
    return Work(batch * layer.macs, weights_read(layer, batch))


def report(case: str, peak: Peaks) -> list[object]:
    """Prints the table of one network, and returns its row of the summary."""
    name, batch = case.split("@")
    network = cast(Network, catalogue.network(name).at_batch(int(batch)).problem)
    executor = loaded(network, "fw", allowed_threads())
    rounds, algorithms = [executor.layer_times("fw") for _ in range(ROUNDS)], executor.algorithms()
    rows, total, least = [], 0.0, 0.0
    for layer in (each for each in network.layers if each.name in rounds[0]):
        work = executor.transformed_work().get(layer.name) or direct_work(layer, network.batch)
        roof, bound = max(
            (2e-9 * work.multiply_adds / peak.gflops, "arithmetic"),
            (4e-9 * work.weights / peak.gbytes_per_s, "weights"),
        )
        seconds = median(each[layer.name] for each in rounds)
        total, least = total + seconds, least + roof
        figures = duration(seconds), duration(max(seconds - roof, 0)), f"{roof / seconds:.0%}"
        rows.append([layer.name, *figures, bound if roof else "", algorithms.get(layer.name, "")])
    heads = [case, "time", "gap", "of roofline", "bound by", "algorithm"]
    print_table(heads, rows, heads[1:4])
    print()
    return [name, batch, duration(total), duration(least), f"{least / total:.0%}"]


def main() -> None:
    peak = peaks.of_cpu(allowed_threads())
    rows = [report(case, peak) for case in sys.argv[1:] or CASES]
    heads = ["network", "batch", "time", "roofline", "share"]
    print_table(heads, rows, heads[1:])
    print(f"The peaks are {peak.gflops:.0f} GFLOP/s and {peak.gbytes_per_s:.1f} GB/s.")


if __name__ == "__main__":
    with exits_cleanly():
        main()
