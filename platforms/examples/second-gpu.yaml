# Another GPU of this machine. Copy this file to platforms/.
description: the second GPU
gpu: 1                  # as `nvidia-smi -L` numbers it; its UUID holds even if cards are moved
# cpus: 8-15            # the CPUs nearest to it, from `nvidia-smi topo -m`
