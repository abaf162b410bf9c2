"""Made-up records, and the inputs and answers of a problem."""

from datetime import UTC, datetime, timedelta
from statistics import fmean

from benchbook.kernels.problems import Gemm
from benchbook.platforms.facts import Machine
from benchbook.workflow.records.schema import (
    Cell,
    Check,
    Contest,
    Engine,
    Method,
    Ratio,
    Record,
    Repetition,
    Settings,
    Software,
    Timing,
)
from benchbook.workflow.workloads.definitions import definition_of
from benchbook.workflow.workloads.streams import Streams

START = datetime(2026, 1, 1, tzinfo=UTC)


def make_cell(engine="made-up", **changes):
    fields = {"workload": "product", "problem": Gemm(100, 100, 100), "passes": ("fw",), "platform": "local"}
    return Cell(**fields | {"engine": Engine(name=engine, device="cpu"), "threads": 2} | changes)


def make_settings():
    return Settings(seed=0, repetitions=3, num_batches=5, timeout_s=9, method=Method())


def make_repetition(samples, **timing):
    timing = {"calls_per_sample": 1, "first_call_s": 0, "warmup_s": 0, "canary_s": 1e-4} | timing
    return Repetition(
        started=START,
        finished=START,
        setup_s=0,
        check_s=0,
        timings={"fw": Timing(samples_s=samples if isinstance(samples, list) else [samples], **timing)},
        checks=[Check(kind="output", name="c", rel_error=1e-7, limit=1e-4, max_error=1e-6)],
    )


def make_record(times=(1.0, 1.0, 1.0), day=0, **changes):
    machine = Machine(cpu="Example CPU", affinity=2)
    fields = {
        "date": START + timedelta(days=day),
        "user": "me",
        "origin": "mine",
        "status": "ok" if times else "failed",
        "cell": make_cell(),
        "settings": make_settings(),
        "fingerprint": machine.fingerprint,
        "machine": machine,
        "software": Software(benchbook="0", python="3", packages={}, commit=None),
        "repetitions": [each if isinstance(each, Repetition) else make_repetition(each) for each in times],
    }
    return Record(**fields | changes)


def make_contest(records, ratios=None, by="sample"):
    """Makes the records rivals. A ratio is that of the means, unless `ratios` has it by engine names."""

    def ratio(own, rival, name):
        names, stated = (own.cell.engine.name, rival.cell.engine.name), ratios or {}
        of_means = fmean(own.values(name)) / fmean(rival.values(name))
        value = stated.get(names) or (1 / stated[names[::-1]] if names[::-1] in stated else of_means)
        return Ratio(value=value, interval=(value / 1.25, value * 1.25), by=by)

    def contest(own):
        rivals = (each for each in records if each is not own)
        found = {each.key: {name: ratio(own, each, name) for name in own.cell.passes} for each in rivals}
        return Contest(id=records[0].key, ratios=found)

    return [each.changed(contest=contest(each)) for each in records]


def make_inputs(problem, seed, draw=0, model=None):
    """Makes the inputs of every pass."""
    return definition_of(problem, model).inputs(Streams(seed, draw), ("fw", "fwbw"))


def make_answers(problem, passes, seed, model=None):
    return definition_of(problem, model).answers(passes, seed)


def make_version(code, times=(1.0, 1.01, 0.99), day=0, commit=None, **cell):
    """Makes a record of the engine `mine` at the code numbered `code`."""
    engine = Engine(name="mine", device="cpu", code_hash=f"a{code:015x}")
    record = make_record(times, day, cell=make_cell(**cell).changed(engine=engine))
    return record.changed(software=record.software.changed(commit=commit))


def make_paired_run(old, new, ratio, day=100):
    """Makes the two records that a paired run of these records' code would store."""

    def side(record, factor):
        repetitions = []
        for number, noise in enumerate([1.0, 1.002, 0.998, 1.001, 0.999]):
            start, seconds = START + timedelta(days=day, seconds=10 * number), 1 + number  # The pace drifts.
            each = make_repetition([seconds * (factor * noise if factor else 1)] * 3)
            repetitions.append(each.changed(started=start, finished=start + timedelta(seconds=5)))
        software = record.software.changed(restored=True)
        return record.changed(date=start, replay_of=record.key, repetitions=repetitions, software=software)

    return [side(old, None), side(new, ratio)]
