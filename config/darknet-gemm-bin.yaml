operators: [darknet-gemm-bin]
engines: [numba, torch-cpu, numpy]
