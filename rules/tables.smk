# The tables are built from the store. The markers only make them wait.
rule tables:
    input:
        lambda _: RUN.markers(workflow.output_settings.dryrun),
    output:
        "results/summary.csv",
        "results/summary.md",
        "results/records.csv",
    log:
        "results/logs/tables.log",
    conda:
        "../environment.yml"
    params:
        step=STEP,
        folder=RUN.folder.path,
    shell:
        "{params.step:q} tables {params.folder:q} {log:q}"
