# The page is built from the store. The tables are written again whenever that changes, and so is the page.
rule page:
    input:
        "results/summary.csv",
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
