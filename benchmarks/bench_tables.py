"""Prints the results of `make bench` in Markdown, as docs/performance.md holds them."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import geometric_mean

from benchbook.workflow.report.text import duration, figure
from side_by_side import Match


def print_summary(found: Mapping[str, Sequence[Match]], outcomes: list[list[str]], minutes: float) -> None:
    if not (every := [match for rows in found.values() for match in rows]):
        return
    print(f"\n{_machine(every)} The run took {minutes:.0f} minutes.")
    networks = [(name, each) for name, rows in found.items() for each in rows if _is_network(each)]
    _print_table(
        "Section | Network | Batch | Pass | Ours | Fastest peer | Ratio | Over",
        (_network_row(name, match) for name, match in networks),
    )
    _print_table(
        "Section | Rows | Geometric mean | Highest | Lowest | The lowest row",
        (_suite_row(name, rows) for name, rows in found.items() if rows and not _is_network(rows[0])),
    )
    _print_table("Section | Rows | Target | Measured | Outcome", outcomes)


def _is_network(match: Match) -> bool:
    return match.ours.cell.problem.op == "network"


def _machine(every: Sequence[Match]) -> str:
    ours = every[0].ours
    engines = {each.cell.engine.name: each.cell.engine.version for m in every for each in (m.ours, *m.peers)}
    model = ours.repetitions[0].algorithms.get("machine model")
    text = (
        f"{ours.machine.cpu} with {ours.machine.vector}, {ours.cell.threads} threads, planned as `{model}`."
    )
    if ours.peaks:
        text += f" Peaks: {figure(ours.peaks.gflops)} GFLOP/s, {figure(ours.peaks.gbytes_per_s)} GB/s."
    return f"{text}\nEngines: {', '.join(f'{name} {version}' for name, version in engines.items())}."


def _network_row(section: str, match: Match) -> list[object]:
    cell, (low, high), peer = match.ours.cell, match.interval, match.peers[0].cell.engine.name
    time, ratio = duration(match.time(match.ours)), f"{match.ratio:.2f} ({low:.2f} to {high:.2f})"
    return [section, cell.workload, cell.batch_size, f"`{match.name}`", time, peer, ratio, match.evidence]


def _suite_row(section: str, rows: Sequence[Match]) -> list[object]:
    ratios, lowest = [each.ratio for each in rows], min(rows, key=lambda each: each.ratio)
    figures = (f"{each:.2f}" for each in (geometric_mean(ratios), max(ratios), min(ratios)))
    row = f"`{lowest.ours.cell.workload}`, `{lowest.name}`, against {lowest.peers[0].cell.engine.name}"
    return [section, len(rows), *figures, row]


def _print_table(heads: str, rows: Iterable[Sequence[object]]) -> None:
    if lines := [f"| {' | '.join(map(str, row))} |" for row in rows]:
        print("", f"| {heads} |", "|---" * (heads.count("|") + 1) + "|", *lines, sep="\n")
