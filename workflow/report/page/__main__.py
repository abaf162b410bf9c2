"""What the rule executes: `-m ...report.page OUTPUT`."""

import sys
from pathlib import Path

from ...errors import exits_cleanly, notify
from ...records.store import Store
from .build import write_page

with exits_cleanly():
    notify(write_page(Store(), Path(sys.argv[1]), notify))
