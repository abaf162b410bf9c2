"""Our CPU engine against its fastest peer, and against the project's speed targets: targets.py [SECTION...]

Each section of `sections.yaml` is a grid. A workload whose ratio comes out near 1, or near its target, is
measured again, with more alternations and without the peers that were far behind. In every section, our peak
memory is held to PyTorch's. The status is 1 if a row fails. A missed target is printed, and does not change
the status.
"""

import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import Any, Literal, NamedTuple

import yaml
from benchbook.kernels.problems import Pass
from benchbook.workflow.base.errors import InputError, exits_cleanly, unknown
from benchbook.workflow.records.schema import AnyCell
from benchbook.workflow.report.terminal import print_table
from pydantic import BaseModel, ConfigDict
from side_by_side import Match, matches, measure, megabytes, print_matches

HERE = Path(__file__).parent
NEAR_ONE = (0.85, 1.2)
NEAR_TARGET = 0.07  # A ratio is near its target within this share of it, on either side.
MANY = 20  # the number of alternations for a ratio near 1 or near its target
FAR_BEHIND = 1.15  # A peer that takes this many times as long as the fastest is not measured again.

Point = tuple[str, int | None]  # a workload and its batch size


class Target(BaseModel):
    """A bound on the rows that it selects: on their lowest ratio, the mean, or that of their total time."""

    model_config = ConfigDict(extra="forbid")
    least: float
    of: Literal["lowest", "geometric mean", "total"] = "lowest"
    workloads: list[str] = []
    batch: int | None = None
    only: Pass | None = None

    def selects(self, match: Match) -> bool:
        cell = match.ours.cell
        return (
            cell.workload in (self.workloads or [cell.workload])
            and self.batch in (None, cell.batch_size)
            and self.only in (None, match.name)
        )

    def is_close(self, match: Match) -> bool:
        """Says whether this row alone could make the target pass or fail by chance."""
        return self.of == "lowest" and self.selects(match) and abs(match.ratio / self.least - 1) < NEAR_TARGET

    def measured(self, found: Sequence[Match]) -> float | None:
        rows = list(filter(self.selects, found))
        if not rows:
            return None
        if self.of == "total":
            return sum(each.time(each.peers[0]) for each in rows) / sum(each.time(each.ours) for each in rows)
        ratios = [each.ratio for each in rows]
        return min(ratios) if self.of == "lowest" else geometric_mean(ratios)

    @property
    def title(self) -> str:
        parts = [*self.workloads, self.batch and f"batch {self.batch}", self.only, self.of]
        return ", ".join(part for part in parts if part)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid")
    grid: dict[str, Any]
    targets: list[Target]


class Verdict(NamedTuple):
    title: str
    least: float
    ratio: float | None

    @property
    def outcome(self) -> str:
        return "not measured" if self.ratio is None else "met" if self.ratio >= self.least else "missed"


def _point(cell: AnyCell) -> Point:
    return cell.workload, cell.batch_size


def _is_near_one(match: Match) -> bool:
    low, high = match.interval
    return NEAR_ONE[0] < match.ratio < NEAR_ONE[1] or low <= 1 <= high


def contenders(section: Section, found: Sequence[Match]) -> set[tuple[Point, str]]:
    """Returns the workloads that need more alternations, each with the engines that could be its fastest."""
    near = {
        _point(match.ours.cell)
        for match in found
        if _is_near_one(match) or any(target.is_close(match) for target in section.targets)
    }
    return {
        (_point(each.cell), each.cell.engine.name)
        for match in found
        if _point(match.ours.cell) in near
        for each in (match.ours, *match.peers)
        if each is match.ours or match.time(each) < FAR_BEHIND * match.time(match.peers[0])
    }


def memory_verdict(found: Sequence[Match]) -> Verdict:
    """Judges the lowest ratio of PyTorch's peak memory to ours, whichever peer is the fastest."""
    ratios = [
        (megabytes(peer) / megabytes(match.ours), match.ours.cell.title)
        for match in found
        for peer in match.peers
        if peer.cell.engine.name == "torch-cpu"
    ]
    if not ratios:
        return Verdict("memory", 1.0, None)
    ratio, title = min(ratios)
    return Verdict(f"memory, lowest: {title}", 1.0, ratio)


def run(section: Section) -> tuple[list[Match], list[Verdict], bool]:
    """Returns the rows, the verdicts, and whether every job gave its rows."""
    base = HERE.parent / "config" / "peers.yaml"
    found, complete = matches(measure(base, section.grid))
    memory = memory_verdict(found)  # This comes first, since PyTorch may not be measured again.
    if wanted := contenders(section, found):
        grid = section.grid | {"repetitions": MANY}
        again, whole = matches(measure(base, grid, lambda cell: (_point(cell), cell.engine.name) in wanted))
        closer = {(_point(match.ours.cell), match.name): match for match in again}
        found = [closer.get((_point(each.ours.cell), each.name), each) for each in found]
        complete &= whole
    speeds = [Verdict(target.title, target.least, target.measured(found)) for target in section.targets]
    return found, [*speeds, memory], complete


def main() -> int:
    sections = {
        name: Section(**each) for name, each in yaml.safe_load((HERE / "sections.yaml").read_text()).items()
    }
    for name in set(sys.argv[1:]) - set(sections):
        raise InputError(unknown("section", name, sections))
    rows, status = [], 0
    for name in sys.argv[1:] or sections:
        found, verdicts, complete = run(sections[name])
        print(f"\n{name}")
        print_matches(found)
        sys.stdout.flush()
        status |= not complete
        rows += [[name, v.title, v.least, v.ratio and f"{v.ratio:.2f}", v.outcome] for v in verdicts]
    print()
    print_table(["section", "rows", "target", "measured", ""], rows, ["target", "measured"])
    return status


if __name__ == "__main__":
    with exits_cleanly():
        sys.exit(main())
