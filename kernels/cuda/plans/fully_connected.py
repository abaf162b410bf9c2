"""Plans fully connected and linear layers, whose weights have the shape (outputs, inputs).

A small batch uses the "streamed" kernels of `device/few_rows.py`, and a larger one uses matrix products.
"""

from dataclasses import dataclass
from functools import partial

from .. import catalogue
from ..launch import Launch, Pointer, ceil_div, round_up
from ..operands import FEW_ROWS, FEW_ROWS_INPUTS, FEW_ROWS_OUTPUTS, Matrix, Output, aligned
from ..tiles import Form
from .planner import Planner, noted
from .products import Product, multiply
from .reductions import across_rows, combine_parts

_WEIGHT_ROWS_PER_ROUND = 64  # how many rows of the weights a block of the backward kernel loads in one round


@dataclass(frozen=True)
class Dense:
    """The sizes and the operands of one fully connected layer. `rows` counts the images or tokens."""

    rows: int
    inputs: int
    outputs: int
    x: Pointer
    w: Pointer
    bias: Pointer

    @property
    def streamed(self) -> bool:
        return self.rows <= FEW_ROWS and aligned(self.inputs)


def forward(planner: Planner, d: Dense, y: Output) -> list[Launch]:
    if d.streamed:
        grid = (ceil_div(d.outputs, FEW_ROWS_OUTPUTS), 1, 1)
        arguments = (d.x, d.w, y.for_writing(), d.rows, d.inputs, d.outputs)
        return noted("streamed", [Launch(catalogue.FEW_ROWS_FORWARD, grid, arguments)])
    form: Form = "gated" if any(y.gate) else "nt"
    return multiply(
        planner, Product(form, Matrix(d.x, d.inputs), Matrix(d.w, d.inputs), y, d.rows, d.outputs, d.inputs)
    )


def backward(planner: Planner, d: Dense, dy: Matrix, dx: Output, step_size: Pointer) -> list[Launch]:
    """Returns the launches that compute dx and update the weights and the bias."""
    if d.streamed:
        room = planner.device.multiprocessors * catalogue.FEW_ROWS_BACKWARD.resident
        wanted = [max(1, waves * room * FEW_ROWS_INPUTS // d.inputs) for waves in (0, 1, 2, 4, 8)]
        chunks = {round_up(ceil_div(d.outputs, parts), _WEIGHT_ROWS_PER_ROUND) for parts in wanted}
        candidates = {
            f"streamed parts {ceil_div(d.outputs, chunk)}": partial(
                _streamed_backward, planner, d, dy, dx, step_size, chunk
            )
            for chunk in sorted(chunks, reverse=True)
        }
        return planner.best(f"streamed {d.rows} {d.inputs} {d.outputs}", candidates)
    x, w = Matrix(d.x, d.inputs), Matrix(d.w, d.inputs)
    return [
        *multiply(planner.within("dx"), Product("nn", dy, w, dx, d.rows, d.inputs, d.outputs)),
        *multiply(
            planner.within("dw"),
            Product("tn", dy, x, update(d.w, d.inputs, step_size), d.outputs, d.inputs, d.rows),
        ),
        *across_rows(
            planner.untuned().within("dbias"), dy, update(d.bias, 0, step_size), 1, d.rows, d.outputs
        ),
    ]


def update(parameter: Pointer, pitch: int, step_size: Pointer) -> Output:
    """Returns an output that takes an SGD step: a gradient written to it is scaled and subtracted."""
    return Output(parameter, pitch, alpha=-1.0, scale=step_size, beta=1.0)


def _streamed_backward(
    planner: Planner, d: Dense, dy: Matrix, dx: Output, step_size: Pointer, chunk: int
) -> list[Launch]:
    """Plans the streamed backward pass with `chunk` outputs in each part, and adds up the parts of dx."""
    parts, words = ceil_div(d.outputs, chunk), d.rows * d.inputs

    def launch(out: Output) -> Launch:
        grid = (ceil_div(d.inputs, FEW_ROWS_INPUTS) + 1, parts, 1)
        data = (d.x, d.w.for_writing(), d.bias.for_writing(), dy, out.for_writing(), step_size)
        return Launch(catalogue.FEW_ROWS_BACKWARD, grid, (*data, d.rows, d.inputs, d.outputs, chunk))

    if parts == 1:
        return [launch(dx)]
    partials = planner.scratch("partials", parts * words)
    return [
        launch(Output(partials, d.inputs, words)),
        combine_parts(planner, Matrix(partials, words), dx, (1, parts, words), d.inputs),
    ]
