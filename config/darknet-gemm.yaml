operators: [darknet-gemm]
engines: [numba, torch-cpu, numpy]
