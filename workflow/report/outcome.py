"""What a run tells its user at the end."""

from pathlib import Path

from pydantic import SkipValidation

from ..records.schema import Model
from .columns import Row, warning_kinds
from .terminal import ID_SHOWN, print_lines, print_rows


class Outcome(Model):
    rows: SkipValidation[list[Row]]  # the tables know a row that they share by its identity
    changes: dict[str, str]  # record -> how it differs from the cell's previous one
    failed: int  # among the grid's own cells
    summary: Path

    def show(self) -> None:
        print_lines([""])
        print_rows(self.rows)
        notes: dict[str, list[Row]] = {}
        for row in self.rows:
            texts = [row["reason"] and f"{row['status']}: {row['reason']}", self.changes.get(row["id"])]
            for text in filter(None, texts):
                notes.setdefault(text, []).append(row)
        lines = [f"{_subject(rows)}: {text}" for text, rows in notes.items()] + self._warnings()
        print_lines(["", *lines, *[""] * bool(lines)])
        if self.failed:
            print_lines(["`benchbook show ID` gives a failure's log, and --retry-failed measures it again."])
        print_lines(["Times are mean ± std per batch. The full table is results/summary.csv."])

    def _warnings(self) -> list[str]:
        """Each kind once, with the figure of the first row that has it."""
        kinds: dict[str, list[tuple[Row, str]]] = {}
        for row in self.rows:
            for kind, text in warning_kinds(row).items():
                kinds.setdefault(kind, []).append((row, text))
        return [
            f"{_subject([row])}{f' (and {len(more)} more)' if more else ''}: {text}"
            for (row, text), *more in kinds.values()
        ]


def _subject(rows: list[Row]) -> str:
    if len(rows) == 1:
        return f"{rows[0]['id'][:ID_SHOWN]} {rows[0]['workload']}, {rows[0]['engine']}"
    return f"{len(rows)} rows of {', '.join(dict.fromkeys(row['engine'] for row in rows))}"
