"""Our CPU engine against its fastest peer, and against the project's speed targets: targets.py [SECTION...]

Each section of `sections.yaml` is a grid, which is measured once with all its peers. The time that is then
left goes to the workloads whose ratios are nearest to 1 or to a target. Those are measured again in several
processes, without the peers that were far behind. In every section, our peak memory is held to PyTorch's.
The status is 1 if a row fails. A missed target is printed, and does not change the status.
"""

import argparse
import sys
import time
from collections.abc import Sequence
from math import log
from pathlib import Path
from statistics import geometric_mean
from typing import Any, Literal, NamedTuple

import yaml
from bench_tables import print_summary
from benchbook.kernels.problems import Pass
from benchbook.workflow.base.errors import InputError, exits_cleanly, unknown
from benchbook.workflow.records.schema import AnyCell
from pydantic import BaseModel, ConfigDict
from side_by_side import Match, matches, measure, megabytes, print_matches

HERE = Path(__file__).parent
BASE = HERE.parent / "config" / "peers.yaml"
NEAR = 0.1  # A ratio is measured again if its logarithm is this near to that of 1, or of a target.
PROCESSES = 3  # A second measurement has this many repetitions.
FAR_BEHIND = 1.05  # A peer that takes this many times as long as the fastest is not measured again.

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
    by_default: bool = True

    @property
    def settings(self) -> dict[str, Any]:
        """The grid's keys, with one repetition, and with each network's file found from this folder."""
        networks = [str(HERE / each) if "/" in each else each for each in self.grid.get("networks", ())]
        return {"repetitions": 1, **self.grid, **({"networks": networks} if networks else {})}

    def missing_models(self) -> list[str]:
        models = [each for each in self.settings.get("networks", ()) if each.endswith(".onnx")]
        return [each for each in models if not Path(each).is_file()]

    def margin(self, match: Match) -> float:
        """Says how far a ratio is from changing a verdict, on a logarithmic scale."""
        bounds = [each.least for each in self.targets if each.of == "lowest" and each.selects(match)]
        return min(abs(log(match.ratio / bound)) for bound in (1, *bounds))


class Verdict(NamedTuple):
    title: str
    least: float
    ratio: float | None

    @property
    def outcome(self) -> str:
        return "not measured" if self.ratio is None else "met" if self.ratio >= self.least else "missed"


def _point(cell: AnyCell) -> Point:
    return cell.workload, cell.batch_size


class Doubt(NamedTuple):
    """A workload to measure again, with the engines that could be its fastest, and the seconds to allow."""

    margin: float
    section: str
    point: Point
    engines: set[str]
    seconds: float


def doubts(name: str, section: Section, found: Sequence[Match]) -> list[Doubt]:
    result = []
    for point in dict.fromkeys(_point(match.ours.cell) for match in found):
        rows = [match for match in found if _point(match.ours.cell) == point]
        if near := [match for match in rows if section.margin(match) < NEAR]:
            records = {
                each.cell.engine.name: each.repetitions[0]
                for match in rows
                for each in (match.ours, *match.peers)
                if each is match.ours or match.time(each) < FAR_BEHIND * match.time(match.peers[0])
            }
            # Workers wait for each other, so the longest life of one is that of a whole repetition.
            life = max((each.finished - each.started).total_seconds() for each in records.values())
            margin = min(map(section.margin, near))
            result.append(Doubt(margin, name, point, set(records), PROCESSES * (life + 3)))
    return result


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


def measured_again(section: Section, doubt: Doubt) -> tuple[list[Match], bool]:
    def is_wanted(cell: AnyCell) -> bool:
        return _point(cell) == doubt.point and cell.engine.name in doubt.engines

    return matches(measure(BASE, section.settings | {"repetitions": PROCESSES}, is_wanted))


def chosen_sections(names: Sequence[str]) -> dict[str, Section]:
    listed = yaml.safe_load((HERE / "sections.yaml").read_text())
    sections = {name: Section(**each) for name, each in listed.items()}
    for name in set(names) - {"all", *sections}:
        raise InputError(unknown("section", name, sections))
    return {
        name: section
        for name, section in sections.items()
        if ({name, "all"} & set(names) if names else section.by_default)
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help="names in sections.yaml, or all")
    parser.add_argument(
        "--minutes", type=float, default=29, help="measure nothing again that would end later"
    )
    arguments, start = parser.parse_args(), time.monotonic()
    sections, found, verdicts, status = chosen_sections(arguments.sections), {}, {}, 0
    for section in sections.values():
        if missing := section.missing_models():
            raise InputError(
                f"there is no {missing[0]}; fetch it with python benchmarks/real_transformers.py"
            )
    for name, section in sections.items():
        found[name], complete = matches(measure(BASE, section.settings))
        verdicts[name] = [memory_verdict(found[name])]  # PyTorch may not be measured again.
        print(f"\n{name}, after {(time.monotonic() - start) / 60:.1f} minutes")
        print_matches(found[name])
        sys.stdout.flush()
        status |= not complete
    for doubt in sorted(each for name in found for each in doubts(name, sections[name], found[name])):
        if time.monotonic() + doubt.seconds < start + 60 * arguments.minutes:
            again, complete = measured_again(sections[doubt.section], doubt)
            closer = {(doubt.point, match.name): match for match in again}
            rows = found[doubt.section]
            rows[:] = [closer.get((_point(each.ours.cell), each.name), each) for each in rows]
            status |= not complete
    for name, section in sections.items():
        verdicts[name][:0] = [
            Verdict(each.title, each.least, each.measured(found[name])) for each in section.targets
        ]
    outcomes = [
        [name, each.title, f"{each.least:g}", f"{each.ratio:.3f}" if each.ratio else "", each.outcome]
        for name in sections
        for each in verdicts[name]
    ]
    print_summary(found, outcomes, minutes=(time.monotonic() - start) / 60)
    return status


if __name__ == "__main__":
    with exits_cleanly():
        sys.exit(main())
