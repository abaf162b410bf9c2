"""benchbook predict"""

from typing import Annotated

import typer

from ..base.errors import notify
from .options import AsJson, print_json


def predict(
    proxy: Annotated[str, typer.Option(metavar="MACHINE", help="The machine that has the measurements.")],
    target: Annotated[str, typer.Option(metavar="MACHINE", help="The machine to estimate.")],
    engine: Annotated[str | None, typer.Option(help="The engine, where a machine has several.")] = None,
    as_json: AsJson = False,
) -> None:
    """Estimate one machine's times from another's, by what was measured on both."""
    from ..analysis import prediction
    from ..analysis.setups import setups
    from ..records.store import Store
    from ..report.estimates import about, print_estimates, to_json
    from ..report.terminal import print_lines

    pair = prediction.choose(setups(Store().read(notify)), proxy, target, engine)
    found = prediction.predict(*pair)
    if as_json:
        notify("\n".join(about(found, *pair)))
        print_json(to_json(found, *pair))
    else:
        print_estimates(found)
        print_lines(about(found, *pair))
