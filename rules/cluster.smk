# Snakemake reads the workflow again on the node, in a process with a run folder of its own. So these rules
# take the run from a wildcard, and nothing from the command line.
workflow.config_settings.config_args = None

FROM_THE_BATCH = {
    name: lambda wildcards, name=name: RUN.resources(wildcards.run, wildcards.batch)[name]
    for name in RESOURCES
}


checkpoint probe:
    output:
        "results/.runs/{run}/probe/{batch}",
    log:
        "results/logs/probe-{run}-{batch}.log",
    conda:
        "../environment.yml"
    resources:
        **FROM_THE_BATCH,
    params:
        step=STEP,
        folder=subpath(output[0], ancestor=2),
    shell:
        "{params.step:q} batch {wildcards.batch} {params.folder:q} {log:q}"


rule measure_on_node:
    output:
        "results/.runs/{run}/slurm/{batch}",
    log:
        "results/logs/{run}-{batch}.log",
    conda:
        "../environment.yml"
    resources:
        **FROM_THE_BATCH,
    params:
        step=STEP,
        folder=subpath(output[0], ancestor=2),
    shell:
        "{params.step:q} batch {wildcards.batch} {params.folder:q} {log:q}"


# One for each probe, so that a long queue holds up no other platform.
rule probed:
    input:
        after_probe,
    output:
        touch(RUN.folder.marker("{batch}", "probed")),
    localrule: True
