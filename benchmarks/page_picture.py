"""Makes the README's picture of the results page from a store.

python benchmarks/page_picture.py [RESULTS] [--view 'view=engines'] [-o docs/page.png]
"""

import argparse
import tempfile
from pathlib import Path

from benchbook.workflow.base.errors import notify
from benchbook.workflow.records.store import Store
from benchbook.workflow.report.page.build import write_page
from browser import chromium, settle

WIDTH, MOST_HEIGHT = 1360, 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("results", nargs="?", type=Path, default=Path("results"))
    parser.add_argument("--view", default="view=engines", help="what follows # in the page's URL")
    parser.add_argument("--output", "-o", type=Path, default=Path(__file__).parents[1] / "docs/page.png")
    options = parser.parse_args()
    store = Store(options.results)
    if not store.names():
        parser.error(f"{options.results} has no records")
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        file = Path(folder, "report.html")
        notify(write_page(store, file, notify))
        page = browser.new_page(viewport={"width": WIDTH, "height": MOST_HEIGHT}, device_scale_factor=1.5)
        page.set_default_timeout(180_000)
        page.goto(f"{file.as_uri()}#{options.view}")
        settle(page)
        ends = page.locator(".card").evaluate_all(
            "all => all.map(e => e.getBoundingClientRect().bottom + 10)"
        )
        height = max((end for end in ends if end <= MOST_HEIGHT), default=MOST_HEIGHT)  # This cuts no chart.
        page.screenshot(path=options.output, clip={"x": 0, "y": 0, "width": WIDTH, "height": height})
    print(f"wrote {options.output}: {options.output.stat().st_size / 1e3:.0f} kB")


if __name__ == "__main__":
    main()
