"""Platforms on a cluster, reached through Slurm or through another of Snakemake's executors."""
