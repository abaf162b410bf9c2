"""The errors and intervals of `benchbook predict`, over all ordered pairs of the machines in each CSV file.

    python benchmarks/prediction.py deepbench-gemm.csv deepbench-conv.csv

For each pair and split, the target keeps every pass of a random few workloads, and the rest are estimated.
docs/prediction.md explains the columns.
"""

import argparse
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from pathlib import Path

import numpy as np
from benchbook.workflow.analysis.intervals import COVERAGE, Array
from benchbook.workflow.analysis.prediction import predict
from benchbook.workflow.analysis.setups import Setup, setups, shared
from benchbook.workflow.exchange.importing import Reading, read_file
from benchbook.workflow.exchange.readers.reading import Hints
from benchbook.workflow.records.work import Work, work_of

UNLIKE = 0.35  # Two machines are unlike from this standard deviation of the logarithms of their ratios.
COLUMNS = "Pairs", "One ratio", "`predict`", "Its own estimate", "Coverage", "Worst pair", "Width", "Score"


@dataclass(frozen=True)
class Trial:
    """All the splits of one pair of machines. Each array has one entry for each estimate."""

    file: str
    title: str
    kind: str
    known: int
    truth: Array  # This and the next four are logarithms of times.
    plain: Array  # the estimate by one ratio
    predicted: Array
    low: Array
    high: Array
    claimed: Array  # the median relative error that `predict` reported

    @property
    def coverage(self) -> float:
        return float(np.mean((self.low <= self.truth) & (self.truth <= self.high)))

    @property
    def score(self) -> float:
        """Returns the mean interval score, which is the width plus a penalty for the distance of a miss."""
        miss = np.abs(self.truth - np.clip(self.truth, self.low, self.high))
        return float(np.mean(self.high - self.low + 2 / (1 - COVERAGE) * miss))

    def error(self, estimates: Array) -> float:
        return float(np.median(np.abs(np.expm1(estimates - self.truth))))


def outcomes(proxy: Setup, target: Setup, kept: Sequence[Work]) -> Iterator[list[float]]:
    """Yields the entries of a `Trial`'s arrays, for a target that has run only the kept workloads."""
    times = {timed: each for timed, each in target.times.items() if timed[0] in kept}
    found = predict(proxy, replace(target, times=times))
    for each in found.estimates:
        if truth := target.times.get((work_of(each.proxy.record), each.proxy.name)):
            plain = found.ratio * each.proxy.seconds
            yield [*np.log([truth.seconds, plain, each.predicted_s, each.low_s, each.high_s]), found.error]


def chosen(works: list[Work], known: int, seed: str, adjacent: bool) -> list[Work]:
    generator = random.Random(seed)
    if adjacent:
        first = generator.randint(0, len(works) - known)
        return works[first : first + known]
    return generator.sample(works, known)


def trials(file: Path, options: argparse.Namespace) -> Iterator[Trial]:
    found = read_file(file, Hints())
    machines = setups(found.records if isinstance(found, Reading) else found.records.values())
    for proxy, target in permutations(machines, 2):
        both = sorted(shared(proxy, target), key=lambda pair: (pair[0].seconds, pair[0].title))
        works = list(dict.fromkeys(work_of(each.record) for each, _ in both))
        title, ratios = f"{proxy.label} to {target.label}", [b.seconds / a.seconds for a, b in both]
        for known in (count for count in options.known if count < len(works)):
            seeds = range(options.first_seed, options.first_seed + options.splits)
            splits = (chosen(works, known, f"{seed} {title}", options.adjacent) for seed in seeds)
            rows = [row for kept in splits for row in outcomes(proxy, target, kept)]
            kind = "Unlike" if np.std(np.log(ratios)) >= UNLIKE else "Like"
            yield Trial(file.stem, title, kind, known, *np.array(rows).T)


def figures(group: Sequence[Trial]) -> list[str]:
    """Returns the cells under `COLUMNS`. Each pair counts equally, whatever its number of workloads."""
    errors = [(each.error(each.plain), each.error(each.predicted), np.median(each.claimed)) for each in group]
    coverages = [each.coverage for each in group]
    width = np.median([np.median(each.high - each.low) for each in group])
    return [
        str(len({(each.file, each.title) for each in group})),
        *(f"{each:.1%}" for each in (*np.median(errors, axis=0), np.mean(coverages), min(coverages))),
        f"{np.exp(width):.2f}×",
        f"{np.mean([each.score for each in group]):.2f}",
    ]


def print_table(every: Sequence[Trial], by: dict[str, str]) -> None:
    """Prints a row for each group of trials. `by` maps the headings to the fields that define a group."""
    groups: dict[tuple[object, ...], list[Trial]] = {}
    for each in every:
        groups.setdefault(tuple(getattr(each, field) for field in by.values()), []).append(each)
    rows = [[*map(str, key), *figures(groups[key])] for key in sorted(groups)]
    for row in [[*by, *COLUMNS], ["---"] * len(by) + ["---:"] * len(COLUMNS), *rows]:
        print(f"| {' | '.join(row)} |")
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--known", type=int, nargs="+", default=[5, 10, 20, 40, 80])
    parser.add_argument("--splits", type=int, default=20, help="for each pair")
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--adjacent", action="store_true", help="keep neighbours in the proxy's time")
    parser.add_argument("--pairs", action="store_true", help="also give a line for each pair")
    options = parser.parse_args()
    every = [each for file in options.files for each in trials(file, options)]
    print_table(every, {"Machines": "kind", "Known": "known"})
    print_table(every, {"Table": "file"})
    if options.pairs:
        print_table(every, {"Table": "file", "Pair": "title", "Machines": "kind", "Known": "known"})


if __name__ == "__main__":
    main()
