# GPU nodes of a Slurm cluster. Copy this file to platforms/, and fill in your site's names.
description: a node with an A100
threads: 16             # for CPU engines; the default is every CPU of the node
slurm:
  partition: gpu        # `sinfo` lists them; without this key, the default one
  gpus: a100:1          # a model and a count, or a count alone
  # account: my-project
  # qos: normal
  # extra: [--reservation=benchmarks]   # further options of sbatch
