# benchbook run --configfile examples/grid.yaml
operators:
  - {op: gemm, m: 256, n: 256, k: [64, 256]}
engines:
  - {name: my-numba, file: numba_gemm.py}
  - {name: my-c, file: c_gemm.py, depends: [gemm.c]}
  - numpy
threads: [1]  # The C kernel uses only one.
