# The grid of turn_cost.py. Its arrays range from those that fit in L2 to those that fit in no cache.
networks: [mlp, alexnet]
batch_sizes: [1]
operators:
  - {op: gemm, m: 128, n: 128, k: 128}
  - {op: gemm, m: 1024, n: 1024, k: 1024}
  - {op: conv, n: 4, c: 32, h: 28, w: 28, k: 64, r: 3, s: 3, pad: 1}
  - {op: reduce, shape: [1000, 1000], axis: 0}
  - {op: reduce, shape: [100, 60000], axis: 1}
  - {op: reduce, shape: [4096, 8192], axis: 1}
engines: [numba-cpu, torch-cpu, numpy]
repetitions: 2
num_batches: 20
