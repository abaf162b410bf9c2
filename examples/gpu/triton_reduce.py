"""A Triton kernel as an engine. It gets PyTorch's tensors, and launches on PyTorch's current stream."""

from math import prod

import torch
import triton
import triton.language as tl


@triton.jit
def sums(a: tl.tensor, out: tl.tensor, length: int, inner: int, block: tl.constexpr) -> None:
    """Each program adds up the `length` elements, `inner` apart, that make one output."""
    index = tl.program_id(0)
    first = a + (index // inner) * length * inner + index % inner
    totals = tl.zeros([block], tl.float32)
    for start in range(0, length, block):
        along = start + tl.arange(0, block)
        totals += tl.load(first + along * inner, mask=along < length, other=0.0)
    tl.store(out + index, tl.sum(totals))


def reduce(a: torch.Tensor, axis: int) -> torch.Tensor:
    out = a.new_empty(a.shape[:axis] + a.shape[axis + 1 :])
    sums[(out.numel(),)](a, out, a.shape[axis], prod(a.shape[axis + 1 :]), block=1024)
    return out
