# darknet's binary-weight GEMM, on its untransposed shapes.
operators:
  - {op: gemm_bin, m: 64, n: 12544, k: 75}
  - {op: gemm_bin, m: 64, n: 12544, k: 576}
  - {op: gemm_bin, m: 256, n: 784, k: 2304}
  - {op: gemm_bin, m: 512, n: 196, k: 4608}
