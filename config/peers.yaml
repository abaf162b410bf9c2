# Our CPU kernels beside PyTorch's on the five networks. It needs the extra torch.
# About 5 minutes on two cores.
batch_sizes: [5]
engines: [numba-cpu, torch-cpu]
