"""What `compare` does with tags. Everything is looked up and allowed before anything runs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from ..analysis.comparison import Comparison, compare_stored
from ..analysis.rows import index_of
from ..analysis.suites import SuiteComparison, doubting_same, is_one_time, match, with_itself
from ..base.errors import InputError, counted, notify, show_status
from ..records.index import Unresolved
from ..records.schema import Record
from ..records.selection import find_tag, records_of, tags_called
from ..records.store import Store
from ..records.work import title_of
from .code import CodeFinder, all_trusted
from .pairing import is_false, why_in_vain, why_not_paired_with
from .requests import Options, find_record, recorded_sides, require_sound
from .session import Session, Side


@dataclass(frozen=True)
class Operand:
    """One side of `compare`: a tag's records, or a single record."""

    label: str
    records: tuple[Record, ...]
    is_tag: bool = False
    note: str | None = None


def operand(store: Store, text: str) -> Operand:
    """An ID or alias that resolves wins over a tag."""
    tags = tags_called(text, store.tags(lambda _: None))
    try:
        record = index_of(store).find(text)
    except Unresolved as error:
        if not tags:
            try:
                find_tag(store, text)
            except InputError as no_tag:
                raise InputError(f"{error}\n  {no_tag}") from None
        tag = find_tag(store, text)
        records = tuple(require_sound(store, each) for each in records_of(store, tag))
        return Operand(text.strip(), records, is_tag=True, note=tag.note)
    if tags:
        notify(f"{text!r} is taken for the record {record.id}; for the tag, write {tags[0].full_name}")
    return Operand(record.id, (find_record(store, record.id),))


def compare_tags(store: Store, old: Operand, new: Operand, options: Options) -> SuiteComparison:
    matching = match(old.records, new.records)
    if not matching.pairs:
        first, second = (f"{each.label} has {_example(each)}" for each in (old, new))
        raise InputError(f"the two sides have no cell in common: {first}, and {second}")
    rule, finder = matching.rule_for_each(options.rule), CodeFinder(store, options.trust, {})
    session = Session(store, rule, options.budget_s, show_status)

    def on_stored_times(before: Record, after: Record, why: str) -> Comparison:
        note = f"The verdict is on the stored times, since {why}."
        return replace(compare_stored(before, after, rule), notes=(note,))

    def paired_if_telling(before: Side, after: Side) -> Comparison:
        comparison = session.paired(before, after)
        why = why_in_vain(comparison)
        if comparison.new.status != "ok" and not is_false(comparison.new):
            why = f"the new side's code does not run from its snapshot ({comparison.new.reason})"
        if why:
            return on_stored_times(before.record, after.record, why)
        return doubting_same(comparison, compare_stored(before.record, after.record, rule))

    def plan(before: Record, after: Record) -> Callable[[], Comparison]:
        if is_one_time(before, after):
            return partial(with_itself, before)
        if options.stored or not (before.repetitions and after.repetitions):
            return partial(compare_stored, before, after, rule)
        if options.paired:
            return partial(session.paired, *recorded_sides(before, after, finder))
        if not (session.is_here(before) and session.is_here(after)):
            return partial(on_stored_times, before, after, "a side was measured on another machine")
        if why := why_not_paired_with(before, after, finder):
            return partial(on_stored_times, before, after, why)
        try:
            return partial(paired_if_telling, *recorded_sides(before, after, finder))
        except InputError as error:  # A model's file may be gone, for example.
            return partial(on_stored_times, before, after, f"the code cannot run again ({error})")

    plans, comparisons = all_trusted(partial(plan, *pair) for pair in matching.pairs), []
    for number, each in enumerate(plans, 1):
        comparisons.append(done := each())
        if done.baseline is not done.old:  # It was measured, which takes a while.
            verdicts = ", ".join(f"{name} {found.verdict}" for name, found in done.judgements.items())
            notify(f"[{number}/{len(plans)}] {title_of(done.new)}, {done.new.cell.engine.name}: {verdicts}")
    return SuiteComparison(matching, tuple(comparisons))


def _example(side: Operand) -> str:
    if not (records := [each for each in side.records if each.status != "skipped"]):
        return "no record that counts"
    cell = records[0].cell
    first = ", ".join(
        filter(None, [title_of(records[0]), cell.engine.name, cell.threads_text, cell.platform])
    )
    return f"{counted(len(records), 'cell')}, such as ({first})"
