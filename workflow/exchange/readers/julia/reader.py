"""The trials and timings of Julia's BenchmarkTools, in a session, a script, a document or a notebook."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ..reading import Found, Hints, Result, Times, Unreadable, attempt, cause_of
from ..text import Text
from . import notebook
from .log import Log
from .outputs import Output
from .workloads import NOT_WAITED_FOR, Call, Names

MARK = (
    r"BenchmarkTools\.Trial|(?:minimum|median) time:|Range \(min|@b(?:timed?|elapsed)\b"
    r"|Trial(?:Estimate)?\([\d.]+ |\([\d.]+ (?:[kM] )?alloc(?:ation)?s?:|Benchmark: \d+ samples? with"
)
# Each pattern starts with fixed text, which is fast to find, and takes the rest of its line.
# Its empty group keeps `findall` from copying that line.
_HEADINGS = re.compile(r"BenchmarkTools\.Trial:(?!:).*()")
_MINIMA = [re.compile(r"minimum time:.*()"), re.compile(r"Range \(min.{1,12}max\):.*()")]
_TIMINGS = [
    re.compile(r"s \((?<!seconds \()\d+ allocations?:.*()"),
    re.compile(r"Trial\([\d.]+ \S{0,4}s\).*()"),
    re.compile(r"@btime [^#\n]{1,300}+# *+[\d.]+ ?[mnuµμ]?s *+$()", re.MULTILINE),
]
_FIELDS = {"minimum": "min_s", "median": "median_s", "mean": "mean_s"}


def tally(blocks: Iterable[str]) -> Iterator[int]:
    """Yields, after each block of text, how many results there surely are so far."""
    headings = minima = timings = 0
    for block in blocks:
        headings += len(_HEADINGS.findall(block))
        minima += sum(len(each.findall(block)) for each in _MINIMA)
        timings += sum(len(each.findall(block)) for each in _TIMINGS)
        yield max(headings, minima) + timings


def read(text: Text, hints: Hints) -> Iterator[Found]:
    log = Log()
    if not notebook.is_notebook(text.whole):
        for number, line in enumerate(text.lines, 1):
            log.take(f"line {number}", line)
    else:
        try:
            notebook.feed(log, text.whole)
        except ValueError as error:
            yield Unreadable("the notebook", f"it is damaged: {cause_of(error)}")
    log.finish()
    names, shown = Names(), dict[Call | None, Output]()
    for output in log.outputs.all:
        if output.call and (first := shown.get(output.call)):
            if _repeats(output, first):
                log.outputs.pass_over(output.place, "a trial that the log has shown in full already")
                continue
            if output.kind == "trial":  # This is of another run, which may have had other data.
                output.call = None
        found = output.damage or attempt(_result, output.place, output, names)
        if isinstance(found, Result) and not output.is_short:
            shown[output.call] = output
        yield found
    yield from log.outputs.notes()


def _repeats(output: Output, first: Output) -> bool:
    if output.is_short:
        return output.times.get("time") in first.times.values()
    return output.times == first.times


def _result(place: str, output: Output, names: Names) -> Result:
    times = _short_times(output) if output.is_short else _trial_times(output)
    call = output.call or Call("", output.key or output.unnamed)
    reduction = call.reduction
    if reduction and call.package and not call.is_synchronised and output.is_short and times.min_s:
        # The fastest launch returns before its kernel has run, and no median is there to show it.
        assumptions = tuple(each for each in call.assumptions if each != NOT_WAITED_FOR)
        reduction, call = None, replace(call, name=f"{call.name}, launch only", assumptions=assumptions)
    return Result(
        place,
        reduction or names.workload(call),
        {"fw": times},
        engine=call.package,
        device="cuda" if call.package else None,
        num_batches=output.counts.get("samples"),
        dtype="float32" if reduction else None,
        stated={name: str(count) for name, count in output.counts.items() if name != "samples"},
        assumptions=call.assumptions,
    )


def _short_times(output: Output) -> Times:
    if "time" not in output.times:
        raise ValueError("the estimate that starts here has no time")
    if output.kind == "estimate" and not (output.call and output.statistic in _FIELDS):
        raise ValueError("the log does not show that this estimate is a minimum, a median or a mean")
    return Times((), **{_FIELDS[output.statistic]: output.times["time"]})


def _trial_times(output: Output) -> Times:
    times = dict(output.times)
    lone = (times.pop("lone"),) if "lone" in times else ()
    missing = [name for name in ("min", "median", "mean", "max") if f"{name}_s" not in times]
    if missing and not lone:
        raise ValueError(f"the trial that starts here has no {missing[0]} time")
    return Times(lone, **times)
