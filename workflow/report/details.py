"""Prints one record, or one machine, in full."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import median

from ...platforms.facts import Machine
from ..analysis.statistics import layer_medians, peaks_of, rates, spread_of, statistics_of, summarise
from ..records.annotations import Retraction, Tag
from ..records.caveats import Kind
from ..records.schema import Imported, Record, Settings
from .terminal import print_lines, print_table
from .text import duration, figure, size, span
from .workloads import Facts, assignments, check_facts, workload_facts

_LAYERS_SHOWN = 12
_NO_HEADS = ("", "")  # A table of facts has two columns and no heading.


def print_record(
    record: Record,
    rivals: Mapping[str, str] | None = None,
    tags: Mapping[str, Tag] | None = None,
    retraction: Retraction | None = None,
) -> None:
    """`rivals` names the records that this one took turns with, by their keys."""
    tagged = [("tag", label + f": {each.note}" * bool(each.note)) for label, each in (tags or {}).items()]
    print_table(_NO_HEADS, _known([("RETRACTED", retraction), *_about(record), *tagged]))
    if record.imported:
        _print_imported(record, record.imported)
        return
    if record.repetitions:
        _print_times(record)
        _print_samples(record)
        _print_ratios(record, rivals or {})
        _print_evidence(record)
        _print_layers(record)
    _print_section(_NO_HEADS, _machine_facts(record.machine))
    if record.log:
        print_lines(["", "log:", record.log])


def print_machine(machine: Machine) -> None:
    print_table(_NO_HEADS, _machine_facts(machine))


def _print_section(
    heads: Sequence[str], rows: Iterable[Sequence[object]], numeric: Sequence[str] = ()
) -> None:
    print()
    print_table(heads, rows, numeric)


def _known(facts: Facts) -> Facts:
    return [fact for fact in facts if fact[1]]


def _machine_facts(machine: Machine) -> Facts:
    def fact(name: str, text: object = None) -> object:
        if name in machine.unknown:
            return f"unknown ({machine.unknown[name]})"
        return text or getattr(machine, name) or "none"

    gpus = (gpu.name + (f", {size(gpu.memory_bytes)}" if gpu.memory_bytes else "") for gpu in machine.gpus)
    caches = (f"{name} {size(count)}" for name, count in machine.caches.items())
    limit = machine.memory_limit_bytes
    return [
        ("machine", machine.name or fact("model")),
        ("virtualization", fact("virtualization")),
        ("container", fact("container")),
        ("CPU", fact("cpu", f"{machine.cpu} ({machine.architecture})")),
        ("cores", fact("cores", f"{machine.cores}, with {machine.logical_cpus} hardware threads")),
        ("usable threads", machine.usable_cpus),
        ("caches", fact("caches", ", ".join(caches))),
        ("vector set", fact("vector")),
        ("memory", fact("memory_bytes", size(machine.memory_bytes or 0))),
        ("governor", fact("governor")),
        ("cgroup CPU quota", fact("cpu_quota")),
        ("cgroup memory", fact("memory_limit_bytes", limit and size(limit))),
        ("GPUs", fact("gpus", "; ".join(gpus))),
        ("GPU driver", fact("gpu_driver")),
        ("OS", fact("os")),
        ("kernel", fact("kernel")),
        ("fingerprint", machine.fingerprint),
    ]


def _pairs(values: dict[str, str], between: str) -> str:
    return ", ".join(f"{name}{between}{value}" for name, value in values.items())


def _about(record: Record) -> Facts:
    cell, settings = record.cell, record.settings
    engine, software = cell.engine, record.software
    code = f", code {engine.code_hash}" if engine.code_hash else ""
    return [
        ("id", record.id),
        ("status", record.status + (f": {record.reason}" if record.reason else "")),
        ("unchecked", record.unchecked),
        *(("warning", str(each)) for each in record.warnings if each.kind != Kind.UNCHECKED),
        *workload_facts(record),
        ("engine", f"{engine.name} {engine.version or ''}".strip() + code),
        ("params", assignments(engine.params.items())),
        ("platform", cell.platform),
        ("threads", cell.threads),
        ("pinned CPUs", settings and settings.cpus and ",".join(map(str, settings.cpus))),
        ("GPU", cell.gpu),
        ("sampling", settings and _sampling(settings)),
        ("date", record.date.isoformat(timespec="seconds") if record.date else "unknown"),
        ("user", record.user),
        ("replay of", record.replay_of),
        ("commit", software.commit),
        ("project commit", software.project and software.project.label),
        ("libraries", software.python and _pairs({"Python": software.python} | engine.libraries, " ")),
        ("environment", settings and _pairs(settings.environment, "=")),
    ]


def _sampling(settings: Settings) -> str:
    text = f"{settings.repetitions} repetitions of {settings.num_batches} samples, seed {settings.seed}"
    return text + ", cold cache" * settings.cold_cache


def _print_imported(record: Record, imported: Imported) -> None:
    """Prints only what the source states, with each statistic under its own name."""
    columns = [
        {"pass": name, **vars(found), "expected value": stated.expected_s, "half range": stated.half_range_s}
        for name, stated in imported.times.items()
        if (found := statistics_of(record, name))
    ]
    if columns:
        heads = [head for head in columns[0] if any(each[head] is not None for each in columns)]
        rows = ([each["pass"], *(_stated(each[head]) for head in heads[1:])] for each in columns)
        _print_section(heads, rows, heads[1:])
    machine, (gflops, gbytes_per_s) = record.machine, rates(record)
    facts: Facts = [
        ("source", record.source),
        ("its ID there", imported.alias),
        ("file's SHA-256", imported.file_sha256),
        ("repetitions", imported.repetitions),
        ("samples", imported.num_batches),
        ("type", record.cell.engine.device),
        ("dtype", imported.dtype),
        ("fw compute", gflops and f"{figure(gflops)} GFLOP/s effective"),
        ("fw bandwidth", gbytes_per_s and f"{figure(gbytes_per_s)} GB/s effective"),
        *((f"stated {name}", text) for name, text in imported.stated.items()),
        *(("assumed", text) for text in imported.assumptions),
        ("machine", machine.name or "unknown"),
        ("CPU", machine.cpu),
        ("hardware threads", machine.logical_cpus),
        ("OS", machine.os),
    ]
    _print_section(_NO_HEADS, _known(facts))


def _stated(seconds: float | None) -> str | None:
    return None if seconds is None else duration(seconds) if seconds else "0"


def _print_times(record: Record) -> None:
    rows = []
    for name in record.cell.passes:
        if summary := summarise(record.values(name)):
            timings = [each.timings[name] for each in record.repetitions if name in each.timings]
            times = (None if each is None else duration(each) for each in vars(summary).values())
            samples = sum(len(timing.samples_s) for timing in timings)
            calls = sorted(timing.calls_per_sample for timing in timings)
            rows.append([name, *times, samples, span(calls), duration(timings[0].first_call_s)])
    heads = ["pass", "min", "median", "mean", "max", "std", "samples", "calls per sample", "first call"]
    _print_section(heads, rows, heads[1:])


def _print_samples(record: Record) -> None:
    rows = [
        [name, *map(duration, (found.p5, found.median, found.p95)), f"{found.relative_std:.1%}"]
        for name in record.cell.passes
        if (found := spread_of(record, name))
    ]
    if rows:
        heads = ["samples of", "p5", "median", "p95", "spread (std / mean)"]
        _print_section(heads, rows, heads[1:])


def _print_ratios(record: Record, rivals: Mapping[str, str]) -> None:
    rows = [
        [
            rivals.get(key, "a record that is not here"),
            name,
            figure(ratio.value),
            ratio.interval and " to ".join(map(figure, ratio.interval)),
            ratio.by,
        ]
        for key, passes in (record.contest.ratios if record.contest else {}).items()
        for name, ratio in passes.items()
    ]
    if rows:
        heads = ["time over that of", "pass", "ratio", "95% interval", "turns by"]
        _print_section(heads, rows, heads[2:4])


def _print_evidence(record: Record) -> None:
    facts: Facts = []
    first, peaks = record.repetitions[0], peaks_of(record)
    ceilings = (peaks.gflops, peaks.gbytes_per_s) if peaks else (None, None)
    for name, unit, rate, peak in zip(
        ("compute", "bandwidth"), ("GFLOP/s", "GB/s"), rates(record), ceilings, strict=True
    ):
        if rate:
            share = f", {rate / peak:.0%} of the measured peak of {figure(peak)}" if peak else ""
            facts.append((f"fw {name}", f"{figure(rate)} {unit} effective{share}"))
    if memory := max(each.peak_memory_bytes or 0 for each in record.repetitions):
        facts.append(("peak memory", size(memory)))
    facts.append(("setup", ", ".join(duration(each.setup_s) for each in record.repetitions)))
    if compiling := [each.compile_s for each in record.repetitions if each.compile_s is not None]:
        facts.append(("of which compiling", ", ".join(map(duration, compiling))))
    if paces := [t.canary_s for each in record.repetitions for t in each.timings.values() if t.canary_s]:
        spread = f"from {duration(min(paces))} to {duration(max(paces))}"
        facts.append(("canary", f"{duration(median(paces))}, {spread}"))
    if gpu := next((timing.gpu for timing in first.timings.values()), None):
        facts.append(("GPU clocks", f"{gpu.sm_mhz} MHz, memory {gpu.memory_mhz} MHz, at {gpu.celsius} °C"))
    facts += check_facts(record)
    layers = {layer for name in record.cell.passes for layer in layer_medians(record, name)}
    choices = [(name, choice) for name, choice in first.algorithms.items() if name not in layers]
    _print_section(_NO_HEADS, [*facts, *choices[:_LAYERS_SHOWN]])


def _print_layers(record: Record) -> None:
    first = record.repetitions[0]
    times = {name: medians for name in record.cell.passes if (medians := layer_medians(record, name))}
    if not times:
        return
    longest = list(times.values())[-1]
    slowest = sorted(longest, key=lambda layer: -longest[layer])[:_LAYERS_SHOWN]
    rows = []
    for layer in slowest:
        cells = (duration(each[layer]) if layer in each else None for each in times.values())
        rows.append([layer, *cells, first.algorithms.get(layer)])
    heads = [f"slowest {len(slowest)} of {len(longest)} layers", *times, "algorithm"]
    _print_section(heads, rows, list(times))
    shares = (
        f"{sum(each.values()) / median(record.values(name)):.0%} of {name}" for name, each in times.items()
    )
    print_lines([f"All layers add up to {', '.join(shares)}."])
    if record.settings and not record.settings.method.is_guarded:
        print_lines(["These are single cold timings, so they may overstate."])
