"""Formats numbers and records as text."""

from collections.abc import Sequence

from ..analysis.rows import PASSES
from ..analysis.statistics import Statistic, Statistics, summarise
from ..records.schema import Record


def figure(value: float | None) -> str:
    """Formats a number to three significant digits. A large one is written in full, without an exponent."""
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def duration(seconds: float, std: float | None = None) -> str:
    units = (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6))
    unit, scale = next((each for each in units if seconds >= 0.9995 * each[1]), ("ns", 1e-9))
    value = figure(seconds / scale)
    if std is None:
        return f"{value} {unit}"
    return f"{value} ± {std / scale:.{len(value.partition('.')[2])}f} {unit}"


def times(statistics: Statistics, kind: Statistic | None = None) -> str:
    """Formats a time as mean ± std, or as another statistic with its name."""
    kind = kind or statistics.kind
    value = statistics.known[kind]
    return duration(value, statistics.std) if kind == "mean" else f"{kind} {duration(value)}"


def span(ordered: Sequence[object]) -> str:
    """Writes "first to last", or one value if those are the same."""
    return " to ".join(map(str, dict.fromkeys([ordered[0], ordered[-1]])))


def size(count: int) -> str:
    units = (("GiB", 1 << 30), ("MiB", 1 << 20))
    unit, scale = next((each for each in units if count >= each[1]), ("KiB", 1 << 10))
    return f"{count / scale:.4g} {unit}"


def outcome(record: Record, said: set[str] | None = None) -> str:
    """Words a result. With `said`, which collects the reasons given so far, none is given twice."""
    if record.status != "ok":
        text = f"{record.status}: {record.reason}"
        if said is not None:
            if text in said:
                return f"{record.status}, for a reason given above"
            said.add(text)
        return text
    summaries = {name: summarise(record.values(name)) for name in PASSES}
    text = ", ".join(f"{name} {times(each)}" for name, each in summaries.items() if each)
    return text + " (unchecked)" * bool(record.unchecked)


def change(old: Record, new: Record) -> str:
    """Says how a cell that was measured again differs from its previous record, without giving a verdict."""
    before, after = old.cell.engine, new.cell.engine
    causes = {
        "the code changed": before.code_hash != after.code_hash,
        "libraries changed": before.libraries != after.libraries,
        "settings changed": old.settings != new.settings,
    }
    moves = []
    for name in PASSES:
        if (then := summarise(old.values(name))) and (now := summarise(new.values(name))):
            moves.append(f"{name} {times(then)} -> {times(now)} ({now.typical / then.typical - 1:+.1%})")
    moves += ["unchecked"] * bool(moves and (old.unchecked or new.unchecked))
    cause = " and ".join(text for text, applies in causes.items() if applies) or "nothing changed"
    return f"{cause} since {old.id}: {', '.join(moves) or f'it was ok, and is now {new.status}'}"
