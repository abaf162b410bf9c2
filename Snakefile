"""The main job: snakemake --cores 4 results/summary.csv"""


include: "rules/common.smk"
include: "rules/measure.smk"
include: "rules/cluster.smk"
include: "rules/tables.smk"
include: "rules/report.smk"
include: "rules/replay.smk"


# An included file cannot set the default target.
workflow.default_target = "tables"
