"""Words the best setting of each engine with `params`, for the terminal and for Markdown."""

from collections.abc import Sequence

from ..analysis.rows import family_and_setting, has_other_dtypes, title_in
from ..analysis.tuning import Sweep
from ..base.errors import counted, wrapped
from ..records.index import Row
from . import ratios
from .terminal import table_lines, text_width

LEAD = "A lead is the runner-up's time over the best setting's, with its 95% interval."
_MOST_NAMED = 8  # The terminal names at most this many of the settings that are level with the best.


def setting_of(row: Row) -> str:
    return family_and_setting(row)[1]


def finding(sweep: Sweep) -> str:
    if sweep.is_beyond_noise:
        return "beyond noise"
    return "within noise" if sweep.lead.low else "unknown from one repetition"


def titles(sweeps: Sequence[Sweep]) -> list[str]:
    """Names each sweep's work, and adds whatever else differs between the sweeps."""
    rows = [each.best for each in sweeps]
    with_dtype = has_other_dtypes(rows)
    details = [
        [each["threads"] and counted(each["threads"], "thread") for each in rows],
        *([each[key] for each in rows] for key in ("platform", "gpgpu", "user")),
    ]
    details = [texts for texts in details if len(set(texts)) > 1]
    if any(each.name != "fw" for each in sweeps):
        details.insert(0, [each.name for each in sweeps])
    return [
        ", ".join(filter(None, [title_in(row, with_dtype), *more]))
        for row, *more in zip(rows, *details, strict=True)
    ]


def terminal_lines(sweeps: Sequence[Sweep], width: int) -> list[str]:
    """Returns a table for each engine, or sentences if the table would be wider than the terminal."""
    families: dict[str, list[tuple[str, Sweep]]] = {}
    for title, sweep in zip(titles(sweeps), sweeps, strict=True):
        families.setdefault(family_and_setting(sweep.best)[0], []).append((title, sweep))
    lines = []
    for family, members in families.items():
        cells = [_cells(*each) for each in members]
        head, *table = table_lines(["workload", "best", "runner-up", "lead", ""], cells, ())
        fits = max(map(text_width, table)) <= width
        lines += ["", wrapped(f"The best setting of {family}:"), *[head] * fits]
        for line, (title, best, second, lead, found), (_, sweep) in zip(table, cells, members, strict=True):
            sentence = [f"{title}: {best}", f"  lead over {second}: {lead}, {found}"]
            lines += [line] if fits else map(wrapped, sentence)
            lines += map(wrapped, _on_level_settings(sweep))
    return lines


def _cells(title: str, sweep: Sweep) -> list[str]:
    settings = map(setting_of, (sweep.best, sweep.others[0]))
    return [title, *settings, ratios.marked(sweep.lead, True), finding(sweep)]


def _on_level_settings(sweep: Sweep) -> list[str]:
    """Says nothing if the finding has said it all: no setting is level, or the only other one is."""
    names = list(map(setting_of, sweep.level))
    if not names or len(sweep.others) == 1:
        return []
    more = f"; and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return [f"  cannot be told from the best: {'; '.join(names[:_MOST_NAMED])}{more}"]
