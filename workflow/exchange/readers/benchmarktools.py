"""Trials of Julia's BenchmarkTools, as a list of statistics or with a histogram."""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from ...records.schema import Unrecognised
from .julia import Call, Session
from .reading import Found, Hints, Result, Times, Unreadable, attempt
from .text import NUMBER, UNIT, Text, seconds

MARK = r"BenchmarkTools\.Trial|(?:minimum|median) time:|Range \(min"
_TIME = rf"({NUMBER}) ?({UNIT})"
_BETWEEN = r" \S{1,9} "  # This matches … and ±, even if a change of encoding has garbled them.
# For each kind of line that holds times: how it starts, what follows, and which statistics it gives.
_LINES = [
    (re.compile(start), re.compile(" ?" + rest), names)
    for start, rest, names in [
        ("minimum time:", _TIME, ["min_s"]),
        ("median time:", _TIME, ["median_s"]),
        ("mean time:", _TIME, ["mean_s"]),
        ("maximum time:", _TIME, ["max_s"]),
        (r"Range \(min.{1,12}max\):", _TIME + _BETWEEN + _TIME, ["min_s", "max_s"]),
        (r"Time \(median\):", _TIME, ["median_s"]),
        (r"Time \(mean.{1,20}?\):", _TIME + _BETWEEN + _TIME, ["mean_s", "std_s"]),
        ("Single result which took", _TIME, ["lone"]),
    ]
]
_COUNTS = {
    "samples": re.compile(r"\bsamples: (\d{1,12})\b|Trial: (\d{1,12}) sample"),
    "evaluations per sample": re.compile(r"evals/sample: (\d{1,12})\b| with (\d{1,12}) evaluation"),
}


@dataclass
class _Trial:
    line: int
    call: Call
    times: dict[str, float] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)
    damage: Unreadable | None = None


def read(text: Text, hints: Hints) -> Iterator[Found]:
    session, trials = Session(), list[_Trial]()
    calls: deque[Call] = deque()  # Pasted input may be echoed before the output of earlier input.

    def begin(number: int) -> None:
        unnamed = Call(Unrecognised(name=f"unnamed trial {len(trials) + 1}"))
        trials.append(_Trial(number, calls.popleft() if calls else unnamed))

    for number, line in text.numbered():
        _, prompt, code = line.rpartition("julia>")
        if macro := re.search(r"@benchmark\b", code):
            if prompt:  # A prompt shows that all earlier input has finished.
                calls.clear()
            calls.append(session.call(code[macro.end() :]))
            continue
        if "BenchmarkTools.Trial" in line and not prompt:
            begin(number)
        elif line.startswith("ERROR:") and calls:
            calls.popleft()
        session.follow(code)
        for start, rest, names in _LINES:
            if mark := start.search(line):
                if not trials or names[0] in trials[-1].times or "lone" in trials[-1].times:
                    begin(number)  # This trial's heading was lost.
                _add_times(trials[-1], number, names, rest.match(line, mark.end()))
        for name, pattern in _COUNTS.items():
            if trials and (count := pattern.search(line)):
                trials[-1].counts.setdefault(name, int(count[1] or count[2]))
    for trial in trials:
        yield trial.damage or attempt(_result, f"line {trial.line}", trial)


def _add_times(trial: _Trial, number: int, names: list[str], match: re.Match[str] | None) -> None:
    try:
        if not match:
            raise ValueError("expected a time and its unit")
        trial.times |= {name: seconds(*match.group(2 * at + 1, 2 * at + 2)) for at, name in enumerate(names)}
    except ValueError as error:
        trial.damage = trial.damage or Unreadable(f"line {number}", f"{error}, so its trial is left out")


def _result(place: str, trial: _Trial) -> Result:
    times, array = dict(trial.times), trial.call.array
    lone = (times.pop("lone"),) if "lone" in times else ()
    missing = [name for name in ("min", "median", "mean", "max") if f"{name}_s" not in times]
    if missing and not lone:
        raise ValueError(f"the trial that starts here has no {missing[0]} time")
    return Result(
        place,
        trial.call.problem,
        {"fw": Times(lone, **times)},
        engine=array.package if array else None,
        device="cuda" if array and array.package else None,
        num_batches=trial.counts.get("samples"),
        dtype=array.dtype if array else None,
        stated={name: str(count) for name, count in trial.counts.items() if name != "samples"},
        assumptions=array.assumptions if array else (),
    )
