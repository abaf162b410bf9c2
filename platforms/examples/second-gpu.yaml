# Another GPU of this machine. Copy this file to platforms/.
description: the second GPU
gpu: 1                  # its index in `nvidia-smi -L`, or its UUID, which stays the same if cards are moved
# cpus: 8-15            # the CPUs nearest to it, from `nvidia-smi topo -m`
