# The grid: every combination of workload, batch size, engine, platform and thread count is one cell.
# Paths are relative to this file.

networks: [alexnet, overfeat, vgga, inception, mlp]  # built-in names, or paths to .yaml files
batch_sizes: [1, 5]

# numba is numba-cuda where a GPU works, and numba-cpu elsewhere. Others: torch-cpu, torch-cuda, numpy,
# and your own, as in {name: mine, file: my_kernels.py}.
engines: [numba, numba-cpu]

platforms: [local]  # files in platforms/
repetitions: 3      # fresh processes for each cell; the statistics are over these
num_batches: 5      # timed samples in each repetition

# operators:        # each has its own shape, so batch_sizes does not apply
#   - darknet-gemm  # a built-in suite
#   - {op: gemm, m: [256, 512], n: 128, k: 64}  # a list is a sweep
# threads: [1, 2]   # the default is the least of --cores, the CPU affinity and the cgroup quota
# timeout_s: 900    # for each repetition
# seed: 0
# user: my-team     # the name on your records; the default is a random token
# cold_cache: true  # on a GPU, flush L2 before each sample
