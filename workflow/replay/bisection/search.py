"""What `bisect` does: it checks that there is a change to find, and measures the steps that find it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Literal

from ....kernels.problems import Pass
from ...analysis import halving, stopping
from ...analysis.halving import Finding, IsClear
from ...analysis.history import COMMIT_SHOWN
from ...analysis.verdict import Judgement, Rule
from ...base.errors import InputError, counted, notify, show_status
from ...exchange.models import locate
from ...grid.leftovers import scratch, sweep
from ...records.caveats import DISQUALIFYING
from ...records.schema import Record
from ...records.store import Store
from ..code import CodeFinder
from ..repository import Commit, Repository
from ..requests import Options, find_record, require_runnable
from ..session import Session, Side
from .journal import Journal, Step
from .versions import CannotRun, Versions, repository_of

# `none` means that there is no change to find, and `failed` that the good or the bad commit does not run.
Outcome = Literal["found", "none", "inconclusive", "failed"]


@dataclass(frozen=True)
class Question:
    good: str
    bad: str
    name: Pass | None = None  # None stands for the pass that changed most clearly.
    faster: bool = False
    build: str | None = None
    timeout_s: float | None = None  # None stands for the record's own.

    @property
    def sought(self) -> str:
        return "faster" if self.faster else "slower"

    def oriented(self, judgement: Judgement) -> Judgement:
        """Makes the sought change a ratio above 1. Doing so twice gives the time's own ratio again."""
        if not (self.faster and judgement.ratio):
            return judgement
        interval = judgement.interval and (1 / judgement.interval[1], 1 / judgement.interval[0])
        return replace(judgement, ratio=1 / judgement.ratio, interval=interval)


@dataclass(frozen=True)
class Answer:
    """Its judgements are of a later commit's time over an earlier one's, whichever change was sought."""

    record: Record
    question: Question  # with its revisions resolved, and its pass chosen
    outcome: Outcome
    steps: list[Step]
    candidates: list[Commit] = field(default_factory=list)
    against_good: Judgement | None = None
    against_parent: Judgement | None = None
    is_merge: bool = False


def bisect(store: Store, record_id: str, question: Question, options: Options) -> Answer:
    record = find_record(store, record_id)
    require_runnable(record)
    if record.imported and not options.engine:
        raise InputError(f"record {record.id} is imported from {record.source}; name an engine with --engine")
    finder = CodeFinder(store, options.trust, {})
    today = finder.named(options.engine, record) if options.engine else finder.today(record, is_gate=True)
    side = Side(record, today, locate(record, store), finder.workload(record))
    if question.timeout_s and record.settings:
        side = replace(
            side, record=record.changed(settings=record.settings.changed(timeout_s=question.timeout_s))
        )
    if question.name and question.name not in side.passes:
        raise InputError(f"--pass: this cell has no {question.name}, only {', '.join(side.passes)}")
    repository = repository_of(today, (question.good, question.bad))
    good, bad = repository.resolve(question.good, "--good"), repository.resolve(question.bad, "--bad")
    question, graph = replace(question, good=good, bad=bad), halving.Graph(repository.between(good, bad))
    # Besides the halvings, one step tests the two ends and one confirms the answer.
    halvings = (len(graph.parents) - 1).bit_length()
    rule = options.rule.shared_by(halvings + 1 + len(side.passes))
    session = Session(store, rule, options.budget_s, show_status)
    notify(f"{counted(len(graph.parents), 'commit')} in {repository.top}, in about {halvings + 2} steps")
    how = asdict(options.rule), options.budget_s, today.engine.name, today.engine.libraries
    journal = Journal(store, [record.id, asdict(question), how, session.machine])
    sweep()
    with scratch() as folder:
        versions = Versions(today, repository, folder, question.build)
        answer = _Search(side, question, repository, versions, session, journal).answer(graph, options.rule)
    journal.close()
    return answer


@dataclass
class _Search:
    side: Side
    question: Question
    repository: Repository
    versions: Versions
    session: Session
    journal: Journal
    steps: list[Step] = field(default_factory=list)

    def answer(self, graph: halving.Graph, rule: Rule) -> Answer:
        question, record = self.question, self.side.record
        ends = self._step(question.good, question.bad, self._ends_are_clear)
        if not (judgements := self._wanted(ends.judgements)):
            return Answer(record, question, "failed", self.steps)
        name = max(judgements, key=lambda each: self._clarity(judgements[each]))
        self.question = question = replace(question, name=name)
        if (change := judgements[name]).verdict != question.sought:
            is_sure = all(each.verdict != "inconclusive" for each in judgements.values())
            return Answer(record, question, "none" if is_sure else "inconclusive", self.steps, [], change)
        found = halving.find(
            graph, question.good, question.bad, question.oriented(change), rule.threshold, self._measure
        )
        return self._worded(found)

    def _worded(self, found: Finding) -> Answer:
        against_good, against_parent = (
            each and self.question.oriented(each) for each in (found.against_good, found.against_parent)
        )
        return Answer(
            self.side.record,
            self.question,
            "found" if found.is_confirmed else "inconclusive",
            self.steps,
            [self.repository.commit(each) for each in found.candidates],
            against_good,
            against_parent,
            found.is_confirmed and self.repository.merges_other_work(found.candidates[0]),
        )

    def _wanted(self, judgements: Mapping[Pass, Judgement]) -> dict[Pass, Judgement]:
        return {name: each for name, each in judgements.items() if self.question.name in (None, name)}

    def _ends_are_clear(self, judgements: Mapping[Pass, Judgement]) -> bool:
        wanted = self._wanted(judgements).values()
        return any(each.verdict == self.question.sought for each in wanted) or all(
            each.is_final for each in wanted
        )

    def _clarity(self, judgement: Judgement) -> tuple[bool, float]:
        low, _ = self.question.oriented(judgement).interval or (0, 0)
        return judgement.verdict == self.question.sought, low

    def _measure(self, against: str, commit: str, is_clear: IsClear) -> Judgement | None:
        name, oriented = self.question.name, self.question.oriented
        assert name
        step = self._step(against, commit, lambda judgements: is_clear(oriented(judgements[name])))
        return oriented(step.judgements[name]) if name in step.judgements else None

    def _step(self, against: str, commit: str, is_clear: stopping.IsClear) -> Step:
        about = self.repository.commit(commit)
        notify(f"step {len(self.steps) + 1}: {about}, against {against[:COMMIT_SHOWN]}")
        if step := self.journal.find(against, commit):
            notify("  measured before the interruption")
        else:
            unmeasured = Step(commit=commit, subject=about.subject, against=against)
            step = self.journal.add(self._measured(unmeasured, is_clear))
            for each in {against, commit} - {self.question.good}:
                self.versions.discard(each)
        self.steps.append(step)
        ratios = [f"{name} ×{each.ratio:.3f}" for name, each in self._wanted(step.judgements).items()]
        notify(f"  {', '.join(ratios) or f'does not run: {step.reason}'}")
        return step

    def _measured(self, step: Step, is_clear: stopping.IsClear) -> Step:
        sides = []
        for failing, commit in (("against", step.against), ("commit", step.commit)):
            try:
                sides.append(
                    replace(self.side, source=self.versions.at(commit), workdir=self.versions.workdir(commit))
                )
            except CannotRun as error:
                return step.changed(reason=str(error), failing=failing)
        before, after = sides
        # Our engines run only what their snapshots hold. A user's may read any file of its commit.
        if not before.source.code and before.source.snapshot.hash == after.source.snapshot.hash:
            alike = Judgement("same", 1.0, (1.0, 1.0), "the engine's code is the same")
            return step.changed(judgements=dict.fromkeys(self.side.passes, alike))
        found = self.session.paired(before, after, is_clear)
        step = step.changed(ids=tuple(each.id for each in (found.baseline, found.new) if each.id))
        for failing, record in (("against", found.baseline), ("commit", found.new)):
            doubt = next((str(each) for each in record.warnings if each.kind in DISQUALIFYING), None)
            if record.status != "ok" or doubt:
                return step.changed(reason=record.reason or doubt, failing=failing)
        return step.changed(judgements=found.judgements)
