"""Sorts the entries of a Google Benchmark report into benchmarks, and gives each a name of its own.

The library lets benchmarks share a name. Since 1.5.5 it numbers them, and since 1.5.0 their repetitions. In
every version it writes a benchmark's repetitions together, and follows two or more with their aggregates.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from ..text import hash_mark, label
from .parsing import Entry

FITS = ("BigO", "RMS")
AGGREGATES = ("mean", "median", "stddev", "cv", "min", "max")

_APART = "entries that share a name are different benchmarks, since nothing marks them as repetitions"
_POOLED = "entries that share a name are repetitions, though the file does not say so"


@dataclass
class Benchmark:
    """One benchmark's entries. `runs` has its repetitions, each under its position in the report."""

    name: str
    number: tuple[int, ...]  # the family's index and the instance's, if the file has them
    position: int
    runs: dict[int, Entry] = field(default_factory=dict)
    aggregates: dict[str, Entry] = field(default_factory=dict)
    assumptions: tuple[str, ...] = ()

    @property
    def entries(self) -> list[Entry]:
        return [*self.runs.values(), *self.aggregates.values()]


Item = tuple[int, str | None, Entry]  # an entry after its position, and which aggregate it is, if any


def benchmarks(entries: list[Entry]) -> dict[str, Benchmark]:
    """Returns the benchmarks in the report's order, by their names. Fits of complexity are left out."""
    alike: dict[tuple[str, tuple[int, ...]], list[Item]] = defaultdict(list)
    for position, (name, aggregate, entry) in enumerate(_kinds(entries)):
        if aggregate not in FITS:
            indices = map(entry.get, ("family_index", "per_family_instance_index"))
            number = tuple(each for each in indices if isinstance(each, int))
            alike[name, number].append((position, aggregate, entry))
    found = [each for (name, number), items in alike.items() for each in _separate(name, number, items)]
    return _named(sorted(found, key=lambda each: each.position))


def has_fits(entries: list[Entry]) -> bool:
    return any(aggregate in FITS for _, aggregate, _ in _kinds(entries))


def _kinds(entries: list[Entry]) -> Iterator[tuple[str, str | None, Entry]]:
    """Yields each entry after its benchmark's name, and which aggregate it is."""
    by_name = {entry["name"]: entry for entry in entries}
    summarised = None  # the benchmark of the entry before, if that was an aggregate
    for entry in entries:
        name, aggregate = entry["name"], None
        if entry.get("run_type") == "aggregate":
            base, _, last = name.rpartition("_")
            name, aggregate = (
                str(entry.get("run_name") or base or name),
                str(entry.get("aggregate_name") or last),
            )
        elif not entry.get("run_type"):
            name, aggregate = _by_suffix(entry, by_name, summarised)
        summarised = name if aggregate and aggregate not in FITS else None
        yield name, aggregate, entry


def _by_suffix(entry: Entry, by_name: dict[str, Entry], summarised: str | None) -> tuple[str, str | None]:
    """Recognises an aggregate in an old file, where a benchmark may itself be named x_mean or x_RMS."""
    name = entry["name"]
    base, _, last = name.rpartition("_")
    if last in FITS and ("real_time" not in entry or all(f"{base}_{each}" in by_name for each in FITS)):
        return base, last
    if last in AGGREGATES and (stddev := by_name.get(f"{base}_stddev")):
        # Aggregates share one count of iterations, except that the oldest versions give the stddev none.
        counts = (None, 0, by_name.get(f"{base}_mean", stddev).get("iterations"))
        if base in by_name or stddev.get("iterations") in counts:
            return base, last
    # A statistic of the user's follows the library's own, and has their count of iterations.
    if summarised and name.startswith(f"{summarised}_") and f"{name}_stddev" not in by_name:
        count = by_name.get(f"{summarised}_mean", {}).get("iterations")
        if count and entry.get("iterations") == count and not entry.get("error_occurred"):
            return summarised, name.removeprefix(f"{summarised}_")
    return name, None


def _separate(name: str, number: tuple[int, ...], items: list[Item]) -> list[Benchmark]:
    """Divides the entries that have one name and number, wherever a benchmark starts anew."""
    found: list[Benchmark] = []
    indices: set[str] = set()
    for position, aggregate, entry in items:
        if not found or _starts_anew(found[-1], indices, aggregate, entry):
            found.append(Benchmark(name, number, position))
            indices = set()
        if aggregate:
            found[-1].aggregates[aggregate] = entry
        else:
            found[-1].runs[position] = entry
            indices.add(str(entry.get("repetition_index")))
    if len(found) > 1 and any(_lacks_its_start(each) for each in found):
        return [single for each in found for single in _singles(each)]
    if len(found) > 1 and number:  # The reports of several runs or programs were merged.
        for each in found:
            each.assumptions = (_APART,)
    return [part for each in found for part in _settled(each)]


def _starts_anew(last: Benchmark, indices: set[str], aggregate: str | None, entry: Entry) -> bool:
    if aggregate:
        return aggregate in last.aggregates
    if last.aggregates and (last.runs or not last.number):
        return True
    if "repetition_index" in entry:
        return str(entry["repetition_index"]) in indices
    return bool(last.runs) and entry.get("repetitions") == len(last.runs)


def _lacks_its_start(benchmark: Benchmark) -> bool:
    """Says whether repetition 0 is missing, which shows that namesakes' repetitions were shuffled."""
    return bool(benchmark.runs) and all(run.get("repetition_index") for run in benchmark.runs.values())


def _settled(benchmark: Benchmark) -> list[Benchmark]:
    """Keeps runs together if the file shows them to be repetitions, and otherwise says what is assumed."""
    runs = list(benchmark.runs.values())
    if len(runs) < 2 or benchmark.number or benchmark.aggregates:
        return [benchmark]
    if len({str(run.get("threads")) for run in runs}) > 1:
        return _singles(benchmark)
    if all("repetition_index" in run or run.get("repetitions") for run in runs):
        return [benchmark]
    # The library writes no aggregates of repetitions that failed.
    errors = {str(run.get("error_message")) if run.get("error_occurred") else None for run in runs}
    fail_alike = len(errors) == 1 and None not in errors
    # The library, which always writes `iterations`, would have added aggregates. Another writer need not.
    are_neighbours = all(second == first + 1 for first, second in pairwise(benchmark.runs))
    labels = {str(run.get("label")) for run in runs}
    if not fail_alike and (not are_neighbours or len(labels) > 1 or any("iterations" in run for run in runs)):
        return _singles(benchmark)
    benchmark.assumptions = (_POOLED,)
    return [benchmark]


def _singles(benchmark: Benchmark) -> list[Benchmark]:
    name, number = benchmark.name, benchmark.number
    singles = [Benchmark(name, number, at, {at: run}, {}, (_APART,)) for at, run in benchmark.runs.items()]
    return singles or [benchmark]


def _named(found: list[Benchmark]) -> dict[str, Benchmark]:
    """Marks the names that would be equal.

    A namesake gets its rank in the program, which neither a filter nor random interleaving changes. Names
    that differ only in what `label` removes get a hash of the whole name.
    """
    labels = {each.name: label(each.name) or each.name for each in found}
    spellings, namesakes = Counter(labels.values()), Counter(each.name for each in found)
    ranks, titles = Counter[str](), dict[int, str]()
    for each in sorted(found, key=lambda each: (each.number, each.position)):
        ranks[each.name] += 1
        title = plain = labels[each.name]
        if spellings[plain] > 1:
            title += f" {hash_mark(each.name, 12)}"
        if namesakes[each.name] > 1:
            title += f" #{ranks[each.name]}"
        while title != plain and title in spellings:  # Another benchmark has this very name.
            title += "'"
        titles[each.position] = title
    return {titles[each.position]: each for each in found}
