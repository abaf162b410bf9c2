from pathlib import Path

from snakemake.utils import min_version

min_version("9.27")

try:
    import benchbook.workflow
except ModuleNotFoundError:  # a clone that was never installed
    import runpy

    runpy.run_path(str(Path(str(workflow.current_basedir)).parent / "workflow/base/uninstalled.py"))["expose"]()

from benchbook.workflow.cli.wiring import Wiring
from benchbook.workflow.grid import markers
from benchbook.workflow.grid.names import JOB
from benchbook.workflow.grid.slurm.commands import RESOURCES as SLURM_RESOURCES

RUN = Wiring(workflow, config)
STAMP = local(str(markers.STAMP))  # A job runs if its marker in results/jobs is older than this.

# This command runs when a job fails. A module has no --keep-going, so there the tables report the failure.
ON_FAILURE = "true" if RUN.is_module else "exit"


def step(name):
    """Returns a parameter that holds the start of a command, which names this run's folder.

    Without our profile, Snakemake would take each new folder for a change and rerun the job. It does not
    track a function that takes `output`, but calling one for each job would slow a large grid's planning.
    """
    return (lambda wildcards, output: RUN.step(name)) if RUN.is_module else RUN.step(name)


def step_on_node(wildcards):
    return RUN.step("batch", wildcards.run)


def from_the_batch(*names):
    return {name: lambda wildcards, name=name: RUN.batch(wildcards).resources[name] for name in names}


def after_probe(wildcards):
    via, probe = RUN.probe_of(wildcards.wait)
    (checkpoints.probe if via == "slurm" else checkpoints.probe_remote).get(**probe)
    return RUN.after_probe(wildcards.wait)


wildcard_constraints:
    platform="[^/]+",
    workload="[^/]+",
    batch="[^/]+",
    threads="[0-9]+",
    engine="[^/]+",
    run="[0-9a-f-]+",
    part="[^/]+",
