"""The main job: snakemake --cores 4 results/summary.csv"""


include: "rules/common.smk"
include: "rules/measure.smk"
include: "rules/tables.smk"
