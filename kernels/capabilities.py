"""The oldest compute capability that the CUDA kernels are built for, by major version of CUDA."""

OLDEST_GPU = {12: (6, 0), 13: (7, 5)}
