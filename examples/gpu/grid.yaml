# benchbook run --configfile examples/gpu/grid.yaml
# An engine skips the operators that it does not define. Leave out any whose library you lack.
operators:
  - {op: gemm, m: 1024, n: 1024, k: 1024}
  - {op: reduce, shape: [4096, 4096], axis: 1}
engines:
  - {name: my-torch, file: torch_gemm.py, device: cuda}
  - {name: my-triton, file: triton_reduce.py, device: cuda}
  - {name: my-cupy, file: cupy_gemm.py, device: cuda}
  - {name: my-numba, file: numba_cuda_gemm.py, device: cuda}
  - numba-cuda
