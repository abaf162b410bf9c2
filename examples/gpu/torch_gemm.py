"""PyTorch operators as an engine. They get CUDA tensors, and may allocate their result in any layout."""

import torch


def gemm(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """Returns the product in column-major order, as Fortran code would want it."""
    return (b.T @ a.T).T
