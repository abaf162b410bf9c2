"""Code that runs on the GPU. Only the compiler imports it, since it needs numba-cuda."""
