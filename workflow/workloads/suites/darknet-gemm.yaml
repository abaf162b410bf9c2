# The shapes on which darknet times its GEMM.
operators:
  - {op: gemm, m: 64, n: 12544, k: 75}
  - {op: gemm, m: 64, n: 12544, k: 576}
  - {op: gemm, m: 256, n: 784, k: 2304}
  - {op: gemm, m: 2304, n: 784, k: 256, trans_a: true, trans_b: true}
  - {op: gemm, m: 512, n: 196, k: 4608}
  - {op: gemm, m: 4608, n: 196, k: 512, trans_a: true, trans_b: true}
  - {op: gemm, m: 64, n: 363, k: 2916}
  - {op: gemm, m: 192, n: 1600, k: 729}
  - {op: gemm, m: 384, n: 1728, k: 196}
  - {op: gemm, m: 256, n: 3456, k: 196}
  - {op: gemm, m: 256, n: 2304, k: 196}
  - {op: gemm, m: 128, n: 12544, k: 4096}
  - {op: gemm, m: 128, n: 4096, k: 4096}
