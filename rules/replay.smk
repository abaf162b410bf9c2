# The verdict is in the file, so the rule succeeds whatever it is.
rule replay:
    output:
        "results/replays/{id}.json",
    log:
        "results/logs/replay-{id}.log",
    wildcard_constraints:
        id="[0-9a-zA-Z]+",
    localrule: True
    conda:
        "../environment.yml"
    threads: CORES or 1
    params:
        step=STEP,
    shell:
        "{params.step:q} replay {wildcards.id} {output:q} {log:q}"
