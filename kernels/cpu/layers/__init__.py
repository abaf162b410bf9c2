"""The kernels of reductions, and of every network layer other than convolution."""
