"""A bisection's answer, as text and as JSON."""

from collections.abc import Iterator
from typing import Any

from ..analysis.history import COMMIT_SHOWN
from ..analysis.verdict import Judgement
from ..base.errors import counted, wrapped
from ..records.work import title_of
from ..replay.bisection.journal import Step
from ..replay.bisection.search import Answer
from .terminal import print_lines, print_table
from .verdicts import interval_text


def to_json(answer: Answer) -> dict[str, Any]:
    question, good, parent = answer.question, answer.against_good, answer.against_parent
    return {
        "id": answer.record.id,
        "good": question.good,
        "bad": question.bad,
        "pass": question.name,
        "outcome": answer.outcome,
        "first_bad": answer.candidates[0].hash if answer.outcome == "found" else None,
        **_figures(good),
        "against_parent": parent and _figures(parent),
        "candidates": [each.hash for each in answer.candidates],
        "message": " ".join(map(str.strip, _conclusion(answer))),
        "steps": [
            {
                **step.model_dump(mode="json", include={"commit", "subject", "against", "reason", "ids"}),
                **_figures(_judgement(answer, step)),
            }
            for step in answer.steps
        ],
    }


def print_answer(answer: Answer) -> None:
    record, rows = answer.record, []
    for step in answer.steps:
        each = _judgement(answer, step)
        figures = (
            [f"{each.ratio:.3f}", interval_text(each.interval)]
            if each
            else [None, f"{getattr(step, step.failing)[:COMMIT_SHOWN]} does not run"]
        )
        rows.append([step.commit[:COMMIT_SHOWN], step.against[:COMMIT_SHOWN], *figures, step.subject[:60]])
    print_lines(
        ["", ", ".join(filter(None, [title_of(record), answer.question.name, record.cell.engine.name]))]
    )
    print_table(["commit", "against", "ratio", "interval", ""], rows, ["ratio", "interval"])
    print_lines(["", *map(wrapped, _conclusion(answer))])


def _judgement(answer: Answer, step: Step) -> Judgement | None:
    return step.judgements.get(answer.question.name) if answer.question.name else None


def _figures(judgement: Judgement | None) -> dict[str, Any]:
    return {"ratio": judgement and judgement.ratio, "interval": judgement and judgement.interval}


def _times(judgement: Judgement) -> str:
    return f"{judgement.ratio:.3f} times ({interval_text(judgement.interval)})"


def _conclusion(answer: Answer) -> Iterator[str]:
    question, ends, good = answer.question, answer.steps[0], answer.against_good
    change = "speed-up" if question.faster else "slowdown"
    if not good:
        which = "good" if ends.failing == "against" else "bad"
        yield f"The {which} commit does not run, so there is nothing to compare: {ends.reason}"
    elif not answer.candidates:
        finding = f"The bad commit takes {_times(good)} the good one's time."
        if answer.outcome == "none":
            yield f"There is no {change} to find. {finding}"
            if not ends.ids:
                yield "Nothing was measured, since the engine's code is the same in both commits."
            if good.verdict != "same":
                remedy = "leave out" if question.faster else "add"
                yield f"It is {good.verdict}; {remedy} --faster to find where."
        else:
            yield f"It is not clear that there is a {change}, so no commit is named. {finding}"
            yield from (f"In {name}, {each.reason}." for name, each in ends.judgements.items() if each.reason)
    elif len(answer.candidates) > 1:
        yield f"The {change} came with one of these {counted(len(answer.candidates), 'commit')}:"
        reasons = {each.commit: each.reason for each in answer.steps}
        for commit in answer.candidates[:-1]:
            reason = reasons.get(commit.hash)
            yield f"  {commit} ({f'does not run: {reason}' if reason else 'too noisy; raise --budget'})"
        yield f"  {answer.candidates[-1]} (takes {_times(good)} the good commit's time)"
    else:
        yield from _about_one(answer, good, change)


def _about_one(answer: Answer, good: Judgement, change: str) -> Iterator[str]:
    commit, parent, whole = answer.candidates[0], answer.against_parent, _judgement(answer, answer.steps[0])
    if answer.outcome != "found":
        own = f"takes {_times(parent)} its parent's time" if parent else "has a parent that does not run"
        yield f"No commit is named. The search led to {commit}, but that {own}."
        yield f"The {change} may be spread over many commits, or the machine too noisy; raise --budget."
        return
    assert parent and parent.interval and whole and whole.interval
    yield f"First {answer.question.sought} commit: {commit.hash}"
    yield f"  {commit.subject}"
    yield f"It takes {_times(good)} the good commit's time, and {_times(parent)} its parent's."
    if answer.is_merge:
        yield f"It is a merge, so the {change} may come from the branch that it brings in."
    if parent.interval[1] < whole.interval[0] or parent.interval[0] > whole.interval[1]:
        yield f"The whole range has {_times(whole)}, so other commits in it may have changed the time too."
