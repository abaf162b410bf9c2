"""The right answers, in plain float64 NumPy that shares no code with the kernels."""

from ..layers.convolution import conv2d, conv2d_backward, conv2d_dw, conv2d_dx
from ..layers.functions import softmax
from ..layers.sequences import attention, layer_norm
from .network import Evaluation, logits, outputs
from .operators import gemm, gemm_bin, reduce

__all__ = [
    "Evaluation",
    "attention",
    "conv2d",
    "conv2d_backward",
    "conv2d_dw",
    "conv2d_dx",
    "gemm",
    "gemm_bin",
    "layer_norm",
    "logits",
    "outputs",
    "reduce",
    "softmax",
]
