"""Prints how well each built-in network's layer times add up to its passes: layer_sums.py [KEY=VALUE...]

A share is the sum of the layers' median times over the median time of the pass. The keys are a grid's, such
as threads=1 or batch_sizes=[32]. The status is 1 if a cell fails, or if a share is more than 15% from one.

Run it on an idle machine. An interruption falls in another layer each time, so the layers' medians leave it
out while the pass includes it.
"""

import sys
from pathlib import Path
from statistics import median

import yaml
from benchbook.workflow.analysis.statistics import layer_medians
from benchbook.workflow.base.errors import exits_cleanly
from benchbook.workflow.records.schema import Record
from benchbook.workflow.report.terminal import print_table
from benchbook.workflow.report.text import duration
from benchbook.workflow.workloads.catalogue import NETWORKS
from side_by_side import measure

GRID = Path(__file__).parents[1] / "config/peers.yaml"
SETTINGS = {"engines": ["numba-cpu", "torch-cpu"], "repetitions": 1, "num_batches": 3}
# Each network runs at batch 1 and at one more size. That is 2 for the others, which would take too long.
LARGER_BATCH = {"mlp": 64, "mobilenet-v2": 8, "resnet18": 4, "alexnet": 4}
TOLERANCE = 0.15


def report(records: list[Record]) -> bool:
    """Prints a row for each record and pass, and then the range. Tells whether all is well."""
    rows: list[list[object]] = []
    shares = []
    for record in records:
        cell = record.cell
        if record.status != "ok":
            print(f"{cell.title}, {cell.engine.name}: {record.status}, {record.reason}")
            continue
        mode = record.repetitions[0].algorithms.get("mode")
        for name in cell.passes:
            whole, parts = median(record.values(name)), sum(layer_medians(record, name).values())
            row = [cell.workload, cell.engine.name, mode, cell.batch_size, name, duration(whole)]
            if not parts:
                rows.append([*row, "none", None])
            else:
                shares.append(parts / whole)
                rows.append([*row, duration(parts), f"{shares[-1]:.3f}"])
    heads = ["network", "engine", "mode", "batch", "pass", "time", "layers", "share"]
    print_table(heads, rows, heads[3:])
    if not shares:
        print("No pass has layer times.")
        return False
    print(f"The layers add up to between {min(shares):.3f} and {max(shares):.3f} of their pass.")
    failed = any(record.status == "failed" for record in records)
    return not failed and all(abs(share - 1) <= TOLERANCE for share in shares)


def main() -> int:
    settings = (each.partition("=") for each in sys.argv[1:])
    overrides = {key: yaml.safe_load(value) for key, _, value in settings}
    networks = overrides.pop("networks", list(NETWORKS))
    records: list[Record] = []
    for network in networks if isinstance(networks, list) else [networks]:
        cells = {"networks": [network], "batch_sizes": [1, LARGER_BATCH.get(network, 2)]}
        records += [record for job in measure(GRID, {**SETTINGS, **cells, **overrides}) for record in job]
    return 0 if report(records) else 1


if __name__ == "__main__":
    with exits_cleanly():
        sys.exit(main())
