# A first look, in under a minute once the kernels are compiled.
networks: [alexnet, mlp]
batch_sizes: [1]
operators:
  - {op: gemm, m: 512, n: 512, k: 512}
  - {op: conv, n: 4, c: 32, h: 28, w: 28, k: 64, r: 3, s: 3, pad: 1}
  - {op: reduce, shape: [1000, 1000], axis: 0}
engines: [numba]
