# Each job on a cluster holds several of the grid's jobs, since waiting in a queue is slow. Snakemake reads
# the workflow again on the node, in a process with a run folder of its own, so a wildcard names the run.


# These two rules serve a platform with `slurm:`, whose file says which nodes to ask for.
checkpoint probe:
    output:
        touch("results/.runs/{run}/slurm-probe/{part}"),
    log:
        "results/logs/{part}.{run}.log",
    resources:
        **from_the_batch(*SLURM_RESOURCES),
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
        **from_the_batch(*SLURM_RESOURCES),
    params:
        step=step_on_node,
    shell:
        f"{{params.step}} {{wildcards.part:q}} {{log:q}} || {ON_FAILURE}"


# These two serve a platform with `remote: true`. The user's executor and its settings choose the nodes.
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
        f"{{params.step}} {{wildcards.part:q}} {{log:q}} || {ON_FAILURE}"


# Each probe is awaited by a job of its own, so that a long queue holds up no other platform.
rule probed:
    input:
        after_probe,
    output:
        touch(f"{RUN.folder}/probed/{{wait}}"),
    localrule: True
