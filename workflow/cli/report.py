"""benchbook report"""

from pathlib import Path
from typing import Annotated

import typer

from ..base.errors import InputError, counted, notify
from ..base.files import write_whole


def report(
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="FILE", help="A page (.html), or a LaTeX table (.tex)."),
    ] = Path("results/report.html"),
    title: Annotated[str | None, typer.Option(help="The page's heading.")] = None,
) -> None:
    """Write the store as one page that works offline, or as a table for a paper. It measures nothing."""
    from ..records.store import Store

    kind = output.suffix.lower()
    if output.is_dir() or kind not in (".html", ".htm", ".tex"):
        raise InputError(f"--output takes a file whose name ends in .html or .tex, not {output}")
    if kind != ".tex":
        from ..report.page.build import TITLE, write_page

        print(write_page(Store(), output, notify, title or TITLE))
        return
    from ..report.latex import to_latex
    from ..report.page.reading import read_store
    from ..report.page.rows import current, in_reading_order, with_ratios

    if title:
        raise InputError("--title is for the page; the LaTeX table takes its caption from your document")
    store = Store()
    shown = read_store(store, notify, store.retractions(notify))
    cells = current(each.record for each in shown)
    rows = [each.row for each in in_reading_order(with_ratios(shown, cells)) if each.record.id in cells]
    if not rows:
        raise InputError("there are no records in ./results yet; `benchbook run` makes some")
    write_whole(output, to_latex(rows), durable=False)
    print(f"wrote {output}, with {counted(len(rows), 'row')}")
