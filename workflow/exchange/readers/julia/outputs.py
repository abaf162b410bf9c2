"""The forms in which BenchmarkTools prints a time, and the times that it did not print."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from ..reading import Note, Unreadable
from ..text import NUMBER, UNIT, label, seconds
from .workloads import Call

# A whole trial, one statistic of a trial, and what @btime, @btimed and @belapsed give.
Kind = Literal["trial", "estimate", "btime", "btimed", "belapsed"]

HEADING = r"Ben?chmarkTools\.Trial:(?!:)"  # One release misspelt its own name.
SOME_TIME = re.compile(r"(?<![\w.])\d[\d.,]{0,20} ?(?:[mnu]|[^\x00-\x7f]{1,4}|\?{1,2})?s(?:ec\w{0,4})?\b")
ANY_OUTPUT = re.compile(
    r"chmarkTools\.(?:Trial\w*|BenchmarkGroup):(?!:)|(?:imum|median|mean|^) ?time:|Range \(min|Time \(me"
    r"|Single result which|\bsamples?: \d| with \d+ evaluation|Trial(?:Estimate)?\([\d.]+ ?\S{0,4}s\)"
    r"|\([\d.]+ (?:[kMG] )?(?:CPU )?alloc|, alloc = \d|^[\d.]+ seconds$|=> \d+-element BenchmarkGroup"
)
CHAIRMARKS = "the output of Chairmarks, which is not read"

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
_ALLOCATIONS = re.compile(r" ?\(\d{1,20} allocations?\b[^()]{0,40}\)?")
_LAST_TIME = re.compile(rf"(?:^|(?<=[\s:=>#`|\"])){_TIME}$")
_BTIMED = re.compile(rf"\btime = ({NUMBER}), bytes = \d+, alloc = \d")
_SHORT = re.compile(r"\bTrial(Estimate)?\((\d[^(),]{0,40})\)")
_KEY = re.compile(r"([^=]{1,200}(?:= [^=]{1,200})?) => ")
_AT_TIME = r"\d seconds(?: \([^()]{0,20}alloc|$)"
_PASSED_OVER = {
    "the output of @time, which runs once and may include compilation": _AT_TIME,
    CHAIRMARKS: r"^Benchmark: \d+ samples? with|s \(\d[\d.]{0,20} allocs?:",
    "a comparison of two trials, which has no time": r"BenchmarkTools\.Trial(?:Ratio|Judgement):",
}


@dataclass(eq=False)
class Output:
    place: str
    kind: Kind
    unnamed: str  # its workload, if no call is proved to be its own
    times: dict[str, float] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)
    damage: Unreadable | None = None
    is_short: bool = True  # It is one time, and not a trial's list of statistics.
    is_doubtful: bool = False  # Words beside it may say that it is of other data than its call's.
    key: str | None = None  # its name in a group of benchmarks
    call: Call | None = None
    statistic: str = "minimum"

    def add_times(self, place: str, names: list[str], match: re.Match[str] | None) -> None:
        try:
            if not match:
                raise ValueError("expected a time and its unit")
            pairs = (match.group(2 * at + 1, 2 * at + 2) for at in range(len(names)))
            self.times |= {name: seconds(*pair) for name, pair in zip(names, pairs, strict=True)}
        except ValueError as error:
            self.damage = self.damage or Unreadable(place, f"{error}, so its trial is left out")


class Outputs:
    """Collects the outputs of a log, line by line."""

    def __init__(self) -> None:
        self.all: list[Output] = []
        self._open: Output | None = None
        self._trials = self._timings = 0
        self._groups: list[tuple[int, str]] = []  # the keys of the enclosing groups, with their indents
        self._first_places: dict[str, str] = {}
        self._passed_over = Counter[str]()

    def take(self, place: str, line: str, indent: int = 0, is_comment: bool = False) -> list[Output]:
        """Returns the outputs that start on this line."""
        start = len(self.all)
        for what, pattern in _PASSED_OVER.items():
            if re.search(pattern, line):
                self.pass_over(place, what)
                self._open = None
                return []
        if _ALLOCATIONS.search(line):
            self.btime(place, line, is_comment)
        elif timed := _BTIMED.search(line):
            self.short(place, "btimed", f"{timed[1]} s")
        elif "BenchmarkGroup" in line or _SHORT.search(line):
            self._take_summaries(place, line, indent)
        else:
            self._take_statistics(place, line)
        return self.all[start:]

    def count_mentions(self, line: str) -> None:
        """Counts a line that names a type of trial. Unnamed trials take their numbers from this count."""
        self._trials += "BenchmarkTools.Trial" in line

    def end_trial(self) -> None:
        self._open, self._groups = None, []

    def short(self, place: str, kind: Kind, time: str) -> Output:
        self._timings += 1
        self._open = None
        self.all.append(output := Output(place, kind, f"unnamed timing {self._timings}"))
        output.add_times(place, ["time"], _LAST_TIME.search(time[-80:]))
        return output

    def btime(self, place: str, line: str, is_comment: bool) -> Output:
        """Takes a line of @btime, whose allocations may have been trimmed."""
        before, *after = _ALLOCATIONS.split(line, maxsplit=1)
        output = self.short(place, "btime", before)
        if len(SOME_TIME.findall(line)) > 1:
            output.damage = Unreadable(place, "it has several times, and does not say which is @btime's")
        elif is_comment:
            output.is_doubtful = bool(re.search(r"\d", "".join(after)) or re.match(r"\W*+[^\W\d]", before))
        return output

    def pass_over(self, place: str, what: str) -> None:
        self._first_places.setdefault(what, place)
        self._passed_over[what] += 1

    def notes(self) -> list[Note]:
        more = {what: f" and {count - 1:,} more" * (count > 1) for what, count in self._passed_over.items()}
        return [Note(f"passing over {self._first_places[what]}{more[what]}: {what}") for what in more]

    def _take_summaries(self, place: str, line: str, indent: int) -> None:
        """Takes `Trial(…)`, which gives the minimum, or the line that starts a group of them."""
        key = label(match[1].replace('"', "")) if (match := _KEY.match(line)) else None
        while self._groups and (not key or self._groups[-1][0] >= indent):
            self._groups.pop()
        summaries = _SHORT.findall(line)
        for is_estimate, time in summaries:
            output = self.short(place, "estimate" if is_estimate else "trial", time)
            output.is_doubtful = len(summaries) > 1 or "=>" in line
            if key and len(summaries) == 1:
                output.key = "/".join([*(name for _, name in self._groups[:9]), key])
        if key and not summaries:
            self._groups.append((indent, key))

    def _take_statistics(self, place: str, line: str) -> None:
        if re.search(HEADING, line):
            self._begin(place, is_counted="BenchmarkTools.Trial" in line)
        elif "BenchmarkTools.TrialEstimate:" in line:
            self._open = self.short(place, "estimate", "")
            self._open.damage = None  # Its time is on the next line.
        if (
            self._open
            and self._open.kind == "estimate"
            and (mark := re.search(r"(?<!\w)(?<!\w )time:", line))
        ):
            self._open.add_times(place, ["time"], re.compile(" ?" + _TIME).match(line, mark.end()))
            self._open = None
        for start, rest, names in _LINES:
            if mark := start.search(line):
                trial = self._open
                if not trial or trial.is_short or names[0] in trial.times or "lone" in trial.times:
                    trial = self._begin(place, is_counted=False)  # This trial's heading was lost.
                trial.add_times(place, names, rest.match(line, mark.end()))
        for name, pattern in _COUNTS.items():
            if self._open and (count := pattern.search(line)):
                self._open.counts.setdefault(name, int(count[1] or count[2]))

    def _begin(self, place: str, is_counted: bool) -> Output:
        self._trials += not is_counted
        self._open = Output(place, "trial", f"unnamed trial {self._trials}", is_short=False)
        self.all.append(self._open)
        return self._open
