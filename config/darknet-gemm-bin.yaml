# About 1 minute on two cores, with the extra torch.
operators: [darknet-gemm-bin]
engines: [numba, torch-cpu, numpy]
