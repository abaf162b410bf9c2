"""Made-up records with something for every view of the page."""

import random
from dataclasses import replace

from benchbook.kernels.problems import Gemm, Layer, Network
from benchbook.platforms.facts import Machine
from benchbook.workflow.records.schema import (
    IMPORTED,
    AnyCell,
    AnyEngine,
    Imported,
    Peaks,
    Project,
    Reported,
)
from making import make_cell, make_record, make_repetition

PEAKS = Peaks(gflops=100, gbytes_per_s=10)
STEP_COMMIT = f"{20:07}" + "a" * 33


def make_import(engine, problem=None, workload="product", gpu="Their GPU", **stated):
    cell = AnyCell(
        workload=workload,
        problem=problem or Gemm(100, 100, 100),
        passes=("fw",),
        engine=AnyEngine(name=engine, device="cuda"),
        platform=gpu,
        threads=None,
        gpu=gpu,
    )
    imported = Imported(times={"fw": Reported(**stated)}, stated={"note": workload}, assumptions=[workload])
    unknown = {"date": None, "user": None, "settings": None, "machine": Machine()}
    return make_record(
        [], status="ok", source="csv", origin=IMPORTED, cell=cell, imported=imported, **unknown
    )


def make_network_record(engine, batch, threads, seconds, name="net", layer="fc1", **changes):
    layers = (Layer(layer, "fc", ("data",), (8,), (8,)), Layer("fc2", "fc", (layer,), (8,), (4,)))
    problem = replace(Network(1, (8,), layers), batch=batch)
    parts = {layer: 0.75 * seconds, "fc2": 0.25 * seconds}
    repetitions = [make_repetition([seconds * k] * 2, layers_s=parts) for k in (0.9, 1.0, 1.1)]
    cell = make_cell(engine, workload=name, problem=problem, threads=threads)
    return make_record(repetitions, cell=cell, peaks=PEAKS, **changes)


def make_history(cell, **changes):
    """Forty commits, which take half as long again from STEP_COMMIT on."""
    rng, records = random.Random(0), []
    for day in range(40):
        record = make_record([(1.5 if day >= 20 else 1) * rng.gauss(1e-3, 1e-5)], day, cell=cell, **changes)
        project = Project(commit=f"{day:07}" + "a" * 33, dirty=False)
        records.append(record.changed(software=record.software.changed(project=project)))
    return records


def every_view(name=None):
    """With a name, that stands wherever a record can hold text."""
    fast, slow = (f"{name} {each}" if name else each for each in ("fast", "slow"))
    where = {"machine": Machine(cpu=name, os=name, vendor=name), "user": name} if name else {}
    labels = {"name": name, "layer": name} if name else {}
    sweep = [
        (fast, 1, 2, 0.002),
        (fast, 8, 2, 0.004),
        (fast, 8, 1, 0.008),
        (slow, 1, 2, 0.006),
        (slow, 8, 2, 0.012),
    ]
    records = [make_network_record(*each, **labels, **where) for each in sweep]
    words = {
        "reason": name or "wrong output",
        "log": name or "the kernel's last words",
        "warnings": [name or "odd"],
    }
    records.append(make_record([], cell=make_cell("broken", workload=name or "product"), **words, **where))
    records += make_history(make_cell(fast, workload=name or "tracked", problem=Gemm(3, 3, 3)), **where)
    for i in range(1, 9):
        problem, workload = Gemm(10 * i, 10, 10), name or f"gemm{i}"
        records.append(
            make_import(name or "theirs", problem, workload, name or "Their GPU", values_s=[i * 1e-7])
        )
        for engine, time in [(fast, 1e-6), (slow, 2e-6)] * (i != 4):  # which leaves one to predict
            cell = make_cell(engine, workload=workload, problem=problem)
            records.append(make_record([i * time], cell=cell, **where))
    return records
