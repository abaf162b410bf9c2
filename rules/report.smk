# The page is built from the store. records.csv changes whenever that does, and the page follows.
rule page:
    input:
        "results/summary.csv",
        "results/records.csv",
    output:
        report("results/report.html", category="Page"),
    log:
        "results/logs/page.log",
    localrule: True
    resources:
        benchbook_machine=1,
    params:
        step=step("page"),
    shell:
        "{params.step} {output:q} {log:q}"
