"""Records as the page's rows: which are current, their order, and the fields that the scripts read."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from ....kernels.problems import UserProblem
from ...analysis.newest import newest_of_each_series
from ...analysis.ranking import comparable, fastest_first, ranked, standing_in, tier
from ...analysis.rows import PASSES, family_and_setting, is_disqualified, row, variant_order
from ...analysis.statistics import peaks_of, statistics_of
from ...analysis.tuning import Sweep, sweeps_in
from ...records.index import Entry, Row
from ...records.schema import Record
from ...records.work import work_of
from ...workloads.definitions import definition_of

Place = tuple[str | None, ...]
_LONGEST_TEXT = 200  # Longer text is cut, and the raw record has the rest.
_COPIED = (
    *("id", "alias", "type", "engine", "engine_version", "workload", "workload_id", "batch_size"),
    *("num_batches", "repetitions", "threads", "gflops", "gbytes_per_s", "platform", "machine", "cpu"),
    *("gpgpu", "os", "status", "reason", "checked", "rel_error", "user", "date", "replay", "source"),
    *("sequence_length", "dtype"),
)


def place(record: Record) -> Place:
    """Identifies a platform's CPUs, or one of its GPUs. An import without a platform goes by its source."""
    cell = record.cell
    source = None if cell.platform else record.source
    return record.origin, record.fingerprint, cell.gpu, cell.platform, source


class Shown(NamedTuple):
    record: Record
    row: Row  # the record's row in the tables
    fields: dict[str, Any]  # what the page's scripts read

    @classmethod
    def of(cls, record: Record) -> "Shown":
        each = row(record)
        return cls(record, each, _fields(record, each))


def current(records: Iterable[Record]) -> set[str]:
    """Returns the ID of the newest record of each cell on each machine.

    The old side of a paired replay says nothing of today's code, so it counts only if there is no other.
    """
    by_recency = sorted(records, key=lambda record: (not record.software.restored, record.order))
    return {record.id for record in newest_of_each_series(by_recency)}


def with_ratios(shown: Sequence[Shown], cells: set[str]) -> list[Shown]:
    """Ranks the records whose IDs are in `cells`, as the summary does. Rivals share a number in `rivals`."""
    entries = [Entry.of(each.record, each.row) for each in shown if each.record.id in cells]
    groups = [group for group in comparable(entries) if len(group) > 1]
    numbers = {entry.id: number for number, group in enumerate(groups) for entry in group}
    rows = {each["id"]: each for each in ranked((entry for group in groups for entry in group), groups)}
    tunings = {key: found for each in sweeps_in(list(rows.values())) for key, found in _tuning_fields(each)}

    def rival(record: Record, fields: dict[str, Any]) -> Shown:
        standings = {name: standing_in(rows[record.id], name) for name in PASSES}
        ratios = {name: known(each._asdict() | {"to": None}) for name, each in standings.items() if each}
        more = {"rivals": numbers[record.id], "ratios": ratios} | tunings.get(record.id, {})
        return Shown(record, rows[record.id], fields | more)

    return [rival(each.record, each.fields) if each.record.id in rows else each for each in shown]


def _tuning_fields(sweep: Sweep) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields each setting's ID and its standing. The best one also gets its lead."""
    others = {"runner_up": sweep.others[0]["id"], "level": [each["id"] for each in sweep.level]}
    lead = known(sweep.lead._asdict() | others | {"to": None, "beyond_noise": sweep.is_beyond_noise})
    for each in (sweep.best, *sweep.others):
        own = {key: each[f"setting_{key}"] for key in ("standing", "pass", "ratio")}
        tuning = {"tuning": known(own | {"to": sweep.best["id"]})}
        yield each["id"], tuning | {"lead": lead} if each is sweep.best else tuning


def in_reading_order(shown: Sequence[Shown]) -> list[Shown]:
    """Sorts by kind, then by when the workload was first measured, and then as the summary does.

    Networks come first, then the operators by name, and last the workloads that benchbook cannot run.
    """
    records = (each.record for each in shown)
    ours_first = sorted(records, key=lambda r: (bool(r.imported), r.order[0], _natural(r.cell.workload)))
    workloads = {key: i for i, key in enumerate(dict.fromkeys(each.cell.workload_id for each in ours_first))}
    models: dict[str, int] = {}  # The sequence lengths of a model share its name, but not its ID.
    for cell in (each.cell for each in ours_first if each.cell.sequence_length):
        models.setdefault(cell.workload, workloads[cell.workload_id])
    by_time = fastest_first(each.row for each in shown)

    def rank(each: Shown) -> tuple[object, ...]:
        cell, op = each.record.cell, each.record.cell.problem.op
        own = workloads[cell.workload_id]
        first = models[cell.workload] if cell.sequence_length else own
        work = (op != "network", op == "other", op, first, *variant_order(each.row), own)
        return (
            *work,
            work_of(each.record).function or "",
            *tier(each.row),
            not each.row["checked"],
            *by_time(each.row),
        )

    return sorted(shown, key=rank)


def place_names(records: Sequence[Record]) -> dict[Place, str]:
    """Names each place by its processor, and adds as much as it takes to tell it from the others."""
    newest = {place(record): record for record in records}
    names = {key: _hardware(each) or "unknown machine" for key, each in newest.items()}
    details: tuple[Callable[[Record], str | None], ...] = (
        lambda record: record.cell.platform,
        lambda record: record.source if record.imported else record.user,
        lambda record: record.fingerprint,
        lambda record: record.origin,
    )
    for detail in details:
        namesakes = defaultdict(list)
        for key, name in names.items():
            namesakes[name].append(key)
        for keys in namesakes.values():
            texts = {key: detail(newest[key]) for key in keys}
            if len(set(texts.values())) > 1:
                names |= {key: f"{names[key]} ({_short(text)})" for key, text in texts.items() if text}
    seen: Counter[str] = Counter()  # The scripts tell machines apart by name, so each must be unique.
    for key, name in names.items():
        seen[name] += 1
        names[key] += f" #{seen[name]}" * (seen[name] > 1)
    return names


def _fields(record: Record, each: Row) -> dict[str, Any]:
    """Returns the fields that the scripts read, without those that are unknown or false."""
    problem, project, peaks = record.cell.problem, record.software.project, peaks_of(record)
    family, setting = family_and_setting(each)
    times = {name: found for name in PASSES if (found := statistics_of(record, name))}
    timings = (timing for repetition in record.repetitions for timing in repetition.timings.values())
    layers = max((len(timing.layers_s) for timing in timings), default=0)
    fields = {key: each[key] for key in _COPIED} | {
        "op": problem.op,
        "passes": ", ".join(name for name in PASSES if name in record.cell.passes),
        **_problem_fields(record),
        "family": family if setting else None,
        "setting": setting or None,
        "imported": record.imported is not None,
        "unchecked": record.unchecked,
        "disqualified": is_disqualified(each),
        "warnings": [_short(each.kind) for each in record.warnings],
        "commit": project.commit + "-dirty" * bool(project.dirty) if project else record.software.commit,
        "times": {name: known(vars(found)) for name, found in times.items()},
        "peaks": peaks and [rounded(peaks.gflops), rounded(peaks.gbytes_per_s)],
        "layers": layers or None,
        "cold_layers": bool(layers and record.settings and not record.settings.method.is_guarded),
    }
    return known(fields)


def _problem_fields(record: Record) -> dict[str, str]:
    problem = record.cell.problem
    if isinstance(problem, UserProblem):
        return {"function": problem.function, "workload_code": problem.code}
    return (
        {} if problem.op == "network" or problem.op == "other" else {"shape": definition_of(problem).label()}
    )


def rounded(value: float) -> float:
    """Keeps twice the digits that the page shows, which takes a third of the bytes of a full float."""
    return float(f"{value:.6g}")


def known(fields: dict[str, Any]) -> dict[str, Any]:
    """Drops the fields that are unknown or false, rounds the numbers and cuts long texts."""
    kept = {key: value for key, value in fields.items() if value is not None and value is not False}
    numbers = {key: rounded(value) for key, value in kept.items() if isinstance(value, float)}
    texts = {key: value[:_LONGEST_TEXT] for key, value in kept.items() if isinstance(value, str)}
    return kept | numbers | texts


def _natural(name: str) -> str:
    """Returns a sort key by which m64 comes before m128."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name)


def _hardware(record: Record) -> str:
    """Names the processor. "Intel(R) Xeon(R) CPU E5-2650 v3 @ 2.30GHz" becomes "Intel Xeon E5-2650 v3"."""
    cpu = re.sub(r"\((R|TM)\)|(?<=\)) CPU(?= [^@])|@ [\d.]+GHz$", "", record.machine.cpu or "")
    return _short(record.cell.gpu or cpu or record.machine.name or record.cell.platform or "")


def _short(text: str) -> str:
    return " ".join(text[:_LONGEST_TEXT].split())
