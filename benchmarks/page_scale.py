"""How long the results page takes to build and to open with a large store, and how large it is.

    python benchmarks/page_scale.py [RESULTS] [--records 10000] [--kind network] [--keep FOLDER]

The large store is made from the real records in RESULTS, measured "again" at later commits. Every number in
a copy's repetitions is jittered, so that it compresses no better than a real record.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from benchbook.workflow.base.errors import notify
from benchbook.workflow.records.identity import content_id
from benchbook.workflow.records.store import Store
from browser import chromium, settle


def jittered(value: Any, rng: random.Random) -> Any:
    if isinstance(value, dict):
        return {key: jittered(item, rng) for key, item in value.items()}
    if isinstance(value, list):
        return [jittered(item, rng) for item in value]
    return value * rng.uniform(0.95, 1.05) if isinstance(value, float) else value


def fill(store: Store, originals: list[dict[str, Any]], count: int) -> None:
    rng = random.Random(0)
    store.records.mkdir(parents=True)
    for index in range(count):
        commit, which = divmod(index, len(originals))
        data: dict[str, Any] = originals[which] | {
            "date": (datetime(2026, 1, 1, tzinfo=UTC) + timedelta(hours=commit, seconds=which)).isoformat(),
            "repetitions": jittered(originals[which]["repetitions"], rng),
        }
        project = {"commit": random.Random(commit).randbytes(20).hex(), "dirty": False}
        data["software"] = data["software"] | {"project": project}
        record_id = content_id(data)
        store.path(record_id).write_text(json.dumps({"id": record_id, **data}))


def measure(folder: Path) -> None:
    start = time.perf_counter()
    subprocess.run([Path(sys.executable).with_name("benchbook"), "report"], cwd=folder, check=True)
    print(f"build: {time.perf_counter() - start:.1f} s")
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        start = time.perf_counter()
        page.goto((folder / "results/report.html").resolve().as_uri() + "#all=1")
        settle(page)
        print(f"open, with every record in the table: {time.perf_counter() - start:.2f} s")
        steps = {"sort": "#results th >> text=FW time", "open a row": "#results tbody a >> nth=0"}
        for name, selector in steps.items():
            start = time.perf_counter()
            page.click(selector)
            page.locator("dialog[open]" if name == "open a row" else "th[aria-sort]").wait_for()
            print(f"{name}: {time.perf_counter() - start:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("results", nargs="?", type=Path, default=Path("results"))
    parser.add_argument("--records", type=int, default=10_000)
    parser.add_argument("--kind", help="copy only records of this kind, such as network or gemm")
    parser.add_argument("--keep", type=Path, help="make the large store here, or use the one that is here")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        store = Store(folder / "results")
        if not store.records.exists():
            originals = [
                record.model_dump(mode="json", exclude={"id"})
                for record in Store(options.results).read(notify)
                if record.repetitions and options.kind in (None, record.cell.problem.op)
            ]
            if not originals:
                parser.error(f"{options.results} has no such measured records")
            fill(store, originals, options.records)
        sizes = [store.path(name).stat().st_size for name in store.names()]
        print(f"store: {len(sizes):,} records, {sum(sizes) / 1e6:.0f} MB", flush=True)
        measure(folder)


if __name__ == "__main__":
    main()
