# The tables are built from the store. The jobs' markers only make them wait.
rule tables:
    input:
        STAMP,
        lambda _: RUN.tables(),
    output:
        report("results/summary.csv", category="Tables"),
        report("results/summary.md", category="Tables"),
        report("results/summary.tex", category="Tables"),
        report("results/records.csv", category="Tables"),
        marker=f"{RUN.jobs}/tables",
    log:
        "results/logs/tables.log",
    localrule: True
    resources:
        benchbook_machine=1,
    params:
        step=step("tables"),
    shell:
        "{params.step} {output.marker:q} {log:q}"


# Writes one engine's rows for a network at one batch size, and has only those cells measured.
rule cell:
    input:
        STAMP,
        RUN.cell,
    output:
        "results/cells/{platform}/{workload}/batch-{batch}/{engine}.csv",
        f"{RUN.jobs}/cells/{{platform}}/{{workload}}/batch-{{batch}}/{{engine}}.seal",
    log:
        "results/logs/{platform}/{workload}/batch-{batch}/{engine}.csv.log",
    localrule: True
    resources:
        benchbook_machine=1,
    params:
        step=step("cell"),
    shell:
        "{params.step} {output:q} {log:q}"


# Does the same for an operator, which has no batch size.
rule operator_cell:
    input:
        STAMP,
        RUN.cell,
    output:
        "results/cells/{platform}/{workload}/{engine}.csv",
        f"{RUN.jobs}/cells/{{platform}}/{{workload}}/{{engine}}.seal",
    log:
        "results/logs/{platform}/{workload}/{engine}.csv.log",
    localrule: True
    resources:
        benchbook_machine=1,
    params:
        step=step("cell"),
    shell:
        "{params.step} {output:q} {log:q}"
