"""Compares two records: gives a verdict for each pass, and lists all that differs between them."""

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, replace
from math import dist, hypot

from ...kernels.problems import Pass
from ..records.caveats import DISQUALIFYING
from ..records.schema import Record, Repetition, Settings, Turn
from ..records.work import work_of
from ..workloads.dtypes import TYPES
from .statistics import Statistic, layer_medians, shared_statistic, statistics_of
from .verdict import Judgement, Observation, Rule, Verdict, judge_apart

_OUTPUT_TOLERANCE = 1e-3  # relative to the projections' size; each side is within 1e-4 of the truth
_NARROW_TOLERANCE = 10  # In a narrow type, the tolerance is likewise this many times the error limit.
# Layers are not timed in turns, so a change counts only past this ratio and this share of the pass.
_LAYER_MOVE, _LAYER_SHARE = 1.2, 0.03
OTHER_FALLBACK = "the engine missed the error limits on one side and fell back to a slower way to run"
_NO_VERDICT = "so the ratio is no verdict on the code; `replay --paired` runs both versions alike"


@dataclass(frozen=True)
class Comparison:
    old: Record
    new: Record
    judgements: Mapping[Pass, Judgement]
    # The times of `new` were compared with this: `old` itself, or its code as it ran again beside `new`.
    baseline: Record
    turns: Turn | None = None  # how the two sides' code took turns, if both ran
    against_stored: Mapping[Pass, Judgement] | None = None  # given if `baseline` is not `old`
    notes: tuple[str, ...] = ()  # how the comparison was made, where a user would expect another way

    @property
    def stored(self) -> Mapping[Pass, Judgement]:
        """Judges the new times against those that `old` holds."""
        return self.judgements if self.against_stored is None else self.against_stored

    def moved(self, name: Pass) -> dict[str, float]:
        """Returns the layers that moved, but none unless the whole pass changed: it may be noise."""
        changed = self.judgements[name].verdict in ("slower", "faster")
        return moved_layers(self.baseline, self.new, name) if changed else {}


def shared_passes(old: Record, new: Record) -> list[Pass]:
    return [name for name in old.cell.passes if name in new.cell.passes]


def observe(repetition: Repetition, name: Pass) -> Observation:
    """Pairs a time with the machine's pace. On a GPU that is its clock, which the host's canary misses."""
    timing = repetition.timings[name]
    if timing.gpu:
        return Observation(timing.value, 1 / timing.gpu.sm_mhz if timing.gpu.sm_mhz else None, on_gpu=True)
    return Observation(timing.value, timing.canary_s)


def observations(record: Record, name: Pass) -> list[Observation]:
    return [observe(each, name) for each in record.repetitions]


def compare_stored(old: Record, new: Record, rule: Rule) -> Comparison:
    passes = shared_passes(old, new)
    if old.imported or new.imported:
        return Comparison(old, new, {name: _judge_imported(old, new, name) for name in passes}, old)
    if old.status == new.status == "ok":
        judgements = {
            name: judge_apart(observations(old, name), observations(new, name), rule) for name in passes
        }
        return Comparison(old, new, qualify(judgements, old, new), old)
    return Comparison(old, new, dict.fromkeys(passes, without_times(old, new)), old)


def compared_by(old: Record, new: Record, name: Pass) -> Statistic | None:
    """Returns the statistic to compare by, or None if a side has no time or the two have none in common."""
    before, after = statistics_of(old, name), statistics_of(new, name)
    return shared_statistic([before, after]) if before and after else None


def _judge_imported(old: Record, new: Record, name: Pass) -> Judgement:
    """Gives at most a ratio, since we know neither how another tool timed nor whether it was right."""
    if not new.imported and new.status != "ok":
        return without_times(old, new)
    verdict: Verdict = "inconclusive" if is_same_machine(old, new) else "other-machine"
    before, after = statistics_of(old, name), statistics_of(new, name)
    if not (before and after):
        timeless = new if before else old
        return Judgement("inconclusive", reason=f"{timeless.id} has no time: {timeless.reason}")
    if not (statistic := compared_by(old, new, name)):
        return Judgement(verdict, reason=f"one has only a {before.kind}, and the other a {after.kind}")
    reason = f"an imported time is unchecked, so the ratio ({statistic} over {statistic}) is no verdict"
    return Judgement(verdict, after.known[statistic] / before.known[statistic], reason=reason)


def without_times(old: Record, new: Record) -> Judgement:
    if new.status != "ok":
        cause = new.reason if new.status == "failed" else f"it cannot run here: {new.reason}"
        return Judgement("failed", reason=cause)
    return Judgement("inconclusive", reason=f"the new code is right, but the old has no time: {old.reason}")


def is_same_machine(old: Record, new: Record) -> bool:
    gpus = {old.cell.gpu, new.cell.gpu} - {None}
    return (old.fingerprint, old.origin) == (new.fingerprint, new.origin) and len(gpus) < 2


def other_types(old: Record, new: Record) -> str | None:
    """Says that the two records are in different number types, if they are."""
    before, after = work_of(old).dtype, work_of(new).dtype
    if before == after:
        return None
    return f"the types differ ({before} -> {after}), so the ratio is no verdict on the code"


def qualify(judgements: Mapping[Pass, Judgement], old: Record, new: Record) -> dict[Pass, Judgement]:
    """Withdraws the verdicts, but keeps the ratios, if two separate runs differ in more than their code."""
    assert old.settings and new.settings, "imports are judged apart"
    verdict: Verdict = "inconclusive"
    if not is_same_machine(old, new):
        verdict = "other-machine"
        reason = "these are two machines, so the ratio is no verdict on the code; --paired runs both here"
    elif types := other_types(old, new):
        reason = types
    elif old.settings.method.timing != new.settings.method.timing:
        reason = "the measuring method has changed; --paired runs both alike"
    elif (
        len({old.cell.threads, new.cell.threads} - {None}) > 1
        or old.settings.cold_cache != new.settings.cold_cache
        or old.settings.cpus != new.settings.cpus
    ):
        reason = f"the threads, CPUs or cold_cache differ, {_NO_VERDICT}"
    elif old.cell.engine.name == new.cell.engine.name and old.cell.trains != new.cell.trains:
        reason = "only one side could pack its weights, having no fwbw pass; --paired runs both alike"
    elif old.fallback != new.fallback and old.cell.engine.name == new.cell.engine.name:
        reason = OTHER_FALLBACK
    elif names := differing_variables(old.settings, new.settings):
        remedy = f"put them in platforms/{old.cell.platform}.yaml"
        reason = f"variables differ ({', '.join(names)}; for a replay, {remedy}), {_NO_VERDICT}"
    else:
        judgements = disqualify(judgements, old, new)
        if "fwbw" in judgements and _loops_halves(old) != _loops_halves(new):
            reason = "one side looped the forward and backward calls apart; --paired runs both alike"
            judgements["fwbw"] = replace(judgements["fwbw"], verdict=verdict, reason=reason)
        return judgements
    return {name: replace(each, verdict=verdict, reason=reason) for name, each in judgements.items()}


def disqualify(judgements: Mapping[Pass, Judgement], old: Record, new: Record) -> dict[Pass, Judgement]:
    """Withdraws the verdicts, but keeps the ratios, unless both times surely measure the same work."""
    doubts = (
        f"the {side} time is in doubt ({each})"
        for side, record in (("new", new), ("old", old))
        for each in record.warnings
        if each.kind in DISQUALIFYING
    )
    if not (reason := next(doubts, None) or other_types(old, new)):
        return dict(judgements)
    return {name: replace(each, verdict="inconclusive", reason=reason) for name, each in judgements.items()}


def _is_guarded(record: Record) -> bool:
    return bool(record.settings and record.settings.method.is_guarded)


def _loops_halves(record: Record) -> bool:
    """Before method 3, a user's convolution made all of a sample's forward calls first."""
    engine = record.cell.engine
    is_users = bool(engine.code_hash) and engine.version == (engine.code_hash or "")[:8]
    is_looped = any(each.timings["fwbw"].calls_per_sample > 1 for each in record.repetitions)
    return is_users and engine.device == "cpu" and is_looped and not _is_guarded(record)


def differing_variables(old: Settings, new: Settings) -> list[str]:
    """Ignores the choice of card: the cell names its GPU, and its number varies between a cluster's jobs."""
    names = (old.environment.keys() | new.environment.keys()) - {"CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"}
    return sorted(name for name in names if old.environment.get(name) != new.environment.get(name))


def outputs_agree(old: Record, new: Record) -> bool | None:
    """Returns None if the two had different inputs, or if one has no output."""
    if not (old.settings and new.settings) or other_types(old, new):
        return None
    if (old.settings.seed, old.settings.method.inputs) != (new.settings.seed, new.settings.method.inputs):
        return None
    before, after = (each.repetitions[0].projections if each.repetitions else {} for each in (old, new))
    pairs = [(before[name], after[name]) for name in before if len(after.get(name, ())) == len(before[name])]
    tolerance = max(_output_tolerance(old), _output_tolerance(new))
    return all(dist(a, b) <= tolerance * max(hypot(*a), 0.1) for a, b in pairs) if pairs else None


def _output_tolerance(record: Record) -> float:
    if not (dtype := TYPES[record.cell.dtype]).is_narrow:
        return _OUTPUT_TOLERANCE
    limits = (check.limit for each in record.repetitions for check in each.checks)
    return _NARROW_TOLERANCE * max([dtype.unit, *limits])


def differences(old: Record, new: Record, ignored: Collection[str] = ()) -> list[str]:
    before, after = _facts(old), _facts(new)
    if old.imported or new.imported:  # A fact that an import does not state is not a difference.
        before, after = (
            {name: each[name] for name in before if before[name] and after.get(name)}
            for each in (before, after)
        )
    return [
        f"{name}: {before.get(name) or 'none'} -> {after.get(name) or 'none'}"
        for name in before | after
        if before.get(name) != after.get(name) and name not in ignored
    ]


def moved_layers(old: Record, new: Record, name: Pass) -> dict[str, float]:
    """Maps each layer that moved to new time over old, largest move first, but only if the code changed."""
    if old.cell.engine.code_hash == new.cell.engine.code_hash or not is_same_machine(old, new):
        return {}
    if _is_guarded(old) != _is_guarded(new):  # Only one side's layers were timed warm.
        return {}
    before, after = layer_medians(old, name), layer_medians(new, name)
    moves = {
        layer: abs(after[layer] - before[layer]) for layer in before if before[layer] and after.get(layer)
    }
    least = _LAYER_SHARE * sum(before.values())
    ratios = {layer: after[layer] / before[layer] for layer in sorted(moves, key=lambda layer: -moves[layer])}
    return {
        k: ratio for k, ratio in ratios.items() if moves[k] > least and max(ratio, 1 / ratio) > _LAYER_MOVE
    }


def _settings_facts(settings: Settings) -> dict[str, object]:
    return {
        **{f"variable {name}": repr(value) for name, value in settings.environment.items()},
        **{f"{name} version": version for name, version in settings.method.model_dump().items()},
        "seed": str(settings.seed),
        "num_batches": settings.num_batches,
        "cold_cache": settings.cold_cache,
        "pinned CPUs": settings.cpus,
    }


def _facts(record: Record) -> dict[str, object]:
    cell, software, settings = record.cell, record.software, record.settings
    machine = {key: value for key, value in asdict(record.machine).items() if key not in ("unknown", "gpus")}
    algorithms = record.repetitions[0].algorithms if record.repetitions else {}
    libraries = software.packages | cell.engine.libraries
    return {
        "dtype": record.dtype,
        "engine": cell.engine.name,
        "code": cell.engine.code_hash,
        "commit": software.commit,
        "project commit": software.project and software.project.label,
        "benchbook": software.benchbook,
        "python": software.python,
        **{f"library {name}": version for name, version in libraries.items()},
        **(_settings_facts(settings) if settings else {"engine version": cell.engine.version}),
        "passes": ", ".join(cell.passes) if settings else None,
        "threads": cell.threads,
        "origin": record.origin,
        "GPU": cell.gpu,
        **{f"machine {name}": value for name, value in machine.items()},
        "machine gpus": ", ".join(gpu.name for gpu in record.machine.gpus),
        **{f"algorithm {name}": choice for name, choice in algorithms.items()},
    }
