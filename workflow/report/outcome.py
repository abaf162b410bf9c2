"""What a run tells its user at the end."""

import shutil
from pathlib import Path

from pydantic import SkipValidation

from ..analysis.ranking import ranked_passes, standing_in
from ..analysis.rows import family_and_setting, is_disqualified, title_in
from ..analysis.tuning import Sweep, sweeps_in
from ..base.errors import counted, wrapped
from ..base.files import write_whole
from ..records.index import Row
from ..records.schema import Model
from . import ratios, sweeps
from .fitting import print_fitted
from .marks import DISQUALIFIED, Legend
from .terminal import ID_SHOWN, Columns, columns_of, print_lines, status_of


class Outcome(Model):
    rows: SkipValidation[list[Row]]  # Validation would copy them, which is slow for a large grid.
    changes: dict[str, str]  # by record ID, how the record differs from its cell's previous one
    failed: int  # the number of the grid's own cells that failed
    disqualified: int  # the number of the grid's own cells whose times are disqualified
    summary: Path | None  # the file that holds these rows, if one does

    def deliver(self, report_to: Path | None) -> None:
        """Hands the outcome to `benchbook run` through this file, or shows it if there is none."""
        if report_to:
            write_whole(report_to, self.model_dump_json().encode(), durable=False)
        else:
            self.show()

    def show(self) -> None:
        legend, columns = Legend(self.rows), columns_of(self.rows)
        columns["status"] = [f"{status_of(row)} {legend.of(row)}".strip() for row in self.rows]
        columns.pop("warnings", None)
        print_lines([""])
        brief: Columns = {
            ratios.head_of(name): [ratios.marked(standing_in(row, name), False) for row in self.rows]
            for name in ranked_passes(self.rows)
        }
        width, tunings = shutil.get_terminal_size().columns, sweeps_in(self.rows)
        shown = print_fitted(columns, width, brief)
        print_lines(sweeps.terminal_lines(tunings, width))
        notes: dict[str, list[Row]] = {}
        for row in self.rows:
            texts = [row["reason"] and f"{row['status']}: {row['reason']}", self.changes.get(row["id"])]
            for text in filter(None, texts):
                notes.setdefault(text, []).append(row)
        lines = [f"({mark}) {text}" for text, mark in legend.marks.items()]
        for text, rows in notes.items():
            first, *rest = text.splitlines()
            lines += [f"{_subject(rows)}: {first}", *(f"  {each}" for each in rest)]
        lines = ["", *lines, *[""] * bool(lines)]
        lines += self._about_ratios(shown, tunings)
        if count := sum(map(is_disqualified, self.rows)):
            lines.append(f"{DISQUALIFIED} The table has {counted(count, 'such row')}.")
        if self.failed:
            lines.append("`benchbook show ID` gives a failure's log; --retry-failed measures it again.")
        whole = f" The full table is {self.summary}." if self.summary else ""
        lines.append(f"Times are mean ± std per batch.{whole}")
        print_lines(map(wrapped, lines))

    def _about_ratios(self, shown: Columns, tunings: list[Sweep]) -> list[str]:
        """Explains the ratios in the columns that the terminal had room for."""
        every = ranked_passes(self.rows)
        passes = [name for name in every if ratios.head_of(name) in shown]
        has_intervals = any("(" in str(cell) for name in passes for cell in shown[ratios.head_of(name)])
        meaning = "× is the time over the fastest engine's" + ", with its 95% interval" * has_intervals
        if not passes:
            meaning = "A wider terminal also shows each row's ratio to the fastest"
        lines = [f"{meaning}."] * bool(every) + [sweeps.LEAD] * bool(tunings)
        doubts = ratios.doubts(self.rows, passes, (each.lead for each in tunings))
        return [*lines, *(f"{ratios.MARKS[basis]} {text}" for basis, text in doubts.items())]


def _subject(rows: list[Row]) -> str:
    if len(rows) == 1:
        return f"{rows[0]['id'][:ID_SHOWN]} {title_in(rows[0] | {'batch_size': None})}, {rows[0]['engine']}"
    engines: dict[str, set[str]] = {}  # The settings of one engine go by its name alone, unless there is one.
    for row in rows:
        engines.setdefault(family_and_setting(row)[0], set()).add(row["engine"])
    names = (min(settings) if len(settings) == 1 else family for family, settings in engines.items())
    return f"{len(rows)} rows of {', '.join(names)}"
