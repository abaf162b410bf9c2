import sys
from pathlib import Path

from snakemake.utils import min_version

min_version("9.27")

try:
    import benchbook.workflow
except ModuleNotFoundError:  # a clone that was never installed
    import runpy

    runpy.run_path(str(Path(workflow.basedir, "workflow", "uninstalled.py")))["expose"]()

from benchbook.workflow.grid.run import Run

CORES = workflow.resource_settings.cores
RUN = Run(workflow.config_settings.configfiles, workflow.config_settings.config, CORES)
STEP = [sys.executable, "-P", "-m", "benchbook.workflow.grid.steps"]


onstart:
    RUN.freeze_if_planned()


onsuccess:
    RUN.folder.remove()


onerror:
    RUN.folder.remove()
