"""What `replay` and `compare` do. Everything is looked up and allowed before anything runs or is written."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from ...kernels.problems import UserProblem
from ..analysis.comparison import Comparison, compare_stored, shared_passes
from ..analysis.rows import index_of
from ..analysis.verdict import Rule
from ..base.errors import InputError, counted, notify
from ..engines.authorship import note_of
from ..engines.registry import EngineSource
from ..exchange.bundle import Bundle, check_record, read_bundle
from ..exchange.models import locate
from ..records.schema import Record
from ..records.store import Store
from .code import CodeFinder, all_trusted
from .pairing import why_in_vain, why_not_paired
from .session import Session, Side


@dataclass(frozen=True)
class Options:
    paired: bool = False
    trust: bool = False
    engine: str | None = None
    budget_s: float = 120.0
    rule: Rule = field(default_factory=Rule)
    stored: bool = False  # With neither this nor `paired`, a record is paired if it can be.

    def __post_init__(self) -> None:
        if self.paired and self.stored:
            raise InputError("--paired runs the record's code again and --stored does not, so give only one")


def replay(store: Store, ids: Sequence[str], baseline: Path | None, options: Options) -> Iterator[Comparison]:
    bundle = read_bundle(baseline) if baseline else Bundle()
    named = [find_record(store, each) for each in ids]
    records = {record.id: record for record in (*named, *_newest_good(bundle, store))}
    if not records:
        raise InputError(
            f"{baseline} has no record with a time that benchbook measured"
            if baseline
            else "give an ID, or --baseline BUNDLE"
        )
    for record in records.values():
        require_runnable(record)
    finder = CodeFinder(store, options.trust, bundle.snapshots, baseline)
    models = {record.id: locate(record, store, bundle.models) for record in records.values()}

    def todays_code(record: Record) -> EngineSource:
        if options.engine:
            return finder.named(options.engine, record)
        # In a gate, the user means to judge code of their own, rather than to try someone else's.
        is_gate = bool(baseline or (options.paired and note_of(record.cell.engine.code_hash)))
        return finder.today(record, is_gate)

    tests = sum(len(record.cell.passes) for record in records.values())
    session = Session(store, options.rule.shared_by(tests), options.budget_s)

    def plan(record: Record) -> Callable[[], Comparison]:
        recorded = finder.recorded(record) if options.paired else None
        after = Side(record, todays_code(record), models[record.id], finder.workload(record))
        if recorded:
            return partial(session.paired, replace(after, source=recorded), after)
        if options.stored or not (record.repetitions and session.is_here(record)):
            return partial(session.apart, after)
        if why := why_not_paired(after, finder):
            return partial(_on_stored_times, session, after, why)
        return partial(_paired_if_telling, session, replace(after, source=finder.recorded(record)), after)

    plans = all_trusted(partial(plan, record) for record in records.values())
    bundle.merge_into(store)
    return (each() for each in plans)


def _paired_if_telling(session: Session, before: Side, after: Side) -> Comparison:
    comparison = session.paired(before, after)
    return _on_stored_times(session, after, why) if (why := why_in_vain(comparison)) else comparison


def _on_stored_times(session: Session, side: Side, why: str) -> Comparison:
    return replace(session.apart(side), notes=(f"The verdict is on the stored times, since {why}.",))


def compare(store: Store, first: str, second: str, options: Options) -> Comparison:
    old, new = find_record(store, first), find_record(store, second)
    passes = shared_passes(old, new)
    if old.cell.problem != new.cell.problem or not passes:
        old_is, new_is = (
            f"{each.id} is {each.cell.title} ({', '.join(each.cell.passes)})" for each in (old, new)
        )
        versions = {
            each.cell.problem.code for each in (old, new) if isinstance(each.cell.problem, UserProblem)
        }
        edited = "; their workload files differ" * (len(versions) > 1)
        raise InputError(f"these records do different work: {old_is}, and {new_is}{edited}")
    rule = options.rule.shared_by(len(passes))
    if not options.paired:
        return compare_stored(old, new, rule)
    sides = recorded_sides(old, new, CodeFinder(store, options.trust, {}))
    return Session(store, rule, options.budget_s).paired(*sides)


def recorded_sides(old: Record, new: Record, finder: CodeFinder) -> tuple[Side, Side]:
    """Returns two records of the same work, each with its own code."""
    model = locate(old, finder.store)

    def side(record: Record) -> Side:
        return Side(record, finder.recorded(record), model, finder.workload(record))

    before, after = all_trusted(partial(side, each) for each in (old, new))
    return before, after


def find_record(store: Store, prefix: str) -> Record:
    """Finds a record that may be judged."""
    record = index_of(store).find(prefix)
    if retraction := store.retractions(notify).get(record.id):
        raise InputError(f"{retraction}; `benchbook retract --undo {record.id}` restores it")
    return require_sound(store, record)


def require_sound(store: Store, record: Record) -> Record:
    try:
        check_record(record)
    except ValueError as error:
        raise InputError(f"{store.path(record.id)}: {error}") from None
    return record


def require_runnable(record: Record) -> None:
    if record.cell.problem.op == "other":
        raise InputError(
            f"record {record.id} cannot be replayed: benchbook has no definition of its workload, "
            f"{record.cell.workload}"
        )


def _newest_good(bundle: Bundle, store: Store) -> list[Record]:
    """Picks one record for each cell, so that a bundle with a history is judged by its latest state."""
    records = sorted(bundle.records.values(), key=lambda record: (record.replay_of is None, record.order))
    retracted = bundle.retracted_in(store)
    if count := sum(record.id in retracted for record in records):
        notify(f"passing over {counted(count, 'retracted record')}")
        records = [record for record in records if record.id not in retracted]
    if imports := sum(bool(record.imported) for record in records):
        notify(f"passing over the {imports} imported from other tools: an unchecked time is no baseline")
    good = (record for record in records if record.status == "ok" and not record.imported)
    return list({record.cell.point: record for record in good}.values())
