# About 4 minutes on two cores, with the extra torch.
operators: [conv-sweep]
engines: [numba, torch-cpu]
