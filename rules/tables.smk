# The tables are built from the store. The markers only make them wait.
rule tables:
    input:
        lambda _: RUN.markers(workflow.output_settings.dryrun),
    output:
        report("results/summary.csv", category="Tables"),
        report("results/summary.md", category="Tables"),
        report("results/summary.tex", category="Tables"),
        report("results/records.csv", category="Tables"),
    log:
        "results/logs/tables.log",
    localrule: True
    conda:
        "../environment.yml"
    params:
        step=STEP,
        folder=RUN.folder.path,
    shell:
        "{params.step:q} tables {params.folder:q} {log:q}"
