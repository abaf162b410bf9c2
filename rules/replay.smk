# A replay measures again on every request. The verdict is in the file, so the rule succeeds whatever it is.
rule replay:
    input:
        STAMP,
        lambda wildcards: RUN.always(f"replays/{wildcards.id}"),
    output:
        verdict="results/replays/{id}.json",
        marker=touch(f"{RUN.jobs}/replays/{{id}}"),
    log:
        "results/logs/replay-{id}.log",
    wildcard_constraints:
        id="[0-9a-zA-Z]+",
    localrule: True
    priority: 1  # It runs before the tables, which list its record.
    threads: RUN.cores
    resources:
        benchbook_machine=1,
    params:
        step=step("replay"),
    shell:
        "{params.step} {wildcards.id} {output.verdict:q} {log:q}"
