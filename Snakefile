"""The main job: snakemake --cores 4 results/summary.csv"""


include: "rules/common.smk"
include: "rules/tables.smk"
include: "rules/measure.smk"
include: "rules/cluster.smk"
include: "rules/report.smk"
include: "rules/replay.smk"


# An included file cannot set the default target, and a module should not.
if not RUN.is_module:
    workflow.default_target = "tables"
