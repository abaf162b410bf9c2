"""Finds the timing macros in a statement, and says which outputs the statement may print."""

import re
from dataclasses import dataclass, replace

from .code import NAME, Statement, closing, split
from .outputs import ANY_OUTPUT, SOME_TIME, Kind
from .pairing import KINDS, Expected
from .session import ASSIGNMENT, Session, is_definition, variables
from .workloads import Call, describe, unfollowed_call

MACRO = re.compile(r"@(benchmark|btimed?|belapsed)\b")
KIND_OF: dict[str, Kind] = {
    "benchmark": "trial",
    "btime": "btime",
    "btimed": "btimed",
    "belapsed": "belapsed",
}

_CALL = re.compile(rf"(?:BenchmarkTools\.)?{MACRO.pattern}")
_SHOWN = re.compile(r"(?:display|println|print|show)(\()(?:\w+, ?(?:MIME)?\(?\" *\"(?:\(\)|\))?, ?)?")
_STATISTIC = re.compile(r"(minimum|median|mean|maximum|std)(\()")
_BLOCK = re.compile(r"(begin|let)\b(.*)\bend", re.DOTALL)
_MAY_PRINT_ANYTHING = {"include", "includet", "eval", "@eval"}


@dataclass(frozen=True)
class Timed:
    """What a variable holds after `t = @benchmark …`."""

    call: Call
    statistic: str | None = None


def expectations(session: Session, statement: Statement) -> list[Expected]:
    """Follows the statement in the session, and returns the outputs that it may print."""
    block = _BLOCK.fullmatch(statement.code) if statement.is_whole else None
    if not block:
        return _follow(session, statement)
    *early, last = split(statement.text[block.start(2) : block.end(2)]) or [Statement("", "")]
    parts = [
        *(replace(each, is_silenced=True) for each in early),
        replace(last, is_silenced=statement.is_silenced),
    ]
    if block[1] == "begin":
        return [each for part in parts for each in _follow(session, part)]
    # The body of a `let` runs once and in order, but its names are its own.
    expected = [each for part in parts for each in _timing(None, part) or _unproved(session, part.code)]
    session.follow(statement)
    return [each for each in expected if each is not _NOTHING]


_NOTHING = Expected("trial")  # stands for a call that is understood, and prints nothing


def _follow(session: Session, statement: Statement) -> list[Expected]:
    if expected := _timing(session, statement):
        return [each for each in expected if each is not _NOTHING]
    expected = (
        [] if statement.is_whole and is_definition(statement.code) else _unproved(session, statement.code)
    )
    session.follow(statement)
    return expected


def _timing(session: Session | None, statement: Statement) -> list[Expected]:
    """Understands `name = display(median(X))`, where X is a macro's call or a trial's name.

    All but X may be missing. Returns nothing for a statement of any other form.
    """
    target = ASSIGNMENT.match(statement.code)
    rest = _slice(statement, target.end() if target else 0)
    shown, rest = _unwrap(_SHOWN, rest)
    estimate, rest = _unwrap(_STATISTIC, rest)
    held = session.value(rest.code) if session else None
    if statement.is_whole and (macro := _CALL.match(rest.code)) and _is_one_call(rest.code, macro.end()):
        kind = KIND_OF[macro[1]]
        if estimate and kind != "trial":
            return []
        held = Timed(_call(session, _slice(rest, macro.end()), kind))
    elif isinstance(held, Timed):
        kind = "trial"
    else:
        return []
    held = replace(held, statistic=estimate[1]) if estimate else held
    if session and target:
        session.bind(target[1], held if kind == "trial" and not shown else None)
    is_sure = bool(shown) or kind == "btime"
    if statement.is_silenced and not is_sure:
        return [_NOTHING]
    return [Expected("estimate" if held.statistic else kind, held.call, is_sure, held.statistic or "minimum")]


def unfollowed(text: str) -> Expected | None:
    """Describes a call that stands in a comment or in a block, if the text is no more than that."""
    statements = split(text)
    expected = _timing(None, replace(statements[0], tail="")) if len(statements) == 1 else []
    return expected[0] if expected and expected[0].call else None


def _call(session: Session | None, timed: Statement, kind: Kind) -> Call:
    # A trial's name has the rest of its line, where a comment often tells two runs apart.
    has_result = ANY_OUTPUT.search(timed.tail) or SOME_TIME.match(timed.tail.strip(";# "))
    text = timed.text + timed.tail if kind == "trial" and not has_result else timed.text
    if not session:
        return unfollowed_call(timed.text.strip(), text)
    call = describe(session, timed, text)
    session.run(timed.code, is_timed=True)
    return call


def _unproved(session: Session, code: str) -> list[Expected]:
    """Returns a stand-in for each kind of output that code of any other form may print."""
    reach = session.reach(code)
    if reach is None or not _MAY_PRINT_ANYTHING.isdisjoint(reach):
        is_setup = code.startswith("include") and reach is not None
        return [Expected(kind, is_sure=not is_setup) for kind in KINDS]
    kinds = {KIND_OF[macro[1]] for word in reach if (macro := MACRO.fullmatch(word))}
    if (
        "trial" in kinds
        or "run" in reach
        or any(isinstance(session.value(name), Timed) for name in variables(code))
    ):
        kinds |= {"trial", "estimate"}
    return [Expected(kind) for kind in KINDS if kind in kinds]


def _is_one_call(code: str, start: int) -> bool:
    """Says whether all the code after a macro's name is its argument, and times nothing else."""
    ends_early = code.startswith("(", start) and closing(code, start) != len(code)
    return start < len(code) and not ends_early and not MACRO.search(code, start)


def _unwrap(function: re.Pattern[str], statement: Statement) -> tuple[re.Match[str] | None, Statement]:
    """If the statement is a call of the function, returns the match and the last argument."""
    match = function.match(statement.code)
    if match and closing(statement.code, statement.code.index("(")) == len(statement.code):
        return match, replace(_slice(statement, match.end(), -1), tail="")
    return None, statement


def _slice(statement: Statement, start: int, end: int | None = None) -> Statement:
    return replace(statement, text=statement.text[start:end], code=statement.code[start:end])


def shown_name(code: str) -> str | None:
    """Returns the variable whose value the statement shows, if it is a plain name or assigns one."""
    match = ASSIGNMENT.match(code) or re.fullmatch(f"({NAME})", code)
    return match[1] if match else None
