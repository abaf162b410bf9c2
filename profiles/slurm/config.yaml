# For grids with Slurm platforms: snakemake --profile profiles/slurm. `benchbook run` adds it by itself.
# Partitions, accounts and the like belong in the platform files.
executor: slurm
jobs: 100                  # in the queue at once
latency-wait: 60           # a shared file system may be slow to show a node's files
shared-fs-usage: [input-output, persistence, software-deployment, sources]  # each node has its own caches
slurm-status-command: squeue                # it works without accounting too
slurm-init-seconds-before-status-checks: 5  # the executor waits 10 s longer each time, up to 3 minutes
slurm-pass-command-as-script: true
slurm-logdir: results/logs/slurm
slurm-jobname-prefix: benchbook
