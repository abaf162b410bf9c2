# Our CPU kernels beside PyTorch's on the five networks. It needs the extra torch.
batch_sizes: [5]
engines: [numba-cpu, torch-cpu]
