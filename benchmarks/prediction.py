"""The error of `benchbook predict`, over all ordered pairs of the machines in a CSV file.

    python benchmarks/prediction.py deepbench-gemm.csv

For each pair and split, the target keeps a random few of its times, and the rest are estimated.
The seeds below 1000 were used to choose the method, so none of them is reported.
"""

import argparse
import random
from dataclasses import replace
from itertools import permutations
from pathlib import Path
from statistics import fmean, median

from benchbook.workflow.analysis.prediction import predict
from benchbook.workflow.analysis.setups import Setup, setups
from benchbook.workflow.exchange.importing import Reading, read_file
from benchbook.workflow.exchange.readers.reading import Hints
from benchbook.workflow.records.work import work_of

# Each estimate gives our error, one ratio's error, whether the interval held, and our claimed error.
Outcome = tuple[float, float, bool, float]


def split(proxy: Setup, target: Setup, known: int, seed: int) -> list[Outcome]:
    both = [work for work in proxy.times if work in target.times]
    kept = random.Random(f"{seed} {proxy.label} {target.label}").sample(both, known)
    found = predict(proxy, replace(target, times={work: target.times[work] for work in kept}))
    outcomes = []
    for each in found.estimates:
        if truth := target.times.get((work_of(each.proxy.record), each.proxy.name)):
            ours, plain = each.predicted_s / truth.seconds, found.ratio * each.proxy.seconds / truth.seconds
            outcomes.append(
                (abs(ours - 1), abs(plain - 1), each.low_s <= truth.seconds <= each.high_s, found.error)
            )
    return outcomes


def line(title: str, outcomes: list[Outcome]) -> str:
    ours, plain, covered, claimed = zip(*outcomes, strict=True)
    figures = median(plain), median(ours), median(claimed), fmean(covered)
    return f"| {title} | " + " | ".join(f"{each:.1%}" for each in figures) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("--known", type=int, nargs="+", default=[5, 10, 20, 40, 80])
    parser.add_argument("--splits", type=int, default=20, help="for each pair")
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--pairs", action="store_true", help="also give a line for each pair")
    options = parser.parse_args()
    found = read_file(options.file, Hints())
    machines = setups(found.records if isinstance(found, Reading) else found.records.values())
    seeds = range(options.first_seed, options.first_seed + options.splits)
    print(
        "| Known on the target | One ratio | `predict` | Its own estimate | Coverage |\n|---|---|---|---|---|"
    )
    for known in options.known:
        pairs = {
            f"{proxy.label} -> {target.label}": [
                each for seed in seeds for each in split(proxy, target, known, seed)
            ]
            for proxy, target in permutations(machines, 2)
        }
        print(line(str(known), [each for outcomes in pairs.values() for each in outcomes]), flush=True)
        for title, outcomes in pairs.items() if options.pairs else ():
            print(line(title, outcomes))


if __name__ == "__main__":
    main()
