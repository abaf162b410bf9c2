"""Users' own workloads: files of NumPy functions, and PyTorch modules in KernelBench's form."""
