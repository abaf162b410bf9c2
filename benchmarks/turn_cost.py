"""What taking turns and changing inputs do to an honest time: turn_cost.py [GRID]

Separate runs differ by more than this effect, so it is measured within each worker. Every sample is followed
at once by two more on the same inputs, with no suspension and no rival between. The last of those is what a
plain loop would take, and the sample's time is divided by it.
"""

import sys
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean, median
from unittest.mock import patch

from benchbook.workflow.base.errors import exits_cleanly
from benchbook.workflow.measure.messages import Order
from benchbook.workflow.measure.turns import Side
from benchbook.workflow.report.terminal import print_table
from side_by_side import measure

GRID = Path(__file__).with_suffix(".yaml")


def main() -> None:
    def sample(side: Side) -> None:
        with side.turn():
            side.ask(Order(step="lead_in"))
            times = [side.ask(Order(step="sample")).timed_s for _ in range(3)]
        side.samples.append((times[0], times[0]))
        cell = side.request.task.cell
        if times[-1]:
            ratios[cell.title, cell.engine.name].append(times[0] / times[-1])

    ratios: dict[tuple[str, str], list[float]] = defaultdict(list)
    with patch.object(Side, "sample", sample):
        measure(Path(sys.argv[1]) if sys.argv[1:] else GRID, {})
    medians = {cell: median(each) for cell, each in ratios.items()}
    heads = ["workload", "engine", "samples", "over a plain loop"]
    print_table(
        heads, [[*cell, len(ratios[cell]), f"{each:.3f}"] for cell, each in medians.items()], heads[2:]
    )
    found = medians.values()
    print(f"From {min(found):.3f} to {max(found):.3f}, with a geometric mean of {geometric_mean(found):.3f}.")


if __name__ == "__main__":
    with exits_cleanly():
        main()
