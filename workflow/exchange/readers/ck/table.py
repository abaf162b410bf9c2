"""Collective Knowledge's table of results, as pasted from a browser. A cell may span lines."""

import re
from collections.abc import Iterable, Iterator

from .....kernels.problems import Pass
from .....platforms.facts import Machine
from ..reading import Found, Hints, Note, Result, Times, Unreadable, attempt
from ..text import NUMBER, Text, label, seconds
from .cells import dtype_in, passes_that_ran, workload

_FIRST_HEAD = r'(?:All raw files|all raw files|ALL RAW FILES|All Raw Files)"?'
_HEADING = re.compile(rf"{_FIRST_HEAD} {{0,9}}(?:[|\t]|$)")
_AS_CSV = re.compile(rf'{_FIRST_HEAD}[,;] ?"?(?i:type)')
MARK = rf'{_FIRST_HEAD}(?:\s{{0,9}}[|\t]|[,;] ?"?(?i:type))'
_ROW = re.compile(r'[|\t "]{0,9}\d{1,6}\) ?\w{1,40}"? {0,9}[|\t]')
_JOINED = re.compile(r"(?<=[|\t])(?= ?\d{1,6}\) ?[0-9a-f]{16}\b)")  # This splits rows that share a line.
_ANY_ROW = re.compile(rf"\n{_ROW.pattern}|[|\t] ?\d{{1,6}}\) ?[0-9a-f]{{16}} {{0,9}}(?=[|\t])")
_PART_OF_A_ROW = re.compile(r"(?i)^(?:yes|no)$|\d\) ?[0-9a-f]{16}\b")
_TIME_COLUMN = re.compile(r"(fw|bw|fwbw) time ?\((\w{1,12})\.?\)")
_PASSES: dict[str, Pass] = {"fw": "fw", "bw": "bw", "fwbw": "fwbw"}
_NEEDED = ("network", "batch size", "fail?")
# A cell of times holds the minimum, then the expected value ± half the range.
_TIMES = re.compile(
    rf"({NUMBER})(?: ?\(({NUMBER}) ?[^\d ]{{1,5}} ?({NUMBER})\))?(?: ?(\d{{1,9}}) repetitions?)?"
)


def tally(blocks: Iterable[str]) -> Iterator[int]:
    """Yields, after each block, how many rows have followed the first heading."""
    count, has_begun = 0, False
    for block in blocks:
        if has_begun:
            count += len(_ANY_ROW.findall(f"\n{block}"))
        elif heading := _HEADING.search(block):
            count, has_begun = len(_ANY_ROW.findall(block, heading.start())), True
        yield count


def read(text: Text, hints: Hints) -> Iterator[Found]:
    for number, line in enumerate(text.lines, 1):
        if _AS_CSV.search(line):
            cause = "Collective Knowledge's table was saved as CSV; save it with tabs between its cells"
            yield Unreadable(f"line {number}", cause)
    heads, bar = list[str](), "|"
    for number, lines in _blocks(text):
        if is_heading := bool(_HEADING.match(lines[0])):
            bar = "|" if "|" in "".join(lines[:2]) else "\t"
        cells = [" ".join(cell.split()).strip('" ') for cell in "\n".join(lines).split(bar)]
        if is_heading:
            heads = [cell.lower() for cell in cells[:40]]
            del heads[heads.index("replay") + 1 if "replay" in heads else len(heads) :]
            yield from _notes_on_columns(heads)
        else:
            yield attempt(_result, f"line {number}", dict(zip(heads, cells, strict=False)))
        beyond = cells[1 if is_heading else len(heads) :]
        if any(_PART_OF_A_ROW.search(cell) for cell in beyond):
            yield Unreadable(f"after line {number}", "a row does not start with its number and ID")


def _blocks(text: Text) -> list[tuple[int, list[str]]]:
    """Returns the lines of each heading and each row, after the number of the first."""
    blocks: list[tuple[int, list[str]]] = []
    parts = ((number, part) for number, line in enumerate(text.lines, 1) for part in _JOINED.split(line))
    for number, line in parts:
        if heading := _HEADING.search(line):
            blocks.append((number, [line[heading.start() :]]))
        elif blocks and _ROW.match(line):
            blocks.append((number, [line.lstrip("|\t ")]))
        elif blocks:
            blocks[-1][1].append(line)
    return blocks


def _notes_on_columns(heads: list[str]) -> Iterator[Note]:
    for head in heads:
        if re.search(r"\btime\b|^(?:fw|bw|fwbw)$", head) and not _TIME_COLUMN.fullmatch(head):
            yield Note(f"passing over the column {label(head)}; a time's column is like FW time (sec.)")


def _result(place: str, row: dict[str, str]) -> Result:
    failed = row.get("fail?", "").lower().partition(" ")[0]
    if not all(map(row.get, _NEEDED)) or failed not in ("yes", "no"):
        raise ValueError("the row's cells do not fit the columns Network, Batch size and Fail?")
    times, repetitions = _times(row) if failed == "no" else ({}, None)
    engine, version = _engine(row.get("dnn engine", ""))
    model = label(row["network"]) or ""
    dtype = dtype_in([model, engine or ""])
    title, problem = workload(model, _count(row["batch size"]), dtype, is_dtype_named=True)
    kind, platform, gpu = row.get("type", "").lower(), label(row.get("platform")), label(row.get("gpgpu"))
    return Result(
        place,
        problem,
        times or {"fwbw": Times()},
        status="ok" if times else "failed",
        reason=None if times else "Collective Knowledge marks it as failed",
        workload=title,
        engine=engine,
        version=version,
        device="cpu" if kind == "cpu" else "cuda" if kind == "cuda" else None,
        platform=platform,
        machine=Machine(model=platform, cpu=label(row.get("cpu")), os=label(row.get("os"))),
        gpu=gpu,
        user=label(row.get("user")),
        alias=row["all raw files"].partition(")")[2].strip().lower(),
        repetitions=repetitions,
        num_batches=_count(row.get("num batches")),
        dtype=dtype or (None if problem.op == "other" else "float32"),
    )


def _times(row: dict[str, str]) -> tuple[dict[Pass, Times], int | None]:
    """Returns the times of the passes that ran, and how many repetitions they had."""
    times, counts = dict[Pass, Times](), dict[Pass, int | None]()
    for head, cell in row.items():
        if cell and (column := _TIME_COLUMN.fullmatch(head)):
            if not (match := _TIMES.fullmatch(cell)):
                raise ValueError(f"expected a time such as `0.119 (0.131 ± 0.051)`, not {cell!r:.60}")
            least, expected, half_range = (
                None if each is None else seconds(each, column[2]) for each in match.groups()[:3]
            )
            name = _PASSES[column[1]]
            times[name] = Times(min_s=least, expected_s=expected, half_range_s=half_range)
            counts[name] = _count(match[4])
    if not times:
        raise ValueError("the row has no time, and is not marked as failed")
    ran = passes_that_ran({name: bool(each.min_s or each.expected_s) for name, each in times.items()})
    return {name: times[name] for name in ran}, counts[ran[-1]]


def _engine(cell: str) -> tuple[str | None, str | None]:
    """Reads `Facebook Caffe2 framework (eigen, cuda) (v1)` as the engine caffe2-eigen-cuda, version v1."""
    cell = label(cell) or ""
    if match := re.fullmatch(r"(?:\w+ )?(\w+) framework \(([^()]*)\)(?: ?\(([^()]*)\))?", cell):
        return "-".join([match[1], *re.findall(r"[\w.]+", match[2])]).lower(), match[3] or None
    return cell or None, None


def _count(cell: str | None) -> int | None:
    if cell and not re.fullmatch(r"0*[1-9]\d{0,9}(?:\.0{1,2})?", cell):
        raise ValueError(f"expected a whole number from 1 up, not {cell!r:.40}")
    return int(float(cell)) if cell else None
