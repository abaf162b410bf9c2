# Our CUDA kernels beside cuDNN and cuBLAS, as `make gpu-check STAGES=table` measures them.
networks: [alexnet, overfeat, vgga, inception, mlp]
batch_sizes: [5, 128]
operators:
  - {op: gemm, m: 4096, n: 4096, k: 4096}
  - {op: reduce, shape: [8192, 16384], axis: [0, 1]}
engines: [numba-cuda, torch-cuda]
repetitions: 2
num_batches: 10
