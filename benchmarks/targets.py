"""Our CPU engine against its fastest peer, and against the project's speed targets: targets.py [SECTION...]

Each section of `sections.yaml` is a grid. A workload whose ratio comes out near 1 is measured again, with
more alternations and without the peers that were far behind. The status is 1 if a row fails. A missed target
is printed, and does not change the status.
"""

import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import Any, Literal

import yaml
from benchbook.kernels.problems import Pass
from benchbook.workflow.errors import InputError, exits_cleanly, unknown
from benchbook.workflow.records.schema import AnyCell
from benchbook.workflow.report.terminal import print_table
from pydantic import BaseModel, ConfigDict
from side_by_side import Match, matches, measure, print_matches

HERE = Path(__file__).parent
NEAR_ONE = (0.85, 1.2)
MANY = 20  # alternations near 1
FAR_BEHIND = 1.15  # times the fastest peer's time


class Target(BaseModel):
    """A bound on the rows that it selects: on their lowest ratio, the mean, or that of their total time."""

    model_config = ConfigDict(extra="forbid")
    least: float
    of: Literal["lowest", "geometric mean", "total"] = "lowest"
    workloads: list[str] = []
    batch: int | None = None
    only: Pass | None = None

    def measured(self, found: Sequence[Match]) -> float | None:
        rows = [
            match
            for match in found
            if match.ours.cell.workload in (self.workloads or [match.ours.cell.workload])
            and self.batch in (None, match.ours.cell.batch_size)
            and self.only in (None, match.name)
        ]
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


def _point(cell: AnyCell) -> tuple[str, int | None]:
    return cell.workload, cell.batch_size


def _is_near_one(match: Match) -> bool:
    low, high = match.interval
    return NEAR_ONE[0] < match.ratio < NEAR_ONE[1] or low <= 1 <= high


def run(section: Section) -> tuple[list[Match], bool]:
    base = HERE.parent / "config" / "peers.yaml"
    found, complete = matches(measure(base, section.grid))
    near = {_point(match.ours.cell) for match in found if _is_near_one(match)}
    contenders = {
        (_point(each.cell), each.cell.engine.name)
        for match in found
        if _point(match.ours.cell) in near
        for each in (match.ours, *match.peers)
        if each is match.ours or match.time(each) < FAR_BEHIND * match.time(match.peers[0])
    }
    if not contenders:
        return found, complete
    jobs = measure(
        base,
        section.grid | {"repetitions": MANY},
        lambda cell: (_point(cell), cell.engine.name) in contenders,
    )
    again, still_complete = matches(jobs)
    closer = {(_point(match.ours.cell), match.name): match for match in again}
    return [
        closer.get((_point(each.ours.cell), each.name), each) for each in found
    ], complete and still_complete


def main() -> int:
    sections = {
        name: Section(**each) for name, each in yaml.safe_load((HERE / "sections.yaml").read_text()).items()
    }
    for name in set(sys.argv[1:]) - set(sections):
        raise InputError(unknown("section", name, sections))
    verdicts, status = [], 0
    for name in sys.argv[1:] or sections:
        found, complete = run(sections[name])
        print(f"\n{name}")
        print_matches(found)
        sys.stdout.flush()
        status |= not complete
        for target in sections[name].targets:
            ratio = target.measured(found)
            outcome = "not measured" if ratio is None else "met" if ratio >= target.least else "missed"
            verdicts.append([name, target.title, target.least, ratio and f"{ratio:.2f}", outcome])
    print()
    print_table(["section", "rows", "target", "measured", ""], verdicts, ["target", "measured"])
    return status


if __name__ == "__main__":
    with exits_cleanly():
        sys.exit(main())
