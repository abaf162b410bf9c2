"""How often verdicts are wrong on this machine: calibrate.py [PROCESSES]

It times one product of about 10 ms in a long series of real workers. Each trial then feeds a stretch of that
recording to the very rules that `replay` uses, with its default budget. A slowdown is planted by scaling the
new side's times.
"""

import random
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from statistics import correlation, fmean, stdev

from benchbook.kernels.problems import Pass
from benchbook.workflow.analysis.comparison import observations
from benchbook.workflow.analysis.stopping import replay_apart, replay_pairs
from benchbook.workflow.analysis.verdict import EXIT_STATUS, Observation, Rule, Verdict
from benchbook.workflow.base.errors import exits_cleanly
from benchbook.workflow.replay.requests import Options
from benchbook.workflow.report.terminal import print_table
from benchbook.workflow.report.text import duration
from side_by_side import measure

TRIALS = 200


class Recording:
    """Plays the processes back in order from any place, and starts over at the end."""

    def __init__(self, processes: list[Observation], seconds_each: float) -> None:
        self.processes, self.seconds_each = processes, seconds_each
        self.played = 0

    def play(self, start: int) -> Iterator[Observation]:
        for self.played in count(1):
            yield self.processes[(start + self.played) % len(self.processes)]

    def has_time(self) -> bool:
        return self.played * self.seconds_each < Options.budget_s


def plain(recording: Recording, start: int, slowdown: float, rng: random.Random) -> Verdict:
    """Judges an unpaired replay. Three processes stand for the record, and the replay starts elsewhere."""
    stream = recording.play(start)
    old: dict[Pass, list[Observation]] = {"fw": [next(stream) for _ in range(3)]}
    stream = recording.play(start + rng.randrange(10, len(recording.processes) - 10))

    def repeat() -> dict[Pass, Observation]:
        seen = next(stream)
        return {"fw": Observation(seen.seconds * slowdown, seen.pace)}

    return replay_apart(old, repeat, recording.has_time, Rule())["fw"].verdict


def paired(recording: Recording, start: int, slowdown: float, rng: random.Random) -> Verdict:
    stream = recording.play(start)

    def pair() -> dict[Pass, float]:
        old, new = rng.sample([next(stream), next(stream)], 2)
        return {"fw": new.seconds * slowdown / old.seconds}

    return replay_pairs(pair, recording.has_time, Rule())["fw"].verdict


def main() -> None:
    overrides: dict[str, object] = {"repetitions": sys.argv[1]} if len(sys.argv) > 1 else {}
    ((record,),) = measure(Path(__file__).with_name("calibration.yaml"), overrides)
    processes = observations(record, "fw")
    length = (record.repetitions[-1].finished - record.repetitions[0].started).total_seconds()
    recording = Recording(processes, length / len(processes))
    times, paces = [each.seconds for each in processes], [each.pace or 0.0 for each in processes]
    print(
        f"{len(times)} processes in {length:.0f} s: {duration(fmean(times), stdev(times))}, "
        f"from {duration(min(times))} to {duration(max(times))}; "
        f"correlation with the canary {correlation(times, paces):.2f}"
    )
    verdicts = [each for each in EXIT_STATUS if each not in ("other-machine", "failed")]
    methods: list[Callable[[Recording, int, float, random.Random], Verdict]] = [plain, paired]
    rows = []
    for method in methods:
        for slowdown in (1.0, 1.25):
            rng, starts = random.Random(0), (trial * len(times) // TRIALS for trial in range(TRIALS))
            found = Counter(method(recording, start, slowdown, rng) for start in starts)
            rows.append([method.__name__, slowdown, *(f"{found[each] / TRIALS:.1%}" for each in verdicts)])
    print_table(["replay", "true ratio", *verdicts], rows, verdicts)


if __name__ == "__main__":
    with exits_cleanly():
        main()
