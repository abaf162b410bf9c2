"""Computes the softmax cross-entropy, averaged over the batch, and its gradient."""

import math
from typing import NamedTuple

from ..matmul.indexed import batch_sums
from ..runtime.compiler import Kernel
from ..runtime.memory import Array, Table, Workspace, ceil_div, empty
from ..runtime.plan import Stage
from ..runtime.sink import Sink
from ..simd.pointers import Floats, Integers
from ..simd.target import LANES
from .softmax import VECTOR_CYCLES, exponentiate_row, scale_row


class _Softmax(NamedTuple):
    logits: Floats  # (n, classes)
    labels: Integers
    gradient: Floats  # (n, classes)
    shares: Floats  # (n). Each image's share of the loss is written here.
    n: int
    classes: int
    rows_per_task: int


@Kernel
def _softmax(p: _Softmax, task: int, scratch: Floats) -> None:
    for i in range(task * p.rows_per_task, min((task + 1) * p.rows_per_task, p.n)):
        logits, gradient = p.logits + i * p.classes, p.gradient + i * p.classes
        maximum, total = exponentiate_row(logits, gradient, p.classes)
        scale_row(gradient, p.classes, 1 / (p.n * total))
        label = p.labels[i]
        gradient[label] -= 1 / p.n
        p.shares[i] = (math.log(total) + maximum - logits[label]) / p.n


def softmax_loss(space: Workspace, logits: Array, labels: Table, gradient: Array, loss: Array) -> list[Stage]:
    """Plans the loss and its gradient.

    All the arrays must be contiguous, `loss` has shape (1,), and every label must be one of the classes.
    """
    n, classes = logits.shape
    shares, each = empty((n, 1)), space.share(n, ceil_div(classes, LANES) * VECTOR_CYCLES)
    launch = _softmax.launch(_Softmax(logits, labels, gradient, shares, n, classes, each), ceil_div(n, each))
    return [[launch], *batch_sums(space, shares, Sink(loss))]
