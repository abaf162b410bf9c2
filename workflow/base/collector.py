"""The one place that tunes Python's garbage collector. A process calls it once, as it starts."""

import atexit
import gc
from collections.abc import Callable

# Imports, plans and rows are many small objects that stay alive. At Python's default of 700, searching
# them for garbage takes an eighth of the time of a large import.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def collect_rarely() -> Callable[[], None]:
    """Makes collections rare. The function that it returns undoes that, for a worker about to time a call."""
    thresholds = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # The interpreter would otherwise search every object once more as it exits.

    def restore() -> None:
        gc.freeze()  # A collection that searched numba's or PyTorch's objects would outlast a sample.
        gc.set_threshold(*thresholds)

    return restore
