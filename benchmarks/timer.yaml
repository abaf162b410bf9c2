operators:
  - {op: reduce, name: ten-milliseconds, shape: [4, 4], axis: 0}
  - {op: gemm, name: nearly-nothing, m: 1, n: 1, k: 1}
engines: [timer.py]
