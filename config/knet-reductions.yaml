operators: [knet-reductions]
engines: [numba, torch-cpu, numpy]
