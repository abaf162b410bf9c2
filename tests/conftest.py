import os

from benchbook.workflow.base.collector import collect_rarely

collect_rarely()  # Compiling kernels makes many small objects that stay alive.
# The CPU kernels then choose the same algorithms on every machine that has the same vector width.
os.environ.setdefault("BENCHBOOK_CPU_MODEL", "L2=1024K,L3=8192K,memory=16")
