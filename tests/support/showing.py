"""Made-up records with something for every view of the page."""

import random
from dataclasses import replace
from datetime import timedelta

from benchbook.kernels.problems import Gemm, Layer, Network
from benchbook.platforms.facts import Machine
from benchbook.workflow.records.annotations import Tag
from benchbook.workflow.records.schema import (
    IMPORTED,
    AnyCell,
    AnyEngine,
    Imported,
    Peaks,
    Project,
    Reported,
)
from making import START, make_cell, make_record, make_repetition
from variants import around, make_engine, of_a_model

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


LONG_WORKLOAD = "mobilenet-v2-with-squeeze-and-excitation-quantised-for-edge-devices"
LONG_ENGINE = "onnxruntime-cpu-with-graph-optimisations-and-a-thread-pool"
LONG_LAYER = "/encoder/layers.11/self_attention/output_projection/MatMul_quantised"
LONG_REASON = "wrong output: the relative error of logits is 3.1e-02, and the limit is 1.0e-04"


def wide_store():
    """Records that give the table every column, and every table and chart long names."""
    machine = Machine(cpu="Intel(R) Xeon(R) Platinum 8480CL Sapphire Rapids Processor", affinity=2)
    where = {"machine": machine, "fingerprint": machine.fingerprint, "peaks": PEAKS}
    platform = "cluster-partition-with-large-memory"
    tuned = [make_engine("mine", block_rows=rows, block_columns=256, prefetch="ahead") for rows in (16, 128)]
    records = []
    for pace, engine in enumerate([make_engine(LONG_ENGINE), make_engine("numba-cpu"), *tuned], 1):
        for batch, dtype in ((1, "bfloat16"), (1024, "bfloat16"), (1, "float32")):
            model = of_a_model(batch, 2048, dtype, LONG_WORKLOAD)
            cell = make_cell(passes=("fw", "bw", "fwbw"), platform=platform, **model).changed(engine=engine)
            layers = {LONG_LAYER: 1e-4 * pace, "fc": 1e-5}
            repetitions = [
                make_repetition(k * pace * batch * 1.23e-4, layers_s=layers) for k in (0.8, 1, 1.2)
            ]
            timed = [r.changed(timings=dict.fromkeys(cell.passes, r.timings["fw"])) for r in repetitions]
            records.append(make_record(timed, cell=cell, warnings=["high spread: 20%", "drift: 9%"], **where))
    records.append(
        make_record([], cell=cell.changed(engine=make_engine("broken")), reason=LONG_REASON, **where)
    )
    records += make_history(make_cell(LONG_ENGINE, workload="tracked", problem=Gemm(3, 3, 3)))[12:28]
    for i in (1, 2, 3):
        problem, gpu = Gemm(10 * i, 10, 10), "NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition"
        records.append(make_import(LONG_ENGINE, problem, f"gemm{i}", gpu, min_s=i * 1.23e-7))
        cell = make_cell(LONG_ENGINE, workload=f"gemm{i}", problem=problem, platform=platform)
        records.append(make_record([i * 1e-5], cell=cell, **where))
    return records


def make_tag(name, records, day=0, **changes):
    ids = tuple(each.id for each in records)
    fields = {"origin": "mine", "user": "me", "date": START + timedelta(days=day)} | changes
    return Tag(name=name, records=ids, **fields)


def make_version(name, size, seconds, code, day, **changes):
    """A record of one version of an engine's code. Without seconds it has failed."""
    cell = make_cell(workload=name, problem=Gemm(size, 8, 8)).changed(engine=make_engine(code_hash=code * 16))
    return make_record(around(seconds) if seconds else [], day, cell=cell, **changes)


def make_paired_run(old, new, ratio):
    """The two records of a replay in which these records' code took turns, on a machine twice as slow."""

    def side(record, factor):
        repetitions = [
            make_repetition(2 * old.values("fw")[0] * factor(turn)).changed(
                started=START + timedelta(days=9, seconds=turn),
                finished=START + timedelta(days=9, seconds=turn + 0.5),
            )
            for turn in range(8)
        ]
        software = record.software.changed(restored=True)
        return record.changed(id="", repetitions=tuple(repetitions), replay_of=old.id, software=software)

    return side(old, lambda _: 1), side(new, lambda turn: ratio * (1.002 if turn % 2 else 0.998))


def before_and_after(store):
    """Adds two tags with a cell for each verdict, and then a newer record of one cell, which has no tag."""
    old = {"slowed": 1.0, "sped": 1.0, "steady": 1.0, "broke": 1.0, "dropped": 1.0}
    new = {"slowed": 1.5, "sped": 0.5, "steady": 1.0, "broke": None, "added": 1.0}
    sizes = {name: size for size, name in enumerate(old | new, 1)}
    for day, (name, times, code) in enumerate([("before", old, "a"), ("after", new, "b")]):
        records = [
            make_version(work, sizes[work], time, code, day, reason=None if time else "wrong output")
            for work, time in times.items()
        ]
        store.annotate(make_tag(name, map(store.add, records), day, note=f"{name} the new tiles"))
    store.add(make_version("slowed", sizes["slowed"], 3.0, "c", 2))
