# Jobs for a cluster. Each holds several of the grid's jobs, since a place in a queue is dear. Snakemake reads
# the workflow again on the node, in a process with a run folder of its own, so a wildcard names the run.


# For a platform with `slurm:`, whose file says which nodes to ask for.
checkpoint probe:
    output:
        touch("results/.runs/{run}/slurm-probe/{part}"),
    log:
        "results/logs/{part}.{run}.log",
    resources:
        **from_the_batch(*slurm.RESOURCES),
    params:
        step=step_on_node,
    shell:
        "{params.step} {wildcards.part:q} {log:q}"


rule measure_on_node:
    output:
        touch("results/.runs/{run}/slurm/{part}"),
    log:
        "results/logs/{part}.{run}.log",
    resources:
        **from_the_batch(*slurm.RESOURCES),
    params:
        step=step_on_node,
    shell:
        f"{{params.step}} {{wildcards.part:q}} {{log:q}} || {OTHERWISE}"


# For a platform with `remote: true`. The user's executor and its settings choose the nodes.
checkpoint probe_remote:
    output:
        touch("results/.runs/{run}/remote-probe/{part}"),
    log:
        "results/logs/{part}.{run}.log",
    threads: lambda wildcards: RUN.batch(wildcards).threads
    resources:
        **from_the_batch("runtime", "mem_mb"),
    params:
        step=step_on_node,
    shell:
        "{params.step} {wildcards.part:q} {log:q}"


rule measure_remote:
    output:
        touch("results/.runs/{run}/remote/{part}"),
    log:
        "results/logs/{part}.{run}.log",
    threads: lambda wildcards: RUN.batch(wildcards).threads
    resources:
        **from_the_batch("runtime", "mem_mb"),
    params:
        step=step_on_node,
    shell:
        f"{{params.step}} {{wildcards.part:q}} {{log:q}} || {OTHERWISE}"


# One for each probe, so that a long queue holds up no other platform.
rule probed:
    input:
        after_probe,
    output:
        touch(f"{RUN.folder}/probed/{{wait}}"),
    localrule: True
