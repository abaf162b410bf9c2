import subprocess
import sys

import numpy as np

CHILD = """
import sys
from benchbook.workflow.measure.memory import peak_resident_bytes
len(b"x" * int(sys.argv[1]))
print(peak_resident_bytes())
"""


def test_a_workers_peak_counts_what_it_has_freed_and_not_its_parents_memory():
    ballast, spike = np.ones(400 * 10**6, np.uint8), 100 * 10**6
    plain, spiked = (
        int(subprocess.check_output([sys.executable, "-P", "-c", CHILD, str(size)])) for size in (0, spike)
    )
    assert plain < ballast.nbytes and 0.9 * spike < spiked - plain < 1.1 * spike
