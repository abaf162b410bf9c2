"""How often `benchbook history` finds a step in made-up series, and how often it wrongly blames the code."""

import argparse
from dataclasses import dataclass

import numpy as np
from benchbook.workflow.analysis.steps import find_shifts
from benchbook.workflow.analysis.verdict import Observation, Rule
from numpy.typing import NDArray


@dataclass(frozen=True)
class Case:
    side: int = 30  # the number of points on each side of the step
    step: float = 1.2
    noise: float = 0.05
    spikes: float = 0.0  # the share of points that take 1.5 to 3 times as long
    waves: float = 0.0  # the standard deviation of the machine's pace
    memory: float = 0.9  # the pace's correlation from one point to the next
    canary: bool = False  # whether a canary sees the pace, with 3% noise of its own
    slowdown: float = 1.0  # The machine slows by this factor half way.
    rival: bool = False  # whether each point has a paired ratio to an unchanged engine, with 2% noise


CASES = {
    "5% noise, 30 points a side": Case(),
    "The same, with a canary": Case(canary=True),
    "10 points a side": Case(side=10),
    "4 points a side, a step of 100%": Case(side=4, step=2.0),
    "A step of 10%": Case(step=1.1),
    "One point in 20 is a spike": Case(spikes=0.05),
    "Noise with a correlation of 0.5": Case(noise=0.0, waves=0.05, memory=0.5),
    "Slow waves of 10%, seen by the canary": Case(noise=0.03, waves=0.1, canary=True),
    "Slow waves of 10%, and no canary": Case(noise=0.03, waves=0.1),
    "The machine and the canary slow by 30%": Case(canary=True, slowdown=1.3, step=1.5),
    "14% noise, 10 points a side, a step of 15%": Case(side=10, step=1.15, noise=0.14),
    "The same, with a rival": Case(side=10, step=1.15, noise=0.14, rival=True),
    "Slow waves of 10%, and a rival": Case(noise=0.03, waves=0.1, rival=True),
}


def series(case: Case, step: float, random: np.random.Generator) -> list[Observation]:
    count = 2 * case.side
    pace: NDArray[np.float64] = random.normal(0, case.waves, count)
    for at in range(1, count):
        pace[at] = case.memory * pace[at - 1] + np.sqrt(1 - case.memory**2) * pace[at]
    pace = np.exp(pace) * np.repeat([1, case.slowdown], case.side)
    spikes = np.where(random.random(count) < case.spikes, random.uniform(1.5, 3, count), 1)
    times = pace * spikes * np.repeat([1, step], case.side) * random.normal(1, case.noise, count)
    canaries = pace * random.normal(1, 0.03, count)
    return [
        Observation(*each) if case.canary else Observation(each[0])
        for each in zip(times, canaries, strict=True)
    ]


def blamed(case: Case, step: float, seed: int, is_lenient: bool = False) -> list[int]:
    random = np.random.default_rng([seed, step > 1])
    times = series(case, step, random)
    rivals = [np.log(np.repeat([1, step], case.side)) + random.normal(0, 0.02, 2 * case.side)] * case.rival
    shifts = find_shifts(times, Rule.threshold, rivals, is_lenient)
    return [each.cut.index for each in shifts if not each.is_paced]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, default=1000)
    parser.add_argument("--first-seed", type=int, default=1000, help="those below were used in tuning")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.series)
    heads = ["Series", "Found within 2 points", "At the very point", "Flat series marked"]
    heads += ["Found or suspected", "Flat series suspected"]
    print(f"| {' | '.join(heads)} |\n{'|---' * len(heads)}|")
    for title, case in CASES.items():
        found = [blamed(case, case.step, seed) for seed in seeds]
        either = [
            [*each, *blamed(case, case.step, seed, True)] for each, seed in zip(found, seeds, strict=True)
        ]
        near, suspected = (
            [any(abs(at - case.side) <= 2 for at in each) for each in every] for every in (found, either)
        )
        false, doubted = (
            [bool(blamed(case, 1.0, seed, is_lenient)) for seed in seeds] for is_lenient in (False, True)
        )
        columns = near, [case.side in each for each in found], false, suspected, doubted
        print(f"| {title} | {' | '.join(f'{np.mean(each):.1%}' for each in columns)} |", flush=True)


if __name__ == "__main__":
    main()
