# CPU nodes of a Slurm cluster. Copy this file to platforms/, and fill in your site's names.
description: one socket of an EPYC node
cpus: 0-63              # this gives 64 threads, unless the grid or `threads` says otherwise
environment:
  OMP_PROC_BIND: close
slurm:
  partition: compute
  constraint: epyc      # a feature in `sinfo -o "%P %f"`; it keeps a mixed partition to one kind of node
  # time: 2h            # the time limit of each job; the default depends on its workloads
  # memory: 64G         # the memory of each job; the default depends on its workloads
