# The tables are built from the store. The profile forces this rule, since the store can change unseen.
rule tables:
    default_target: True
    input:
        RUN.markers,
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
    message:
        "write the tables"
    shell:
        "{params.step:q} tables {params.folder:q} {log:q}"
