# A job's only output is a marker. Records are not outputs, so that Snakemake never deletes one.
rule measure:
    output:
        RUN.folder.marker("{batch}", "local"),
    log:
        "results/logs/{batch}.log",
    localrule: True
    conda:
        "../environment.yml"
    threads: CORES or 1
    params:
        step=STEP,
        folder=RUN.folder.path,
    shell:
        "{params.step:q} batch {wildcards.batch} {params.folder:q} {log:q}"
