# The page is built from the store. The markers are inputs too, since Snakemake would otherwise take an old
# summary.csv for proof that nothing is left to measure.
rule page:
    input:
        lambda _: RUN.markers(dry_run=False),
        "results/summary.csv",
    output:
        report("results/report.html", category="Page"),
    log:
        "results/logs/page.log",
    localrule: True
    conda:
        "../environment.yml"
    params:
        python=sys.executable,
    shell:
        "{params.python:q} -P -m benchbook.workflow.report.page {output:q} 2>&1 | tee {log:q} >&2"
