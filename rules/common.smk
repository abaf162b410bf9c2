import gc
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
from benchbook.workflow.grid.slurm import RESOURCES


def executor():
    plugin = workflow.executor_plugin  # there is none under --dag, --report and the like
    return plugin.name if plugin and not (workflow.dryrun or workflow.touch) else None


def after_probe(wildcards):
    checkpoints.probe.get(run=RUN.folder.path.name, batch=wildcards.batch)
    return RUN.markers_after(wildcards.batch)


CORES = workflow.resource_settings.cores
RUN = Run(workflow.config_settings.configfiles, workflow.config_settings.config, CORES, executor=executor)
STEP = [sys.executable, "-P", "-m", "benchbook.workflow.grid.steps"]


wildcard_constraints:
    run="[0-9a-f-]+",
    batch="[0-9a-f]{16}",


onstart:
    RUN.freeze_if_planned()
    gc.freeze()  # Snakemake's modules and the plan stay to the end, so collections need not go over them


onsuccess:
    RUN.finish()


onerror:
    RUN.finish()
