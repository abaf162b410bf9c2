"""Kernels for CPUs (`cpu`) and GPUs (`cuda`), and the float64 `reference` that they are checked against."""
