# There is one job for each platform, workload, batch size and thread count. Its engines take turns inside it.
# The output is only a marker. Records are not outputs, so that Snakemake never deletes one.
rule measure:
    input:
        STAMP,
        *RUN.planners_of_single_jobs(),
    output:
        touch(f"{RUN.jobs}/measure/{JOB}"),
    log:
        f"results/logs/{JOB}.log",
    localrule: True
    priority: RUN.priority
    threads: RUN.cores
    resources:
        benchbook_machine=1,
    params:
        step=step("measure"),
        job=JOB,
    shell:
        f"{{params.step}} {{params.job:q}} {{log:q}} || {ON_FAILURE}"
