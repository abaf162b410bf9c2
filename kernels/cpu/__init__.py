"""Vectorised, multi-threaded CPU kernels on float32 arrays. Only the names below are public."""

from .library import conv2d, conv2d_backward, gemm, gemm_bin, reduce, softmax

__all__ = ["conv2d", "conv2d_backward", "gemm", "gemm_bin", "reduce", "softmax"]
