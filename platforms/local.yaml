# A platform is a place to run. This one is the machine on which the workflow starts.
# Copy it to platforms/NAME.yaml to describe another, and list NAME under `platforms` in the grid.
description: this machine

# The thread count to use if the grid gives none. The default is the smallest of --cores, the number of CPUs
# that may be used and the cgroup quota.
# threads: 4

# The CPUs that workers are pinned to, numbered as `lscpu -e` does. Linux only.
# cpus: 0-3,8

# The GPU, by its index or UUID in `nvidia-smi -L`.
# gpu: 1

# Variables for the workers. They are written into the records, so keep secrets out.
# environment:
#   OMP_PROC_BIND: close

# Submits the cells through the executor that Snakemake is given, to nodes that share this folder.
# remote: true

# With this key, cells run as Slurm jobs. It needs the extra slurm, and nodes that share this folder.
# slurm:
#   partition: compute
#   account: my-project
#   gpus: 1
#   constraint: epyc
#   time: 2h
