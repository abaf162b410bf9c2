# About 4 minutes on two cores, with the extra torch.
operators: [darknet-gemm]
engines: [numba, torch-cpu, numpy]
