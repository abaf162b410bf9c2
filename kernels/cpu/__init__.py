"""Vectorised, multi-threaded CPU kernels on float32 arrays. Only the names below are public."""

from .library import attention, conv2d, conv2d_backward, gemm, gemm_bin, layer_norm, reduce, softmax

__all__ = ["attention", "conv2d", "conv2d_backward", "gemm", "gemm_bin", "layer_norm", "reduce", "softmax"]
