# About 3 minutes on two cores, with the extra torch.
operators: [knet-reductions]
engines: [numba, torch-cpu, numpy]
