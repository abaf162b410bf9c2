"""The right answers, in plain float64 NumPy that shares no code with the kernels."""

from ..layers.convolution import conv2d, conv2d_backward, conv2d_dw, conv2d_dx
from ..layers.functions import softmax
from .network import Evaluation, logits
from .operators import gemm, gemm_bin, reduce

__all__ = [
    "Evaluation",
    "conv2d",
    "conv2d_backward",
    "conv2d_dw",
    "conv2d_dx",
    "gemm",
    "gemm_bin",
    "logits",
    "reduce",
    "softmax",
]
