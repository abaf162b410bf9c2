# A job's only output is a marker. Records are not outputs, so that Snakemake never deletes one.
rule measure:
    output:
        RUN.folder.marker("{job}"),
    log:
        "results/logs/{job}.log",
    wildcard_constraints:
        job="[0-9a-f]{16}",
    conda:
        "../environment.yml"
    threads: CORES or 1
    params:
        step=STEP,
        folder=RUN.folder.path,
    shell:
        "{params.step:q} measure {wildcards.job} {params.folder:q} {log:q}"
